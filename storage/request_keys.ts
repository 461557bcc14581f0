/**
 * The keyed batches that one partition remembers, as rows in one buffer and in the order of the log. Rows are added at the
 * end and forgotten from the front, and never change. Each bucket of the index is a chain of rows, newest first.
 */
import type { MemoryShare } from "../host/memory_share.ts";
import { At, type BatchHeader } from "../protocol/batch.ts";
import {
  isKeyed,
  keptRowsOf,
  type KeyHash,
  keyHashAt,
  type KeyMark,
  MARK_BYTES,
  readMark,
} from "../protocol/keyed_batch.ts";
import { int32At } from "../protocol/reader.ts";

export interface KeyedBatch extends KeyMark {
  readonly baseOffset: number;
  readonly nextOffset: number;
}

export function recordCountOf(batches: readonly KeyedBatch[]): number {
  return batches.reduce((sum, { baseOffset, nextOffset }) => sum + nextOffset - baseOffset, 0);
}

/** A file of rows: those before `offset` that the file before it lacks. */
export interface KeyFile {
  readonly offset: number;
  readonly rowCount: number;
  readonly crc: number;
}

/** Also the format of a key file. The minute is that of the running time, rounded up, in three bytes. */
const Row = { mark: 0, minute: MARK_BYTES, offset: 16, span: 24 } as const;
export const ROW_BYTES = 28;
/** With its part of the index and of the spare room. */
export const COUNTED_ROW_BYTES = 36;
const MINUTE_MS = 60_000;
const MIN_SPARE_ROWS = 16;
const PAGE_ROWS = 1024;
const NONE = -1;
const NO_BYTES = new Uint8Array();
const NO_VIEW = new DataView(NO_BYTES.buffer);
const NO_LINKS = new Int32Array();

export function firstOffsetIn(rows: Uint8Array): number {
  return new DataView(rows.buffer, rows.byteOffset).getFloat64(Row.offset, true);
}

export class RequestKeys {
  /** Those that hold its rows already, oldest first. */
  files: readonly KeyFile[] = [];
  #bytes = NO_BYTES;
  #view = NO_VIEW;
  #first = 0;
  #end = 0;
  #newestInBucket = NO_LINKS;
  #older = NO_LINKS;
  #share?: MemoryShare;
  #countedBytes = 0;

  /** Copies the rows from `firstOffset` on. */
  static of(rows: Uint8Array<ArrayBuffer>, firstOffset = 0): RequestKeys {
    const keys = new RequestKeys();
    keys.#bytes = rows;
    keys.#view = new DataView(rows.buffer, rows.byteOffset);
    keys.#end = Math.floor(rows.length / ROW_BYTES);
    keys.#first = keys.#rowAt(firstOffset);
    keys.#repack();
    return keys;
  }

  /** For rows from another node, whose running time means nothing here. */
  static renewed(rows: Uint8Array<ArrayBuffer>, runningMs: number): RequestKeys {
    const keys = RequestKeys.of(rows);
    for (let row = 0; row < keys.#end; row++) keys.#stamp(row, runningMs);
    return keys;
  }

  get size(): number {
    return this.#end - this.#first;
  }

  /** Every keyed batch from here on is remembered. */
  get firstOffset(): number {
    return this.size > 0 ? this.#offsetOf(this.#first) : Infinity;
  }

  /** Moves the count of its memory to `share`, or ends it. */
  countIn(share: MemoryShare | undefined): void {
    this.#share?.release(this.#countedBytes);
    this.#countedBytes = 0;
    this.#share = share;
    this.#recount();
  }

  /** Valid until the next change. */
  rowsBetween(offset: number, endOffset: number): Uint8Array {
    return this.#bytes.subarray(this.#rowAt(offset) * ROW_BYTES, this.#rowAt(endOffset) * ROW_BYTES);
  }

  /** A copy of the last few rows before `endOffset`. Whoever pages backwards gets no gap from those that expire meanwhile. */
  pageBefore(endOffset: number): Uint8Array {
    let end = this.#rowAt(endOffset);
    // A log may start inside a batch, and whoever copies it gets that batch whole.
    if (end > this.#first && this.#batch(end - 1).nextOffset > endOffset) end--;
    return this.#bytes.slice(Math.max(this.#first, end - PAGE_ROWS) * ROW_BYTES, end * ROW_BYTES);
  }

  /** The first that begins at or after `offset`. */
  firstFrom(offset: number): KeyedBatch | undefined {
    const row = this.#rowAt(offset);
    return row < this.#end ? this.#batch(row) : undefined;
  }

  newest(key: KeyHash): KeyedBatch | undefined {
    const row = this.#find(key, this.#newestInBucket[this.#bucketOf(key[1])]);
    return row === NONE ? undefined : this.#batch(row);
  }

  /** Those of the latest request with that key, oldest first. There are none once its first is forgotten, or past `maxCount`. */
  batchesOf(key: KeyHash, maxCount = Infinity): KeyedBatch[] {
    const batches = [];
    let row = this.#newestInBucket[this.#bucketOf(key[1])];
    for (; batches.length < maxCount && (row = this.#find(key, row)) !== NONE; row = this.#older[row]) {
      batches.push(this.#batch(row));
      if (batches.at(-1)!.isFirst) return batches.reverse();
    }
    return [];
  }

  apply(batch: Uint8Array, header: BatchHeader, runningMs: number): void {
    if (!isKeyed(header)) return;
    if (this.#end === this.#older.length) this.#repack(MIN_SPARE_ROWS);
    const row = this.#end++;
    const at = row * ROW_BYTES;
    this.#bytes.set(batch.subarray(At.producerId, At.producerId + MARK_BYTES), at + Row.mark);
    this.#stamp(row, runningMs);
    this.#view.setFloat64(at + Row.offset, header.baseOffset, true);
    this.#view.setUint32(at + Row.span, header.nextOffset - header.baseOffset, true);
    this.#link(row);
    this.#first = Math.max(this.#first, this.#end - keptRowsOf(batch));
    this.#recount();
  }

  forgetBefore(runningMs: number): void {
    const minuteOf = (row: number) => this.#view.getUint32(row * ROW_BYTES + Row.minute - 1) & 0xffffff;
    while (this.size > 0 && minuteOf(this.#first) * MINUTE_MS < runningMs) this.#first++;
    if (this.#first > this.size >> 4) this.#repack();
    this.#recount();
  }

  #stamp(row: number, runningMs: number): void {
    const minute = Math.ceil(runningMs / MINUTE_MS);
    this.#view.setUint8(row * ROW_BYTES + Row.minute, minute >> 16);
    this.#view.setUint16(row * ROW_BYTES + Row.minute + 1, minute);
  }

  /** Goes down a chain from `row`, which is undefined while there is no index. */
  #find([high, low]: KeyHash, row: number | undefined = NONE): number {
    for (; row >= this.#first; row = this.#older[row]) {
      if (this.#lowOf(row) === low && keyHashAt(this.#bytes, row * ROW_BYTES)[0] === high) return row;
    }
    return NONE;
  }

  #batch(row: number): KeyedBatch {
    const baseOffset = this.#offsetOf(row);
    const nextOffset = baseOffset + this.#view.getUint32(row * ROW_BYTES + Row.span, true);
    return { ...readMark(this.#bytes, row * ROW_BYTES + Row.mark), baseOffset, nextOffset };
  }

  #offsetOf(row: number): number {
    return this.#view.getFloat64(row * ROW_BYTES + Row.offset, true);
  }

  #lowOf(row: number): number {
    return int32At(this.#bytes, row * ROW_BYTES + Row.mark + 4);
  }

  /** The first at or after `offset`. */
  #rowAt(offset: number): number {
    let [low, high] = [this.#first, this.#end];
    while (low < high) {
      const middle = (low + high) >> 1;
      if (this.#offsetOf(middle) < offset) low = middle + 1;
      else high = middle;
    }
    return low;
  }

  #bucketOf(low: number): number {
    return (low >>> 1) % this.#newestInBucket.length;
  }

  #link(row: number): void {
    const bucket = this.#bucketOf(this.#lowOf(row));
    this.#older[row] = this.#newestInBucket[bucket];
    this.#newestInBucket[bucket] = row;
  }

  /** Drops the forgotten rows, and leaves a sixteenth to spare. */
  #repack(minSpareRows = 0): void {
    const { size } = this;
    const capacity = size + Math.max(minSpareRows, size >> 4);
    const rows = this.rowsBetween(0, Infinity);
    const outgrown = this.#older.length > 0 ? [this.#bytes, this.#older, this.#newestInBucket] : [];
    this.#bytes = new Uint8Array(capacity * ROW_BYTES);
    this.#bytes.set(rows);
    // This frees them now, which the collector would do much later.
    for (const { buffer } of outgrown) buffer.transfer(0);
    this.#view = new DataView(this.#bytes.buffer);
    this.#older = new Int32Array(capacity);
    this.#newestInBucket = new Int32Array(Math.ceil(capacity / 2)).fill(NONE);
    [this.#first, this.#end] = [0, size];
    for (let row = 0; row < size; row++) this.#link(row);
  }

  #recount(): void {
    const bytes = this.size * COUNTED_ROW_BYTES;
    this.#share?.take(bytes - this.#countedBytes);
    this.#countedBytes = bytes;
  }
}
