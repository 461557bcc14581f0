import type { DiskFile } from "../host/mod.ts";
import { At, BATCH_HEADER_BYTES, type BatchHeader, crcOf, isPlausible, readBatchHeader } from "../protocol/batch.ts";
import { continueCrc32c } from "../protocol/crc32c.ts";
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
    private readonly scratch = NO_BYTES,
  ) {}

  /** The header here, or undefined at the end and wherever the bytes cannot be a whole batch. */
  async header(): Promise<BatchHeader | undefined> {
    if (this.position + BATCH_HEADER_BYTES > this.endPosition) return undefined;
    if (!this.#holds(BATCH_HEADER_BYTES)) await this.#fill(BATCH_HEADER_BYTES);
    return this.heldHeader();
  }

  /** As `header`, but also undefined if that would have to read. */
  heldHeader(): BatchHeader | undefined {
    if (!this.#holds(BATCH_HEADER_BYTES)) return undefined;
    const header = readBatchHeader(this.#window, this.position - this.#windowPosition);
    return isPlausible(header) && this.position + header.size <= this.endPosition ? header : undefined;
  }

  /** The batch here. The caller may keep it, unless the cursor was given `scratch` to read into. */
  async batch(header: BatchHeader): Promise<Uint8Array> {
    if (!this.#holds(header.size)) await this.#fill(header.size);
    return this.heldBatch(header)!;
  }

  /** As `batch`, but undefined if that would have to read. */
  heldBatch({ size }: BatchHeader): Uint8Array | undefined {
    if (!this.#holds(size)) return undefined;
    const start = this.position - this.#windowPosition;
    return this.#window.subarray(start, start + size);
  }

  /** Checks the batch here piece by piece in the scratch buffer, however large it is. */
  async hasValidCrc({ size }: BatchHeader): Promise<boolean> {
    const expected = crcOf(this.#window.subarray(this.position - this.#windowPosition));
    const length = size - At.attributes;
    const count = Math.ceil(length / this.scratch.length);
    this.#window = NO_BYTES;
    this.#windowPosition = this.position;
    let crc = 0;
    for (let i = 0; i < count; i++) {
      const start = Math.floor(i * length / count);
      const piece = this.scratch.subarray(0, Math.floor((i + 1) * length / count) - start);
      if (await this.file.read(piece, this.position + At.attributes + start) < piece.length) return false;
      crc = continueCrc32c(crc, piece);
    }
    return crc === expected;
  }

  skip({ size }: BatchHeader): void {
    this.position += size;
  }

  #holds(length: number): boolean {
    return this.position + length <= this.#windowPosition + this.#window.length;
  }

  async #fill(length: number): Promise<void> {
    const size = Math.min(Math.max(length, this.readAheadBytes), this.endPosition - this.position);
    const known = this.#window.subarray(this.position - this.#windowPosition);
    this.#window = size <= this.scratch.length ? this.scratch.subarray(0, size) : new Uint8Array(size);
    this.#windowPosition = this.position;
    this.#window.set(known);
    const count = await this.file.read(this.#window.subarray(known.length), this.position + known.length);
    this.#window.fill(0, known.length + count);
  }
}
