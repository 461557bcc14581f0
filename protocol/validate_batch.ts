/** Decides whether a producer's batch may be stored. What passes here, every consumer must be able to read. */
import {
  At,
  BATCH_HEADER_BYTES,
  BATCH_MAGIC,
  type BatchHeader,
  hasValidCrc,
  readBatchHeader,
  stampCrc,
} from "./batch.ts";
import { Codec, ExpansionError, withDecompressed } from "./compression/mod.ts";
import { ErrorCode, KafkaError } from "./errors.ts";
import { MalformedError } from "./reader.ts";
import { RecordCursor } from "./record_cursor.ts";

/** A header takes two bytes before compression, and a hundred once it is read. */
export const MAX_HEADERS = 10_000;

/** What memory can hold of a batch once it is decompressed. */
export interface BatchMemory {
  readonly maxBatchBytes: number;
  /** At the moment, which may be less. */
  readonly freeBatchBytes: number;
  /** An error that is worth a retry. */
  refuseForNow(): KafkaError;
}

export interface TimestampBounds {
  readonly minMs: number;
  readonly maxMs: number;
}

interface BatchRules {
  /** The limit on the batch as sent. */
  readonly maxBytes: number;
  readonly memory?: BatchMemory;
  /** False for Produce before version 7. */
  readonly allowZstd: boolean;
  /** True for a compacted topic. */
  readonly requireKeys: boolean;
  readonly timestamps?: TimestampBounds;
  /** The limit on each record of a compressed batch. */
  readonly maxRecordBytes?: number;
  /** Set for a batch from another broker's log, which has its offsets, perhaps with gaps, and may have that broker's time. */
  readonly isCopy?: boolean;
  /** Borrows the decompressed records once the batch has passed. It must not decompress anything. */
  readonly onValid?: (records: Uint8Array) => void;
}

/** A compressed batch may expand to this, or to `maxBytes` if that is more. */
const EXPANSION_LIMIT_BYTES = 32 * 1024 * 1024;

const NO_TIMESTAMP = -1;
/** Each takes far more room in a response than in a compressed batch. */
const MAX_CULPRITS = 100;

/** The batch arrived whole, but what it says is not allowed. */
export class ContentError extends KafkaError {
  /** `culprits` are the indexes of the records at fault, where the rest would do without them. */
  constructor(message: string, readonly culprits: readonly number[] = [], code = ErrorCode.InvalidRecord) {
    super(code, message);
  }
}

/**
 * Throws `KafkaError`. Corrects the max timestamp in place, because time lookups and retention rely on it and some
 * clients leave it unset. Whether the batch may be transactional is for the caller to decide.
 */
export function validateProducedBatch(batch: Uint8Array, rules: BatchRules, header = readBatchHeader(batch)): void {
  checkFraming(batch, header, rules);
  checkHeader(header, rules);
  const body = batch.subarray(BATCH_HEADER_BYTES);
  const allowedBytes = Math.max(EXPANSION_LIMIT_BYTES, rules.maxBytes);
  const maxExpandedBytes = Math.min(allowedBytes, rules.memory?.maxBatchBytes ?? Infinity);
  const freeBytes = header.codec === Codec.None ? Infinity : rules.memory?.freeBatchBytes ?? Infinity;
  const check = (records: Uint8Array) => {
    const maxTimestamp = checkRecords(new RecordCursor(batch, records), header, rules);
    if (maxTimestamp !== header.maxTimestamp && !header.logAppendTime) correctMaxTimestamp(batch, BigInt(maxTimestamp));
    rules.onValid?.(records);
  };
  try {
    withDecompressed(header.codec, body, Math.min(maxExpandedBytes, freeBytes), check);
  } catch (error) {
    if (!(error instanceof MalformedError)) throw error;
    if (error instanceof ExpansionError && freeBytes < maxExpandedBytes) throw rules.memory!.refuseForNow();
    const code = error instanceof ExpansionError ? ErrorCode.MessageTooLarge : ErrorCode.InvalidRecord;
    const remedy = error instanceof ExpansionError && maxExpandedBytes < allowedBytes ? "; raise memory.max.bytes" : "";
    throw new KafkaError(code, `Cannot read the batch's records: ${error.message}${remedy}`);
  }
}

/** Why the timestamp is refused, if it is, as the end of a sentence about its record. */
export function timestampProblem(timestamp: number, { minMs, maxMs }: TimestampBounds): string | undefined {
  if (timestamp === NO_TIMESTAMP || (minMs <= timestamp && timestamp <= maxMs)) return undefined;
  const [side, excessMs] = timestamp < minMs ? ["before", minMs - timestamp] : ["after", timestamp - maxMs];
  return `has the timestamp ${timestamp}, which is ${Math.ceil(excessMs)} ms beyond message.timestamp.${side}.max.ms` +
    "; check the clocks of the producer and the broker, or raise that";
}

function checkFraming(batch: Uint8Array, { magic, size }: BatchHeader, { maxBytes }: BatchRules): void {
  if (batch.length <= At.magic) throw invalid(`Expected one record batch, but got ${batch.length} bytes`);
  if (magic < BATCH_MAGIC) {
    throw invalid(`Message format ${magic} is not supported; use a client for Kafka 0.11 or later`);
  }
  if (magic > BATCH_MAGIC) throw corrupt(`Message format ${magic} is unknown`);
  if (size < BATCH_HEADER_BYTES) throw corrupt(`The batch declares ${size} bytes, which is less than its header`);
  if (size > batch.length) throw invalid(`The batch declares ${size} bytes, but only ${batch.length} were sent`);
  if (size < batch.length) throw invalid(`Expected one record batch, but ${batch.length - size} bytes follow it`);
  if (size > maxBytes) {
    throw new KafkaError(
      ErrorCode.MessageTooLarge,
      `The batch has ${size} bytes, but max.message.bytes is ${maxBytes}`,
    );
  }
  if (!hasValidCrc(batch)) throw corrupt("The batch does not match its CRC");
}

function checkHeader(header: BatchHeader, { allowZstd, isCopy }: BatchRules): void {
  const { baseOffset, nextOffset, recordCount, codec, producerId, baseSequence } = header;
  if (codec > Codec.Zstd) {
    throw new KafkaError(ErrorCode.UnsupportedCompressionType, `Compression codec ${codec} is unknown`);
  }
  if (codec === Codec.Zstd && !allowZstd) {
    throw new KafkaError(ErrorCode.UnsupportedCompressionType, "zstd needs Produce version 7 or later");
  }
  if (baseOffset !== 0 && !isCopy) throw new ContentError(`The batch's base offset is ${baseOffset}, but must be 0`);
  if (recordCount <= 0) throw new ContentError(`The batch declares ${recordCount} records, but needs at least one`);
  if (recordCount !== nextOffset && !isCopy) {
    throw new ContentError(`The batch declares ${recordCount} records for ${nextOffset} offsets`);
  }
  if (header.control) throw new ContentError("Only the broker may write control batches");
  if (producerId >= 0 && baseSequence < 0) {
    throw new ContentError(`The batch from producer ${producerId} has the negative sequence ${baseSequence}`);
  }
  if (header.logAppendTime && !isCopy) {
    throw new KafkaError(ErrorCode.InvalidTimestamp, "Only the broker may mark a batch as LogAppendTime");
  }
}

/** Returns the greatest timestamp, as a `bigint` if a number would round it. */
function checkRecords(cursor: RecordCursor, header: BatchHeader, rules: BatchRules): number | bigint {
  const { recordCount, codec } = header;
  const { timestamps, requireKeys } = rules;
  // Only a copy has more offsets than records.
  const spareOffsets = header.nextOffset - header.baseOffset - recordCount;
  let previousDelta = -1;
  const maxRecordBytes = codec === Codec.None ? Infinity : rules.maxRecordBytes ?? Infinity;
  let maxTimestamp = NO_TIMESTAMP;
  let maxHugeTimestamp: bigint | undefined;
  let culprits: number[] | undefined;
  let untimely: string | undefined;
  for (let index = 0; index < recordCount; index++) {
    cursor.advance();
    if (cursor.offsetDelta <= previousDelta || cursor.offsetDelta > index + spareOffsets) {
      throw new ContentError(`Record ${index} has the offset delta ${cursor.offsetDelta}`);
    }
    previousDelta = cursor.offsetDelta;
    if (cursor.length > maxRecordBytes) {
      throw new ContentError(
        `Record ${index} has ${cursor.length} bytes, but max.decompressed.message.bytes is ${maxRecordBytes}; raise that, or send smaller records`,
      );
    }
    const problem = timestamps && timestampProblem(cursor.timestamp, timestamps);
    if (problem) untimely ??= `Record ${index} ${problem}`;
    if ((problem || (requireKeys && !cursor.hasKey)) && (culprits ??= []).length < MAX_CULPRITS) culprits.push(index);
    if (cursor.headerCount > MAX_HEADERS) {
      throw new ContentError(`Record ${index} has more than ${MAX_HEADERS} headers`);
    }
    if (cursor.timestamp > maxTimestamp) maxTimestamp = cursor.timestamp;
    if (cursor.timestamp > Number.MAX_SAFE_INTEGER) {
      const exact = cursor.exactTimestamp();
      if (exact > (maxHugeTimestamp ?? 0n)) maxHugeTimestamp = exact;
    }
  }
  cursor.expectEnd();
  if (untimely) throw new ContentError(untimely, culprits, ErrorCode.InvalidTimestamp);
  if (culprits) throw new ContentError("A record has no key, which a compacted topic needs", culprits);
  return maxHugeTimestamp ?? maxTimestamp;
}

function correctMaxTimestamp(batch: Uint8Array, maxTimestamp: bigint): void {
  new DataView(batch.buffer, batch.byteOffset).setBigInt64(At.maxTimestamp, maxTimestamp);
  stampCrc(batch);
}

function invalid(message: string): KafkaError {
  return new KafkaError(ErrorCode.InvalidRecord, message);
}

/** Clients retry on this code, so it is for damage that may have happened on the way. */
function corrupt(message: string): KafkaError {
  return new KafkaError(ErrorCode.CorruptMessage, message);
}
