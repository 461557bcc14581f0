/**
 * Counts what groups hold against their share of the memory budget. New groups are refused first, which leaves a reserve
 * in which those that exist carry on. They have that reserve even if the log held more than the whole share.
 */
import type { MemoryShare } from "../../../host/memory_share.ts";
import { ErrorCode, KafkaError, quote } from "../../../protocol/errors.ts";

/** The part of the share that new groups cannot take, and that members can always have. */
const RESERVE_FRACTION = 1 / 8;
/** How much existing groups may add to their offsets once new groups are refused. */
const OVERDRAFT_FRACTION = 1 / 16;

/** Groups and their offsets are stored. Members, HTTP readers and offsets in open transactions are active. */
type Holding = "stored" | "active";
type Growth = Holding | "newGroup";

/** For all shards of a node. */
export class GroupMemory {
  readonly #held = { stored: 0, active: 0 };
  #overdraftLimitBytes: number | undefined;

  constructor(readonly share: MemoryShare) {}

  charge(holding: Holding, bytes: number): void {
    this.#held[holding] += bytes;
    if (bytes > 0) this.share.take(bytes);
    else this.share.release(-bytes);
  }

  admits(growth: Growth, bytes: number): boolean {
    if (bytes <= 0) return true;
    const { share } = this;
    const reserveBytes = RESERVE_FRACTION * share.limitBytes;
    if (growth === "active") return share.fits(bytes) || this.#held.active + bytes <= reserveBytes;
    if (share.fits(bytes + reserveBytes)) {
      this.renewOverdraft();
      return true;
    }
    if (growth === "newGroup") return false;
    this.#overdraftLimitBytes ??= this.#held.stored + OVERDRAFT_FRACTION * share.limitBytes;
    return this.#held.stored + bytes <= this.#overdraftLimitBytes;
  }

  /** Call when a shard has loaded, since what it brought is not growth. */
  renewOverdraft(): void {
    this.#overdraftLimitBytes = undefined;
  }
}

/** One shard's part, all of which is released when the shard closes. */
export class ShardMemory {
  #held: Record<Holding, number> | undefined = { stored: 0, active: 0 };

  constructor(private readonly node: GroupMemory, private readonly warn: (message: string) => void) {}

  /** Negative for a refund. */
  charge(holding: Holding, bytes: number): void {
    if (!this.#held || bytes === 0) return;
    this.#held[holding] += bytes;
    this.node.charge(holding, bytes);
  }

  /** Undefined if there is room. Otherwise logs the refusal, and returns it in words for the client. */
  refusalOf(groupId: string, growth: Growth, bytes: number): string | undefined {
    if (this.node.admits(growth, bytes)) return undefined;
    const message = this.refuse(groupId);
    this.warn(message);
    return message;
  }

  /** Notes a refusal, and returns it in words. */
  refuse(groupId: string): string {
    return `Cannot store more for group ${quote(groupId)}. ${this.node.share.refuse()}, or delete unused groups`;
  }

  requireRoom(groupId: string, growth: Growth, bytes: number): void {
    const refusal = this.refusalOf(groupId, growth, bytes);
    if (refusal) throw new KafkaError(ErrorCode.PolicyViolation, refusal);
  }

  close(): void {
    for (const holding of ["stored", "active"] as const) this.charge(holding, -(this.#held?.[holding] ?? 0));
    this.#held = undefined;
  }
}
