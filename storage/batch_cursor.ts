import type { DiskFile } from "../host/mod.ts";
import {
  At,
  BATCH_HEADER_BYTES,
  type BatchHeader,
  crcOf,
  hasValidCrc,
  isPlausible,
  readBatchHeader,
} from "../protocol/batch.ts";
import { continueCrc32c } from "../protocol/crc32c.ts";
import { NO_BYTES } from "../protocol/schema.ts";

/** A little more than the largest batch that the defaults allow. */
export const USUAL_BATCH_BYTES = 1024 * 1024 + 4096;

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

  /**
   * The outline of the batch here, or undefined if its CRC is wrong. An outline is all of a usual batch, such as a marker,
   * and the header of a larger one, which is checked piece by piece.
   */
  async checkedOutline(header: BatchHeader): Promise<Uint8Array | undefined> {
    if (header.size <= USUAL_BATCH_BYTES) {
      const batch = await this.batch(header);
      return hasValidCrc(batch) ? batch : undefined;
    }
    if (!this.#holds(BATCH_HEADER_BYTES)) await this.#fill(BATCH_HEADER_BYTES);
    const outline = this.heldBatch({ ...header, size: BATCH_HEADER_BYTES })!.slice();
    this.#window = NO_BYTES;
    this.#windowPosition = this.position;
    const buffer = this.scratch.length > 0 ? this.scratch : new Uint8Array(USUAL_BATCH_BYTES);
    const length = header.size - At.attributes;
    const count = Math.ceil(length / buffer.length);
    let crc = 0;
    for (let i = 0; i < count; i++) {
      const start = Math.floor(i * length / count);
      const piece = buffer.subarray(0, Math.floor((i + 1) * length / count) - start);
      if (await this.file.read(piece, this.position + At.attributes + start) < piece.length) return undefined;
      crc = continueCrc32c(crc, piece);
    }
    return crc === crcOf(outline) ? outline : undefined;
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
