import { Cleanup, Listeners } from "../../host/async.ts";
import type { MemoryShare } from "../../host/memory_share.ts";
import type { Clock } from "../../host/mod.ts";
import { ErrorCode, KafkaError } from "../../protocol/errors.ts";

/** A write this small is part of what its connection costs. */
const SMALL_WRITE_BYTES = 8 * 1024;
/** Further ones count like any other, since a client may send many at once, or hang up and leave them waiting. */
const MAX_SMALL_WRITES = 512;
/** A partition whose oldest write has waited this long is stalled. */
const STALL_MS = 500;
/** Long enough for a leader to be replaced. */
const MAX_WAIT_MS = 10_000;

export interface Write {
  /** Names the partition, or whatever else the write waits for. */
  readonly target: string;
  readonly bytes: number;
  isLeaderless(): boolean;
  /** Whether it keeps memory from other requests until it is admitted, and so must not wait for a stalled partition. */
  readonly isBorrowing: boolean;
}

/**
 * Bounds the records that this node holds for HTTP writers until their leaders confirm them. Stalled partitions together
 * get half of the room, as does any one partition, so the rest is there for those that move.
 */
export class WaitingWrites {
  #heldBytes = 0;
  #smallCount = 0;
  /** One write that is larger than half of the room may be held beside it. */
  #hasLargeWrite = false;
  /** The writes of each are oldest first. */
  readonly #targets = new Map<string, { bytes: number; writes: Set<{ sinceMs: number }> }>();
  readonly #onRelease = new Listeners();
  readonly #halfBytes: number;

  constructor(private readonly clock: Clock, private readonly share: MemoryShare, limitBytes: number) {
    this.#halfBytes = limitBytes / 2;
  }

  /** The quick way in for a write that is small, unless too many are. */
  trySmall(bytes: number): Disposable | undefined {
    if (bytes > SMALL_WRITE_BYTES || this.#smallCount >= MAX_SMALL_WRITES) return undefined;
    this.#smallCount++;
    return new Cleanup(() => this.#smallCount--);
  }

  /** Waits for room, or throws a `KafkaError` that is worth a retry. */
  async admit(write: Write): Promise<Disposable> {
    const deadlineMs = this.clock.monotonicMs() + MAX_WAIT_MS;
    while (true) {
      const nowMs = this.clock.monotonicMs();
      const target = this.#targets.get(write.target);
      const [oldest] = target?.writes ?? [];
      const isStalled = write.isLeaderless() || (oldest !== undefined && nowMs - oldest.sinceMs >= STALL_MS);
      if (this.#fits(write.bytes, target?.bytes ?? 0, isStalled)) return this.#hold(write, nowMs);
      if ((isStalled && (write.isBorrowing || write.bytes <= SMALL_WRITE_BYTES)) || nowMs >= deadlineMs) {
        const cause = isStalled ? "The partition does not confirm writes now. " : "";
        throw new KafkaError(ErrorCode.NotEnoughReplicas, cause + this.share.refuse());
      }
      const { promise, resolve } = Promise.withResolvers<void>();
      using _timer = this.clock.after(STALL_MS / 2, resolve);
      using _subscription = this.#onRelease.add(resolve);
      await promise;
    }
  }

  /** Room for records that are read ahead of a write, if there is plenty. */
  tryHold(bytes: number): Disposable | undefined {
    if (this.#heldBytes + bytes > this.#halfBytes) return undefined;
    this.#count(bytes);
    return new Cleanup(() => this.#count(-bytes));
  }

  #fits(bytes: number, targetBytes: number, isStalled: boolean): boolean {
    if (bytes > this.#halfBytes) return !isStalled && !this.#hasLargeWrite;
    return targetBytes + bytes <= this.#halfBytes && this.#heldBytes + bytes <= (isStalled ? 1 : 2) * this.#halfBytes;
  }

  #hold({ target: name, bytes }: Write, sinceMs: number): Disposable {
    const target = this.#targets.get(name) ?? { bytes: 0, writes: new Set() };
    const write = { sinceMs };
    this.#targets.set(name, target);
    target.writes.add(write);
    const count = (sign: 1 | -1) => {
      const isLarge = bytes > this.#halfBytes;
      if (isLarge) this.#hasLargeWrite = sign > 0;
      else target.bytes += sign * bytes;
      this.#count(sign * bytes, isLarge);
    };
    count(1);
    return new Cleanup(() => {
      target.writes.delete(write);
      if (target.writes.size === 0) this.#targets.delete(name);
      count(-1);
    });
  }

  #count(bytes: number, isBesideRoom = false): void {
    if (!isBesideRoom) this.#heldBytes += bytes;
    if (bytes > 0) return this.share.take(bytes);
    this.share.release(-bytes);
    this.#onRelease.notify();
  }
}
