import type { DiskFile } from "../host/mod.ts";
import { BATCH_HEADER_BYTES, type BatchHeader, isPlausible, readBatchHeader } from "../protocol/batch.ts";
import { NO_BYTES } from "../protocol/schema.ts";

/** Steps through the batches of a segment file, reading ahead so that small batches share a read. */
export class BatchCursor {
  #window = NO_BYTES;
  #windowPosition = 0;

  constructor(
    private readonly file: Pick<DiskFile, "read">,
    public position: number,
    private readonly endPosition: number,
    private readonly readAheadBytes: number,
  ) {}

  /** The header here, or undefined at the end and wherever the bytes cannot be a whole batch. */
  async header(): Promise<BatchHeader | undefined> {
    if (this.position + BATCH_HEADER_BYTES > this.endPosition) return undefined;
    if (!this.#holds(BATCH_HEADER_BYTES)) await this.#fill(BATCH_HEADER_BYTES);
    const header = readBatchHeader(this.#window, this.position - this.#windowPosition);
    return isPlausible(header) && this.position + header.size <= this.endPosition ? header : undefined;
  }

  /** The batch here. The caller may keep it. */
  async batch({ size }: BatchHeader): Promise<Uint8Array> {
    if (!this.#holds(size)) {
      // A window that has served only this header is nobody's. Left to the garbage collector, such windows pile up.
      if (this.#windowPosition === this.position && this.#window.length > 0) {
        (this.#window.buffer as ArrayBuffer).transfer(0);
      }
      await this.#fill(size);
    }
    const start = this.position - this.#windowPosition;
    return this.#window.subarray(start, start + size);
  }

  skip({ size }: BatchHeader): void {
    this.position += size;
  }

  #holds(length: number): boolean {
    return this.position + length <= this.#windowPosition + this.#window.length;
  }

  async #fill(length: number): Promise<void> {
    this.#window = new Uint8Array(Math.min(Math.max(length, this.readAheadBytes), this.endPosition - this.position));
    this.#windowPosition = this.position;
    await this.file.read(this.#window, this.position);
  }
}
