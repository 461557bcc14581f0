/** Records as objects, for those who need them one by one: coordinators, HTTP and the CLI. */
import { At, BATCH_HEADER_BYTES, BATCH_MAGIC, CONTROL, readBatchHeader, stampCrc, TRANSACTIONAL } from "./batch.ts";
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

interface BatchOptions {
  readonly codec?: Codec;
  readonly producerId?: number;
  readonly producerEpoch?: number;
  readonly baseSequence?: number;
  readonly transactional?: boolean;
  readonly control?: boolean;
}

/** The highest that a limit on batches can be set, so every batch that was once accepted stays readable. */
const MAX_BATCH_BYTES = 0x7fffffff;

/** A batch as a producer sends it, with base offset 0. */
export function encodeBatch(records: readonly NewRecord[], options: BatchOptions = {}): Uint8Array {
  const { codec = Codec.None, producerId = -1, producerEpoch = -1, baseSequence = -1 } = options;
  if (records.length === 0) throw new RangeError("Cannot encode a batch without records");
  const baseTimestamp = records[0].timestamp;
  const writer = new Writer();
  writer.makeRoom(records.reduce((sum, record) => sum + recordSizeBound(record), BATCH_HEADER_BYTES));
  writer.int64(0); // Base offset.
  writer.int32(0); // Length.
  writer.int32(-1); // Leader epoch.
  writer.int8(BATCH_MAGIC);
  writer.int32(0); // CRC.
  writer.int16(codec | (options.transactional ? TRANSACTIONAL : 0) | (options.control ? CONTROL : 0));
  writer.int32(records.length - 1);
  writer.int64(baseTimestamp);
  writer.int64(records.reduce((max, { timestamp }) => Math.max(max, timestamp), -1));
  writer.int64(producerId);
  writer.int16(producerEpoch);
  writer.int32(baseSequence);
  writer.int32(records.length);
  records.forEach((record, index) => writeRecord(writer, record, index, baseTimestamp));

  const plain = writer.toBytes();
  const batch = codec === Codec.None ? plain : compressed(codec, plain);
  setInt32(batch, At.length, batch.length - At.leaderEpoch);
  stampCrc(batch);
  return batch;
}

/**
 * Keys and values may be views of `batch`. Throws `MalformedError`, but leaves the CRC to `hasValidCrc`.
 * Pass `maxExpandedBytes` for a batch that has not been through `validateProducedBatch`.
 */
export function* recordsIn(batch: Uint8Array, maxExpandedBytes = MAX_BATCH_BYTES): Generator<StoredRecord> {
  for (const { offset, timestamp, cursor } of walkRecords(batch, maxExpandedBytes)) {
    yield { offset, timestamp, ...cursor.contents() };
  }
}

/** As `recordsIn`, for a reader that may not want the contents. The cursor moves on with the walk. */
export function* walkRecords(
  batch: Uint8Array,
  maxExpandedBytes = MAX_BATCH_BYTES,
): Generator<{ offset: number; timestamp: number; cursor: RecordCursor }> {
  const header = readBatchHeader(batch);
  const { size, recordCount } = header;
  if (header.magic !== BATCH_MAGIC || size < BATCH_HEADER_BYTES || size > batch.length || recordCount < 0) {
    throw new MalformedError("the bytes are not a whole record batch of format 2");
  }
  if (recordCount === 0) return; // Compaction leaves such batches, with nothing to decompress.
  const body = decompress(header.codec, batch.subarray(BATCH_HEADER_BYTES, size), maxExpandedBytes);
  const cursor = new RecordCursor(batch, body);
  for (let i = 0; i < recordCount; i++) {
    cursor.advance();
    const timestamp = header.logAppendTime ? header.maxTimestamp : cursor.timestamp;
    yield { offset: header.baseOffset + cursor.offsetDelta, timestamp, cursor };
  }
  cursor.expectEnd();
}

/** The most that a record can take in a batch. */
export function recordSizeBound(record: Pick<NewRecord, "key" | "value" | "headers">): number {
  const framingBytes = 36;
  let bytes = (record.key?.length ?? 0) + (record.value?.length ?? 0) + framingBytes;
  for (const { key, value } of record.headers ?? []) bytes += key.length + (value?.length ?? 0) + framingBytes;
  return bytes;
}

/** Frees `plain`. */
function compressed(codec: Codec, plain: Uint8Array): Uint8Array {
  const batch = concat([plain.subarray(0, BATCH_HEADER_BYTES), compress(codec, plain.subarray(BATCH_HEADER_BYTES))]);
  free(plain);
  return batch;
}

function writeRecord(writer: Writer, record: NewRecord, offsetDelta: number, baseTimestamp: number): void {
  const { key, value, headers = [] } = record;
  const timestampDelta = encodeTimestampDelta(record.timestamp, baseTimestamp);
  let length = 1 + timestampDelta.length + varintSize(offsetDelta) + fieldSize(key) + fieldSize(value);
  length += varintSize(headers.length);
  for (const header of headers) length += fieldSize(header.key) + fieldSize(header.value);

  writer.unsignedVarint(zigzag(length));
  writer.int8(0); // Attributes, of which none is defined.
  for (const byte of timestampDelta) writer.int8(byte);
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
  const near = timestamp - baseTimestamp;
  if (Math.abs(near) < 64 && Number.isSafeInteger(timestamp)) return [zigzag(near)];
  if (near === 0) return [0];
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
  return Math.ceil((32 - Math.clz32(zigzag(value) | 1)) / 7);
}

function zigzag(value: number): number {
  return ((value << 1) ^ (value >> 31)) >>> 0;
}

/** A producer's sequence numbers wrap round to 0 after the greatest int32. */
export function sequenceAfter(baseSequence: number, recordCount: number): number {
  return (baseSequence + recordCount) % 2 ** 31;
}
