/** What a start after a crash may have to check and rewrite in one directory. */
const MAX_COST = 160 * 1024 * 1024;
/** Apart from its bytes, a batch takes as long to recover as this many more would. */
const BATCH_COST = 512;
/** A checkpoint takes four syncs, which a smaller tail is not worth. Its timer comes within seconds. */
const MIN_COST = 512 * 1024;
/** Choosing goes through every tail, so once none is large enough, it waits for this much more. */
const RETRY_COST = 1024 * 1024;

/** What a log has appended since its last checkpoint began. */
export interface Tail {
  /** In bytes. Only the budget changes it. */
  cost: number;
  checkpoint(): void;
}

/** Bounds the tails of a directory's logs together, by having the largest checkpointed ahead of its time. */
export class TailBudget {
  readonly #tails = new Set<Tail>();
  #cost = 0;
  #costAtNextLook = MAX_COST;

  add(tail: Tail, batchBytes: number): void {
    if (tail.cost === 0) this.#tails.add(tail);
    tail.cost += batchBytes + BATCH_COST;
    this.#cost += batchBytes + BATCH_COST;
    if (this.#cost > this.#costAtNextLook) this.#shrink();
  }

  clear(tail: Tail): void {
    this.#tails.delete(tail);
    this.#cost -= tail.cost;
    tail.cost = 0;
    // This only brings the look forward, or the frequent checkpoints of quiet logs would put it off for ever.
    this.#costAtNextLook = Math.min(this.#costAtNextLook, Math.max(MAX_COST, this.#cost + RETRY_COST));
  }

  #shrink(): void {
    const largest = this.#tails.values().reduce((a, b) => b.cost > a.cost ? b : a);
    if (largest.cost < MIN_COST) return void (this.#costAtNextLook = this.#cost + RETRY_COST);
    this.clear(largest);
    this.#costAtNextLook = MAX_COST;
    largest.checkpoint();
  }
}
