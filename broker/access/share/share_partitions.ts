import { Cleanup, Listeners } from "../../../host/async.ts";
import { ErrorCode, ignoreRefusal, KafkaError } from "../../../protocol/errors.ts";
import type { Partition } from "../../partitions/partition.ts";
import { type ShareContext, SharePartition } from "./share_partition.ts";
import type { OffsetReset } from "./start_offset.ts";

const SLOT_BYTES = 2048;
/** After this long without a fetch, the group may have been empty, and so have had its offsets reset. */
const IDLE_MS = 2000;

/** The place of one share partition in memory, across changes of leader and resets, for as long as consumers use it. */
export class ShareSlot {
  readonly changes = new Listeners();
  #loaded?: SharePartition;
  #preparing?: Promise<void>;
  #doubtCount = 0;
  #fetchCount = 0;
  #usedMs = -Infinity;

  constructor(private readonly context: ShareContext, private readonly groupId: string, readonly key: string) {}

  get current(): SharePartition | undefined {
    return this.#loaded?.isCurrent ? this.#loaded : undefined;
  }

  /** Otherwise `prepare` has to come first. */
  get isReady(): boolean {
    return this.current?.isInDoubt === false;
  }

  /** Call when the group may have been reset. That may be after a read of its state whose reply is still on its way. */
  doubt(): void {
    this.#doubtCount++;
    this.current?.doubt();
  }

  /** For the length of a fetch. Calls back whenever more may have become available. */
  watch(wake: () => void): Disposable {
    const { clock } = this.context.host;
    if (this.#fetchCount++ === 0 && clock.monotonicMs() - this.#usedMs > IDLE_MS) this.doubt();
    const subscription = this.changes.add(wake);
    return new Cleanup(() => {
      subscription[Symbol.dispose]();
      this.#fetchCount--;
      this.#usedMs = clock.monotonicMs();
    });
  }

  /** `reset` takes the place of the group's `share.auto.offset.reset`. */
  prepare(partition: Partition, reset?: OffsetReset): Promise<void> {
    return this.#preparing ??= this.#prepare(partition, reset).finally(() => this.#preparing = undefined);
  }

  /** Resolves once nothing is under way that could change it. */
  async settle(): Promise<void> {
    await this.#preparing?.catch(ignoreRefusal);
    await this.current?.store().catch(ignoreRefusal);
  }

  unload(): void {
    this.#loaded?.[Symbol.dispose]();
    this.#loaded = undefined;
  }

  async #prepare(partition: Partition, reset?: OffsetReset): Promise<void> {
    try {
      if (this.current) return await this.current.store();
    } catch (error) {
      if (this.current || !(error instanceof KafkaError)) throw error;
    }
    this.unload();
    partition.checkLeader();
    const doubtCount = this.#doubtCount;
    this.#loaded = await SharePartition.load(this.context, this.groupId, partition, this.changes, reset);
    if (this.#doubtCount > doubtCount) this.#loaded.doubt();
    await this.#loaded.store();
  }
}

/** The share partitions that this node's consumers are reading. The coordinator has all that outlasts them. */
export class SharePartitions {
  readonly #slots = new Map<string, { readonly slot: ShareSlot; userCount: number }>();

  constructor(private readonly context: ShareContext) {}

  /** Each call needs one of `leave` in the end. */
  join(groupId: string, { id: { topicId, index } }: Partition): ShareSlot {
    const key = `${topicId} ${index} ${groupId}`;
    let entry = this.#slots.get(key);
    if (!entry) {
      const { groups } = this.context.memory.shares;
      if (!groups.fits(bytesFor(key))) throw new KafkaError(ErrorCode.KafkaStorageError, groups.refuse());
      groups.take(bytesFor(key));
      this.#slots.set(key, entry = { slot: new ShareSlot(this.context, groupId, key), userCount: 0 });
    }
    entry.userCount++;
    return entry.slot;
  }

  async leave(slot: ShareSlot): Promise<void> {
    await slot.settle();
    if (--this.#slots.get(slot.key)!.userCount > 0) return;
    slot.unload();
    this.#slots.delete(slot.key);
    this.context.memory.shares.groups.release(bytesFor(slot.key));
  }
}

function bytesFor(key: string): number {
  return SLOT_BYTES + 2 * key.length;
}
