import { At, BATCH_HEADER_BYTES, type BatchHeader, readBatchHeader, stampCodecAndLength, stampCrc } from "./batch.ts";
import { Codec, compress } from "./compression/mod.ts";
import { encodeBatch, walkRecords } from "./records.ts";
import { concat, setInt32, setInt64 } from "./writer.ts";

export interface KeyedRecord {
  readonly offset: number;
  readonly key: Uint8Array | null;
  readonly isTombstone: boolean;
}

/**
 * The batch with only the records to `keep`, byte for byte and in the same codec, or the batch itself if that is all of
 * them. Its range of offsets and its producer stay, also if no record does.
 */
export function filterBatch(batch: Uint8Array, keep: (record: KeyedRecord) => boolean): Uint8Array {
  const header = readBatchHeader(batch);
  const kept: Uint8Array[] = [];
  let maxTimestamp: number | bigint = -1;
  for (const { offset, cursor } of walkRecords(batch)) {
    if (!keep({ offset, key: cursor.key(), isTombstone: !cursor.hasValue })) continue;
    kept.push(cursor.encoded());
    const timestamp = Number.isSafeInteger(cursor.timestamp) ? cursor.timestamp : cursor.exactTimestamp();
    if (timestamp > maxTimestamp) maxTimestamp = timestamp;
  }
  if (kept.length === header.recordCount) return batch;

  const codec = kept.length > 0 ? header.codec : Codec.None;
  const body = codec === Codec.None ? kept : [compress(codec, concat(kept))];
  // The header is copied first, because `concat` would return a lone chunk itself.
  const filtered = concat([new Uint8Array(batch.subarray(0, BATCH_HEADER_BYTES)), ...body]);
  setInt32(filtered, At.recordCount, kept.length);
  if (!header.logAppendTime || kept.length === 0) {
    new DataView(filtered.buffer).setBigInt64(At.maxTimestamp, BigInt(maxTimestamp));
  }
  return stampCodecAndLength(filtered, codec);
}

/** The most offsets that one batch can span. */
export const MAX_BATCH_OFFSETS = 2 ** 31 - 1;

/** A batch without records. It lets a reader, or a segment, reach past offsets that hold nothing. */
export function emptyBatch(offset: number, leaderEpoch: number, offsetCount = 1): Uint8Array {
  const batch = filterBatch(encodeBatch([{ key: null, value: null, timestamp: -1 }]), () => false);
  setInt64(batch, At.baseOffset, offset);
  setInt32(batch, At.leaderEpoch, leaderEpoch);
  setInt32(batch, At.lastOffsetDelta, offsetCount - 1);
  stampCrc(batch);
  return batch;
}

/** As few empty batches as reach from `offset` to `endOffset`. */
export function* emptyBatches(offset: number, endOffset: number, leaderEpoch: number): Generator<Uint8Array> {
  for (; offset < endOffset; offset += MAX_BATCH_OFFSETS) {
    yield emptyBatch(offset, leaderEpoch, Math.min(MAX_BATCH_OFFSETS, endOffset - offset));
  }
}

/** Whether `emptyBatch` made it, and so records may have been lost there. */
export function isFiller({ recordCount, producerId, baseTimestamp }: BatchHeader): boolean {
  return recordCount === 0 && producerId < 0 && baseTimestamp === -1;
}
