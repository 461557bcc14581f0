/** The ways to read a run of segments. None changes anything, and each stops below a limit such as the high watermark. */
import type { FileSlice } from "../host/mod.ts";
import { hasValidCrc, readBatchHeader } from "../protocol/batch.ts";
import { ErrorCode, KafkaError } from "../protocol/errors.ts";
import { walkRecords } from "../protocol/records.ts";
import type { Segment } from "./segment.ts";

export interface ReadLimits {
  /** A batch boundary. */
  readonly endOffset: number;
  readonly maxBytes: number;
  /** Whether the first batch is returned even if it is over `maxBytes`, so that it cannot stall its reader. */
  readonly atLeastOne: boolean;
}

export interface Batches {
  readonly slice: FileSlice;
  readonly nextOffset: number;
}

export interface TimedOffset {
  readonly offset: number;
  readonly timestamp: number;
}

/** Whole batches from one segment, starting with the one that holds `offset`, or the next if that is gone. */
export function readBatches(
  segments: readonly Segment[],
  offset: number,
  limits: ReadLimits,
): Promise<Batches | undefined> {
  const segment = segmentFrom(segments, offset);
  if (!segment || offset >= limits.endOffset) return Promise.resolve(undefined);
  return readSegment(segment, offset, limits).catch((error) => {
    if (isSuperseded(segments, segment)) return readBatches(segments, offset, limits);
    throw error;
  });
}

async function readSegment(
  segment: Segment,
  offset: number,
  { endOffset, maxBytes, atLeastOne }: ReadLimits,
): Promise<Batches | undefined> {
  const start = await segment.seek((boundary) => boundary.offset <= offset);
  const first = await segment.headerAt(start.position);
  if (!first || first.nextOffset <= offset) throw new DamageError(segment, `byte ${start.position}`);
  if (first.nextOffset > endOffset || (first.size > maxBytes && !atLeastOne)) return undefined;
  const endPosition = start.position + Math.max(maxBytes, first.size);
  const end = await segment.seek((boundary) => boundary.offset <= endOffset && boundary.position <= endPosition);
  if (end.position <= start.position) throw new DamageError(segment, `byte ${start.position}`);
  return { slice: segment.file.slice(start.position, end.position - start.position), nextOffset: end.offset };
}

/** Each batch from the one that holds `offset`, with its CRC checked. */
export async function* scanBatches(
  segments: readonly Segment[],
  offset: number,
  endOffset: number,
): AsyncGenerator<Uint8Array> {
  for (let segment; offset < endOffset && (segment = segmentFrom(segments, offset));) {
    try {
      const cursor = segment.scan((await segment.seek((boundary) => boundary.offset <= offset)).position);
      const segmentEnd = Math.min(segment.end.offset, endOffset);
      do {
        const header = await cursor.header();
        if (!header || header.nextOffset <= offset) throw new DamageError(segment, `byte ${cursor.position}`);
        if (header.nextOffset > endOffset) return;
        const batch = await cursor.batch(header);
        if (!hasValidCrc(batch)) throw new DamageError(segment, `byte ${cursor.position}`);
        cursor.skip(header);
        offset = header.nextOffset;
        yield batch;
      } while (offset < segmentEnd);
    } catch (error) {
      if (!isSuperseded(segments, segment)) throw error;
    }
  }
}

/** Retention and compaction take segments from under their readers. */
function isSuperseded(segments: readonly Segment[], segment: Segment): boolean {
  return segment.isClosed && !segments.includes(segment);
}

/** The first record whose timestamp is `timestamp` or later. */
export async function findByTime(
  segments: readonly Segment[],
  timestamp: number,
  startOffset: number,
  endOffset: number,
): Promise<TimedOffset | undefined> {
  for (const segment of segments.filter(({ end }) => end.maxTimestamp >= timestamp && end.offset > startOffset)) {
    const { offset } = await segment.seek(({ maxTimestamp }) => maxTimestamp < timestamp);
    for await (
      const batch of scanBatches(segments, Math.max(offset, startOffset), Math.min(segment.end.offset, endOffset))
    ) {
      for (const record of walkRecords(batch)) {
        if (record.timestamp >= timestamp && record.offset >= startOffset) return record;
      }
    }
  }
  return undefined;
}

/** The first record that has the greatest timestamp. */
export async function findMaxTimestamp(
  segments: readonly Segment[],
  startOffset: number,
  endOffset: number,
): Promise<TimedOffset | undefined> {
  let greatest = -1;
  for (const segment of segments.filter(({ end }) => end.offset > startOffset)) {
    if (segment.baseOffset >= startOffset) {
      greatest = Math.max(greatest, (await segment.seek(({ offset }) => offset <= endOffset)).maxTimestamp);
      continue;
    }
    // The index of a segment that is partly deleted still counts the deleted records.
    for await (const batch of scanBatches(segments, startOffset, Math.min(segment.end.offset, endOffset))) {
      const header = readBatchHeader(batch);
      const records = header.baseOffset < startOffset
        ? walkRecords(batch)
        : [{ offset: startOffset, timestamp: header.maxTimestamp }];
      for (const { offset, timestamp } of records) if (offset >= startOffset) greatest = Math.max(greatest, timestamp);
    }
  }
  return greatest < 0 ? undefined : await findByTime(segments, greatest, startOffset, endOffset);
}

/** The first segment with a record at or after `offset`. Readers mostly follow the tail, so the search starts there. */
export function segmentFrom(segments: readonly Segment[], offset: number): Segment | undefined {
  for (
    let i = Math.max(0, segments.findLastIndex(({ baseOffset }) => baseOffset <= offset));
    i < segments.length;
    i++
  ) {
    if (segments[i].size > 0 && segments[i].end.offset > offset) return segments[i];
  }
  return undefined;
}

/** What a reader is told of a batch that cannot be as it was written. */
export class DamageError extends KafkaError {
  constructor(segment: Segment, where: string) {
    super(ErrorCode.CorruptMessage, `The batch at ${where} of ${segment.path} is damaged, and is being repaired`);
    segment.isSuspect = true;
  }
}
