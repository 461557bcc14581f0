import type { MemoryShare } from "../../host/memory_share.ts";

/** A window may always hold this much of its share, so that neither caches nor a stalled peer can stop the others. */
const MIN_FRACTION = 1 / 32;
/** Six followers that all catch up at once then have half of the share for their reads. */
const CHUNK_FRACTION = 1 / 12;
const MAX_CHUNK_BYTES = 1024 * 1024;

/** How much of a log to read for another node at a time. */
export function chunkBytesIn({ limitBytes }: MemoryShare): number {
  return Math.min(MAX_CHUNK_BYTES, Math.floor(CHUNK_FRACTION * limitBytes));
}

/** The bytes that are on their way to one receiver. All windows draw on one share, and narrow when that is used up. */
export class SendWindow {
  #bytes = 0;

  constructor(private readonly share: MemoryShare, private readonly maxBytes: number) {}

  /** An empty window is never full, so a message of any size can go. */
  get isFull(): boolean {
    const { share } = this;
    return this.#bytes >= this.maxBytes || (this.#bytes >= MIN_FRACTION * share.limitBytes && !share.fits(0));
  }

  take(bytes: number): void {
    this.#bytes += bytes;
    this.share.take(bytes);
  }

  release(bytes: number): void {
    this.#bytes -= bytes;
    this.share.release(bytes);
  }
}
