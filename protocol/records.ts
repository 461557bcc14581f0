/** Records as objects, for those who need them one by one: coordinators, HTTP and the CLI. */
import {
  At,
  BATCH_HEADER_BYTES,
  BATCH_MAGIC,
  type BatchHeader,
  CONTROL,
  readBatchHeader,
  stampCrc,
  TRANSACTIONAL,
} from "./batch.ts";
import { Codec, compress, decompress } from "./compression/mod.ts";
import { MalformedError } from "./reader.ts";
import { RecordCursor, type RecordHeader } from "./record_cursor.ts";
import { concat, free, setInt32, Writer } from "./writer.ts";

export type { RecordHeader };

export interface NewRecord {
  readonly key: Uint8Array | null;
  readonly value: Uint8Array | null;
  readonly headers?: readonly RecordHeader[];
  readonly timestamp: number;
}

export interface StoredRecord extends NewRecord {
  readonly offset: number;
  readonly headers: readonly RecordHeader[];
}

export interface BatchOptions {
  readonly codec?: Codec;
  readonly producerId?: number;
  readonly producerEpoch?: number;
  readonly baseSequence?: number;
  readonly transactional?: boolean;
  readonly control?: boolean;
}

/** The highest that a limit on batches can be set, so every batch that was once accepted stays readable. */
const MAX_BATCH_BYTES = 0x7fffffff;
/** The most that the lengths and deltas of a record, or of a header, can take. */
const FRAMING_BYTES = 36;
const BLANK_HEADER = new Uint8Array(BATCH_HEADER_BYTES);
const NO_HEADERS: readonly RecordHeader[] = [];

/** A batch as a producer sends it, with base offset 0. */
export function encodeBatch(records: readonly NewRecord[], options: BatchOptions = {}): Uint8Array {
  const builder = new BatchBuilder(records.reduce((sum, record) => sum + recordSizeBound(record), 0));
  for (const record of records) builder.add(record);
  return builder.finish(options);
}

/** Encodes records as they come, so that neither they nor their bytes have to be kept. */
export class BatchBuilder {
  count = 0;
  readonly #writer = new Writer();
  #baseTimestamp = 0;
  #maxTimestamp = -1;

  /** It grows past `expectedBytes` if it has to. */
  constructor(expectedBytes: number) {
    this.#writer.makeRoom(BATCH_HEADER_BYTES + expectedBytes);
    this.#writer.bytes(BLANK_HEADER);
  }

  add(record: NewRecord): void {
    if (this.count === 0) this.#baseTimestamp = record.timestamp;
    if (record.timestamp > this.#maxTimestamp) this.#maxTimestamp = record.timestamp;
    writeRecord(this.#writer, record, this.count++, this.#baseTimestamp);
  }

  /** Call it once. */
  finish(options: BatchOptions = {}): Uint8Array {
    const { codec = Codec.None, producerId = -1, producerEpoch = -1, baseSequence = -1 } = options;
    if (this.count === 0) throw new RangeError("Cannot encode a batch without records");
    const header = new Writer();
    header.int64(0); // Base offset.
    header.int32(0); // Length.
    header.int32(-1); // Leader epoch.
    header.int8(BATCH_MAGIC);
    header.int32(0); // CRC.
    header.int16(codec | (options.transactional ? TRANSACTIONAL : 0) | (options.control ? CONTROL : 0));
    header.int32(this.count - 1);
    header.int64(this.#baseTimestamp);
    header.int64(this.#maxTimestamp);
    header.int64(producerId);
    header.int16(producerEpoch);
    header.int32(baseSequence);
    header.int32(this.count);

    const plain = this.#writer.toBytes();
    plain.set(header.toBytes());
    const batch = codec === Codec.None ? plain : compressed(codec, plain);
    setInt32(batch, At.length, batch.length - At.leaderEpoch);
    stampCrc(batch);
    return batch;
  }
}

/**
 * Goes through the records of a batch, and makes no object unless it is asked for one. Throws `MalformedError`, but
 * leaves the CRC to `hasValidCrc`.
 */
export class BatchReader {
  offset = 0;
  timestamp = 0;
  readonly cursor: RecordCursor;
  readonly #header: BatchHeader;
  #left: number;

  /** Pass `maxExpandedBytes` for a batch that has not been through `validateProducedBatch`. */
  constructor(batch: Uint8Array, maxExpandedBytes = MAX_BATCH_BYTES) {
    const { magic, size, recordCount, codec } = this.#header = readBatchHeader(batch);
    if (magic !== BATCH_MAGIC || size < BATCH_HEADER_BYTES || size > batch.length || recordCount < 0) {
      throw new MalformedError("the bytes are not a whole record batch of format 2");
    }
    this.#left = recordCount;
    // Compaction leaves batches without records, with nothing to decompress.
    const body = recordCount === 0
      ? new Uint8Array()
      : decompress(codec, batch.subarray(BATCH_HEADER_BYTES, size), maxExpandedBytes);
    this.cursor = new RecordCursor(batch, body);
  }

  /** Moves to the next record. False if there is none. */
  advance(): boolean {
    const { cursor } = this;
    if (this.#left === 0) {
      cursor.expectEnd();
      return false;
    }
    this.#left--;
    cursor.advance();
    this.offset = this.#header.baseOffset + cursor.offsetDelta;
    this.timestamp = this.#header.logAppendTime ? this.#header.maxTimestamp : cursor.timestamp;
    return true;
  }

  /** The record's `recordSizeBound`, or a few bytes more. Each of its lengths has at least one byte. */
  get sizeBound(): number {
    return this.cursor.contentsBytes + FRAMING_BYTES - 3 + this.cursor.headerCount * (FRAMING_BYTES - 2);
  }

  /** Its key and value may be views of the batch. */
  record(): StoredRecord {
    const { key, value, headers } = this.cursor.contents();
    return { offset: this.offset, timestamp: this.timestamp, key, value, headers };
  }
}

/** What a `BatchReader` finds, as objects. */
export function* recordsIn(batch: Uint8Array, maxExpandedBytes?: number): Generator<StoredRecord> {
  for (const reader = new BatchReader(batch, maxExpandedBytes); reader.advance();) yield reader.record();
}

/** As `recordsIn`, for a reader that may not want the contents. The cursor moves on with the walk. */
export function* walkRecords(
  batch: Uint8Array,
  maxExpandedBytes?: number,
): Generator<{ offset: number; timestamp: number; cursor: RecordCursor }> {
  for (const reader = new BatchReader(batch, maxExpandedBytes); reader.advance();) {
    yield { offset: reader.offset, timestamp: reader.timestamp, cursor: reader.cursor };
  }
}

/** The most that a record can take in a batch. */
export function recordSizeBound(record: Pick<NewRecord, "key" | "value" | "headers">): number {
  let bytes = (record.key?.length ?? 0) + (record.value?.length ?? 0) + FRAMING_BYTES;
  for (const { key, value } of record.headers ?? NO_HEADERS) bytes += key.length + (value?.length ?? 0) + FRAMING_BYTES;
  return bytes;
}

/** Frees `plain`. */
function compressed(codec: Codec, plain: Uint8Array): Uint8Array {
  const batch = concat([plain.subarray(0, BATCH_HEADER_BYTES), compress(codec, plain.subarray(BATCH_HEADER_BYTES))]);
  free(plain);
  return batch;
}

function writeRecord(writer: Writer, record: NewRecord, offsetDelta: number, baseTimestamp: number): void {
  const { key, value, headers = NO_HEADERS, timestamp } = record;
  const timestampDelta = timestamp - baseTimestamp;
  const isNear = Math.abs(timestampDelta) < 2 ** 30 && Number.isSafeInteger(timestamp) &&
    Number.isSafeInteger(baseTimestamp);
  const farDelta = isNear ? undefined : encodeTimestampDelta(timestamp, baseTimestamp);
  let length = 1 + (farDelta?.length ?? varintSize(timestampDelta)) + varintSize(offsetDelta);
  length += fieldSize(key) + fieldSize(value) + varintSize(headers.length);
  for (const header of headers) length += fieldSize(header.key) + fieldSize(header.value);

  writer.unsignedVarint(zigzag(length));
  writer.int8(0); // Attributes, of which none is defined.
  if (farDelta) farDelta.forEach((byte) => writer.int8(byte));
  else writer.unsignedVarint(zigzag(timestampDelta));
  writer.unsignedVarint(zigzag(offsetDelta));
  writeField(writer, key);
  writeField(writer, value);
  writer.unsignedVarint(zigzag(headers.length));
  for (const header of headers) {
    writeField(writer, header.key);
    writeField(writer, header.value);
  }
}

/** The one 64-bit varint in a record. Even the difference of two safe integers may need all of a `bigint`. */
function encodeTimestampDelta(timestamp: number, baseTimestamp: number): number[] {
  if (timestamp === baseTimestamp) return [0];
  const delta = BigInt.asIntN(64, toLong(timestamp) - toLong(baseTimestamp));
  const bytes = [];
  let rest = (delta << 1n) ^ (delta >> 63n);
  for (; rest > 0x7fn; rest >>= 7n) bytes.push(Number(rest & 0x7fn) | 0x80);
  return [...bytes, Number(rest)];
}

/** Saturates as `setInt64` does. */
function toLong(value: number): bigint {
  return value >= 2 ** 63 ? 2n ** 63n - 1n : BigInt(value);
}

function writeField(writer: Writer, field: Uint8Array | null): void {
  writer.unsignedVarint(zigzag(field?.length ?? -1));
  if (field) writer.bytes(field);
}

function fieldSize(field: Uint8Array | null): number {
  return field ? varintSize(field.length) + field.length : 1;
}

function varintSize(value: number): number {
  return (38 - Math.clz32(zigzag(value) | 1)) / 7 | 0;
}

function zigzag(value: number): number {
  return ((value << 1) ^ (value >> 31)) >>> 0;
}

/** A producer's sequence numbers wrap round to 0 after the greatest int32. */
export function sequenceAfter(baseSequence: number, recordCount: number): number {
  return (baseSequence + recordCount) % 2 ** 31;
}
