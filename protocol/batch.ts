/** The header of a record batch (format 2). A batch stays bytes: these functions read and stamp it where it lies. */
import { Codec } from "./compression/mod.ts";
import { crc32c } from "./crc32c.ts";
import { int32At, int64At } from "./reader.ts";
import { setInt32, setInt64 } from "./writer.ts";

export { Codec };

export const BATCH_HEADER_BYTES = 61;
export const BATCH_MAGIC = 2;

/** Where each field of the header starts. The length counts the bytes after it, and the CRC covers those after it. */
export const At = {
  baseOffset: 0,
  length: 8,
  leaderEpoch: 12,
  magic: 16,
  crc: 17,
  attributes: 21,
  lastOffsetDelta: 23,
  baseTimestamp: 27,
  maxTimestamp: 35,
  producerId: 43,
  producerEpoch: 51,
  baseSequence: 53,
  recordCount: 57,
} as const;

/** The attributes are two bytes, and all that is defined lies in the second. */
const FLAGS_AT = At.attributes + 1;
const CODEC_MASK = 0x07;
const LOG_APPEND_TIME = 0x08;
export const TRANSACTIONAL = 0x10;
export const CONTROL = 0x20;

export interface BatchHeader {
  readonly baseOffset: number;
  /** The offset after the batch's last, even where compaction has removed that record. */
  readonly nextOffset: number;
  /** Of the whole batch, in bytes. */
  readonly size: number;
  readonly leaderEpoch: number;
  readonly magic: number;
  readonly codec: Codec;
  /** Whether `maxTimestamp` is the broker's time, and stands for every record's. */
  readonly logAppendTime: boolean;
  readonly transactional: boolean;
  readonly control: boolean;
  readonly baseTimestamp: number;
  readonly maxTimestamp: number;
  readonly producerId: number;
  readonly producerEpoch: number;
  readonly baseSequence: number;
  readonly recordCount: number;
}

/** Checks nothing, not even that a whole header is there. */
export function readBatchHeader(bytes: Uint8Array, at = 0): BatchHeader {
  const baseOffset = int64At(bytes, at + At.baseOffset);
  const flags = bytes[at + FLAGS_AT];
  return {
    baseOffset,
    nextOffset: baseOffset + int32At(bytes, at + At.lastOffsetDelta) + 1,
    size: sizeAt(bytes, at),
    leaderEpoch: int32At(bytes, at + At.leaderEpoch),
    magic: bytes[at + At.magic],
    codec: flags & CODEC_MASK,
    logAppendTime: (flags & LOG_APPEND_TIME) !== 0,
    transactional: (flags & TRANSACTIONAL) !== 0,
    control: (flags & CONTROL) !== 0,
    baseTimestamp: int64At(bytes, at + At.baseTimestamp),
    maxTimestamp: int64At(bytes, at + At.maxTimestamp),
    producerId: int64At(bytes, at + At.producerId),
    producerEpoch: int32At(bytes, at + At.producerEpoch) >> 16,
    baseSequence: int32At(bytes, at + At.baseSequence),
    recordCount: int32At(bytes, at + At.recordCount),
  };
}

/** Whether the header could belong to a stored batch, so that its size and offsets are fit to act on. */
export function isPlausible({ magic, size, baseOffset, nextOffset }: BatchHeader): boolean {
  return magic === BATCH_MAGIC && size >= BATCH_HEADER_BYTES && baseOffset >= 0 && nextOffset > baseOffset;
}

/** The CRC that the batch carries, right or wrong. */
export function crcOf(batch: Uint8Array): number {
  return int32At(batch, At.crc) >>> 0;
}

/** `batch` is one batch and no more. */
export function hasValidCrc(batch: Uint8Array): boolean {
  return batch.length >= BATCH_HEADER_BYTES && crcOf(batch) === crc32c(batch.subarray(At.attributes));
}

/** Call after changing anything that the CRC covers. */
export function stampCrc(batch: Uint8Array): void {
  setInt32(batch, At.crc, crc32c(batch.subarray(At.attributes)));
}

/** The CRC covers neither field, so it stands. */
export function stampBatch(batch: Uint8Array, baseOffset: number, leaderEpoch: number): void {
  setInt64(batch, At.baseOffset, baseOffset);
  setInt32(batch, At.leaderEpoch, leaderEpoch);
}

/** For a batch whose records have been replaced. Returns it. */
export function stampCodecAndLength(batch: Uint8Array, codec: Codec): Uint8Array {
  batch[FLAGS_AT] = batch[FLAGS_AT] & ~CODEC_MASK | codec;
  setInt32(batch, At.length, batch.length - At.leaderEpoch);
  stampCrc(batch);
  return batch;
}

export function stampLogAppendTime(batch: Uint8Array, nowMs: number): void {
  batch[FLAGS_AT] |= LOG_APPEND_TIME;
  setInt64(batch, At.maxTimestamp, nowMs);
  stampCrc(batch);
}

/** Makes it a batch of no producer and no transaction. */
export function stripProducer(batch: Uint8Array): void {
  batch[FLAGS_AT] &= ~TRANSACTIONAL;
  batch.fill(0xff, At.producerId, At.recordCount);
  stampCrc(batch);
}

/** Views of the whole batches that `bytes` starts with. Stops at one that is cut, or too short to be a batch. */
export function* batchesIn(bytes: Uint8Array): Generator<Uint8Array> {
  for (let at = 0; at + BATCH_HEADER_BYTES <= bytes.length;) {
    const size = sizeAt(bytes, at);
    if (size < BATCH_HEADER_BYTES || size > bytes.length - at) return;
    yield bytes.subarray(at, at += size);
  }
}

function sizeAt(bytes: Uint8Array, at: number): number {
  return At.leaderEpoch + int32At(bytes, at + At.length);
}
