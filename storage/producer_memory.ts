/**
 * Counts the producers of all of a node's logs, and its transactional ids, against one share of memory. Only expiry gives
 * memory back, since a producer that was forgotten could have its retry stored twice. So what is new is refused instead,
 * and in steps, so that a script which is a new producer at each run is stopped before anybody else.
 */
import type { MemoryShare } from "../host/memory_share.ts";

/** Past this much of the share, producer ids are rationed and transactional ids refused. */
const SCARCE_FRACTION = 3 / 4;
/** Past this, only partitions that are not crowded take further producers. */
const CROWDED_FRACTION = 7 / 8;
/** They last for days, and must not lock out producers that have no transactions. */
const TRANSACTIONAL_ID_FRACTION = 1 / 2;
const AWAITED_FRACTION = 1 / 16;
const AWAITED_BYTES = 200;

/** The first batch of a producer that a partition does not know, from its check until it is stored. */
export interface AwaitedBatch {
  readonly producerId: number;
  readonly producerEpoch: number;
  readonly baseSequence: number;
  /** The partition's awaited batches, by producer id. */
  readonly peers: Map<number, AwaitedBatch>;
}

export class ProducerMemory {
  readonly #awaited = new Set<AwaitedBatch>();
  #crowdedBytes = 0;
  #transactionalIdBytes = 0;

  constructor(readonly share: MemoryShare) {}

  get isScarce(): boolean {
    return this.#heldBytes > SCARCE_FRACTION * this.share.limitBytes;
  }

  /** Awaited batches are left out, or those of refused producers could keep them refused. */
  get #heldBytes(): number {
    return this.share.usedBytes - this.#awaited.size * AWAITED_BYTES;
  }

  countPartitionBytes(change: number, isCrowded: boolean): void {
    if (isCrowded) this.#crowdedBytes += change;
    this.share.take(change);
  }

  countTransactionalIdBytes(change: number): void {
    this.#transactionalIdBytes += change;
    this.share.take(change);
  }

  /**
   * Whether a partition may add a producer. Those that are not crowded keep their part even if crowded ones, or
   * transactional ids, were loaded past the limit.
   */
  admitsProducer(isCrowded: boolean): boolean {
    const { limitBytes } = this.share;
    const crowdedLimit = CROWDED_FRACTION * limitBytes;
    if (isCrowded) return this.#heldBytes < crowdedLimit;
    const excessBytes = Math.max(0, this.#crowdedBytes + this.#transactionalIdBytes - crowdedLimit);
    return this.#heldBytes - excessBytes < limitBytes;
  }

  admitsTransactionalId(bytes: number): boolean {
    return !this.isScarce && this.#transactionalIdBytes + bytes <= TRANSACTIONAL_ID_FRACTION * this.share.limitBytes;
  }

  /** Producers that were refused and have gone leave these behind, so those that have not come again for longest make way. */
  addAwaited(batch: AwaitedBatch): void {
    this.removeAwaited(batch.peers.get(batch.producerId));
    batch.peers.set(batch.producerId, batch);
    this.#awaited.add(batch);
    this.share.take(AWAITED_BYTES);
    if (this.#awaited.size * AWAITED_BYTES > AWAITED_FRACTION * this.share.limitBytes) {
      this.removeAwaited(this.#awaited.values().next().value);
    }
  }

  removeAwaited(batch: AwaitedBatch | undefined): void {
    if (!batch) return;
    batch.peers.delete(batch.producerId);
    this.#awaited.delete(batch);
    this.share.release(AWAITED_BYTES);
  }
}
