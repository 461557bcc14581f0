const FIRST_BYTES = 16 * 1024;
const TARGET_MS = 3000;

/** How much a transaction may carry. It starts small, in case the link is slow, and grows until one takes `TARGET_MS`. */
export class TransactionSizer {
  bytes = FIRST_BYTES;

  learn(sentBytes: number, tookMs: number): void {
    if (tookMs > 2 * TARGET_MS) this.bytes = Math.max(FIRST_BYTES, this.bytes / 4);
    else if (sentBytes >= this.bytes) this.bytes *= Math.max(1, Math.min(8, TARGET_MS / tookMs));
  }

  reset(): void {
    this.bytes = FIRST_BYTES;
  }
}
