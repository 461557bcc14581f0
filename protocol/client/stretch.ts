/**
 * The first step of copying a log: what a `read_committed` fetch has brought becomes plain batches at their own offsets.
 * Markers and aborted records become gaps, and no batch names a producer, so a copy has no transaction or sequence to keep.
 * Batches are neither decoded nor decompressed, except one that begins before the offset which was asked for.
 */
import {
  At,
  type BatchHeader,
  readBatchHeader,
  stampBatch,
  stampCrc,
  stampLogAppendTime,
  stripProducer,
} from "../batch.ts";
import { MAX_BATCH_OFFSETS } from "../filter_batch.ts";
import { encodeBatch, recordsIn, type StoredRecord } from "../records.ts";
import { concat, setInt32 } from "../writer.ts";
import { type Aborted, judgedBatches, MAX_EXPANDED_BYTES, unreadable } from "./fetched.ts";
import type { Position } from "./partitions.ts";

/** All the committed records that a log has from `offset` up to `nextOffset`. */
export interface Stretch {
  readonly offset: number;
  readonly nextOffset: number;
  /** Whole batches in order, perhaps with gaps before, between and after them. */
  readonly bytes: Uint8Array;
}

export interface FetchedStretch extends Stretch {
  readonly recordCount: number;
  /** The source's leader epoch at the stretch's end, or -1 if the stretch is empty. */
  readonly leaderEpoch: number;
  /** Whether the source has removed records here, as compaction does. Markers and aborted records do not count. */
  readonly hasHoles: boolean;
}

/** Changes `bytes` in place, and may return a view of them. Throws a `KafkaError` for a damaged batch. */
export function committedStretch(bytes: Uint8Array, from: Position, aborted: readonly Aborted[]): FetchedStretch {
  const kept: Uint8Array[] = [];
  let nextOffset = from.offset;
  let leaderEpoch = -1;
  let hasHoles = false;
  for (const { batch, header, isVisible } of judgedBatches(bytes, from, aborted)) {
    if (header.nextOffset <= nextOffset) continue;
    hasHoles ||= header.baseOffset > nextOffset || header.recordCount < header.nextOffset - header.baseOffset;
    if (isVisible && header.recordCount > 0) {
      if (header.baseOffset >= nextOffset) kept.push(batch);
      else for (const part of batchesFrom(batch, header, nextOffset)) kept.push(part);
    }
    ({ nextOffset, leaderEpoch } = header);
  }
  let recordCount = 0;
  let limit = nextOffset;
  for (const batch of kept.toReversed()) {
    const header = readBatchHeader(batch);
    makePlain(batch, header, limit);
    recordCount += header.recordCount;
    limit = header.baseOffset;
  }
  return { offset: from.offset, nextOffset, bytes: joined(kept, bytes), recordCount, leaderEpoch, hasHoles };
}

/** The batch also takes in the gap that follows it, as after compaction, because an empty batch would end a reader's fetch. */
function makePlain(batch: Uint8Array, header: BatchHeader, nextOffset: number): void {
  const widens = nextOffset > header.nextOffset && nextOffset - header.baseOffset <= MAX_BATCH_OFFSETS;
  if (widens) setInt32(batch, At.lastOffsetDelta, nextOffset - header.baseOffset - 1);
  if (header.producerId !== -1 || header.transactional) stripProducer(batch);
  else if (widens) stampCrc(batch);
}

/** The batch's records from an offset on, with one new batch for each run of consecutive offsets. */
export function batchesFrom(batch: Uint8Array, header: BatchHeader, offset: number): Uint8Array[] {
  const runs: StoredRecord[][] = [];
  try {
    for (const record of recordsIn(batch, MAX_EXPANDED_BYTES)) {
      if (record.offset < offset) continue;
      if (runs.at(-1)?.at(-1)?.offset === record.offset - 1) runs.at(-1)!.push(record);
      else runs.push([record]);
    }
  } catch (cause) {
    throw unreadable(header, "the source", cause);
  }
  return runs.map((run) => {
    const part = encodeBatch(run, { codec: header.codec });
    stampBatch(part, run[0].offset, header.leaderEpoch);
    if (header.logAppendTime) stampLogAppendTime(part, header.maxTimestamp);
    return part;
  });
}

/** Closes the batches up where they lie, if all are still in the buffer that they came in. */
function joined(batches: readonly Uint8Array[], fetched: Uint8Array): Uint8Array {
  if (batches.some(({ buffer }) => buffer !== fetched.buffer)) return concat(batches);
  let length = 0;
  for (const batch of batches) {
    if (batch.byteOffset !== fetched.byteOffset + length) fetched.set(batch, length);
    length += batch.length;
  }
  return fetched.subarray(0, length);
}
