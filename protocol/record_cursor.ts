/**
 * Walks the records of a batch, checking every length and allocating nothing. In zigzag varints, a record is:
 *
 *     length  attributes (one plain byte)  timestampDelta  offsetDelta  key  value  headerCount  (key value)...
 *
 * A key or value is its length, -1 for null, and then its bytes.
 */
import { At } from "./batch.ts";
import { int64At, MalformedError } from "./reader.ts";

/** Two integers of at most this size add up exactly. */
const EXACT_ADDEND = 2 ** 52;

export class RecordCursor {
  /** Of the current record. It is rounded beyond 2^53; see `exactTimestamp`. */
  timestamp = 0;
  /** Of all that follows the length itself. */
  length = 0;
  offsetDelta = 0;
  hasKey = false;
  hasValue = false;
  headerCount = 0;

  readonly #batch: Uint8Array;
  readonly #bytes: Uint8Array;
  readonly #baseTimestamp: number;
  #position = 0;
  #recordAt = 0;
  #timestampAt = 0;
  #keyAt = 0;

  /** `bytes` is what follows the header of `batch`, decompressed. */
  constructor(batch: Uint8Array, bytes: Uint8Array) {
    this.#batch = batch;
    this.#bytes = bytes;
    this.#baseTimestamp = int64At(batch, At.baseTimestamp);
  }

  /** Moves to the next record and checks it. */
  advance(): void {
    if (this.#position === this.#bytes.length) throw new MalformedError("there are fewer records than declared");
    this.#recordAt = this.#position;
    const length = this.length = this.#varint();
    const end = this.#position + length;
    if (length < 0 || end > this.#bytes.length) throw new MalformedError(`a record's length of ${length} does not fit`);

    this.#timestampAt = ++this.#position;
    this.timestamp = this.#readTimestamp();
    this.offsetDelta = this.#varint();
    this.#keyAt = this.#position;
    this.hasKey = this.#skipField(end, "key") >= 0;
    this.hasValue = this.#skipField(end, "value") >= 0;
    const headerCount = this.headerCount = this.#varint();
    if (headerCount < 0) throw new MalformedError(`a record has ${headerCount} headers`);
    for (let i = 0; i < headerCount; i++) {
      if (this.#skipField(end, "header key") < 0) throw new MalformedError("a header's key is null");
      this.#skipField(end, "header value");
    }
    if (this.#position !== end) throw new MalformedError(`a record's fields do not add up to its length of ${length}`);
  }

  /** Call after the last record. */
  expectEnd(): void {
    const left = this.#bytes.length - this.#position;
    if (left > 0) throw new MalformedError(`${left} bytes follow the last declared record`);
  }

  /** The current record's timestamp as Java computes it, overflow included. */
  exactTimestamp(): bigint {
    let zigzag = 0n;
    for (let at = this.#timestampAt, shift = 0n;; shift += 7n) {
      zigzag |= BigInt(this.#bytes[at] & 0x7f) << shift;
      if (this.#bytes[at++] < 0x80) break;
    }
    const base = new DataView(this.#batch.buffer, this.#batch.byteOffset).getBigInt64(At.baseTimestamp);
    return BigInt.asIntN(64, base + ((zigzag >> 1n) ^ -(zigzag & 1n)));
  }

  /** A view of the current record as it is stored. */
  encoded(): Uint8Array {
    return this.#bytes.subarray(this.#recordAt, this.#position);
  }

  key(): Uint8Array | null {
    const end = this.#position;
    this.#position = this.#keyAt;
    const key = this.#field();
    this.#position = end;
    return key;
  }

  get contentsPosition(): number {
    return this.#keyAt;
  }

  /** Of the current record's key, value and headers, with their lengths. */
  get contentsBytes(): number {
    return this.#position - this.#keyAt;
  }

  /** Views of the current record's key, value and headers, or of those at an earlier `contentsPosition`. */
  contents(position = this.#keyAt): { key: Uint8Array | null; value: Uint8Array | null; headers: RecordHeader[] } {
    const end = this.#position;
    this.#position = position;
    const key = this.#field();
    const value = this.#field();
    const headers: RecordHeader[] = [];
    for (let left = this.#varint(); left > 0; left--) headers.push({ key: this.#field()!, value: this.#field() });
    this.#position = end;
    return { key, value, headers };
  }

  #field(): Uint8Array | null {
    const length = this.#varint();
    return length < 0 ? null : this.#bytes.subarray(this.#position, this.#position += length);
  }

  /** Returns the field's length. */
  #skipField(recordEnd: number, name: string): number {
    const length = this.#varint();
    if (length < -1 || length > recordEnd - this.#position) {
      throw new MalformedError(`a ${name} of ${length} bytes does not fit its record`);
    }
    if (length > 0) this.#position += length;
    return length;
  }

  #readTimestamp(): number {
    const first = this.#byte();
    let magnitude = (first & 0x7f) >> 1;
    for (let byte = first, weight = 64; byte >= 0x80; weight *= 128) {
      byte = this.#byte();
      if (weight === 2 ** 62 && byte > 1) throw new MalformedError("a timestamp delta is longer than 64 bits");
      magnitude += (byte & 0x7f) * weight;
    }
    if (magnitude >= EXACT_ADDEND || Math.abs(this.#baseTimestamp) > EXACT_ADDEND) return Number(this.exactTimestamp());
    return this.#baseTimestamp + (first & 1 ? -magnitude - 1 : magnitude);
  }

  /** Nearly every varint has one or two bytes, and this much is small enough for V8 to inline everywhere. */
  #varint(): number {
    const at = this.#position;
    let zigzag = this.#bytes[at];
    if (zigzag < 0x80) {
      this.#position = at + 1;
    } else {
      const high = this.#bytes[at + 1];
      if (!(high < 0x80)) return this.#longVarint();
      zigzag = (zigzag & 0x7f) | (high << 7);
      this.#position = at + 2;
    }
    return (zigzag >> 1) ^ -(zigzag & 1);
  }

  #longVarint(): number {
    let byte = this.#byte();
    let zigzag = byte & 0x7f;
    for (let shift = 7; byte >= 0x80; shift += 7) {
      byte = this.#byte();
      if (shift === 28 && byte > 0x0f) throw new MalformedError("a varint is longer than 32 bits");
      zigzag |= (byte & 0x7f) << shift;
    }
    return (zigzag >>> 1) ^ -(zigzag & 1);
  }

  #byte(): number {
    if (this.#position >= this.#bytes.length) throw new MalformedError("a record is cut short");
    return this.#bytes[this.#position++];
  }
}

export interface RecordHeader {
  readonly key: Uint8Array;
  readonly value: Uint8Array | null;
}
