/** The ways to read a run of segments. None changes anything, and each stops below a limit such as the high watermark. */
import type { FileSlice } from "../host/mod.ts";
import { hasValidCrc } from "../protocol/batch.ts";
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
export async function readBatches(
  segments: readonly Segment[],
  offset: number,
  { endOffset, maxBytes, atLeastOne }: ReadLimits,
): Promise<Batches | undefined> {
  const segment = segmentFrom(segments, offset);
  if (!segment || offset >= endOffset) return undefined;
  const start = await segment.seek((boundary) => boundary.offset <= offset);
  const first = await segment.headerAt(start.position);
  if (!first || first.nextOffset <= offset) throw damageAt(segment, start.position);
  if (first.nextOffset > endOffset || (first.size > maxBytes && !atLeastOne)) return undefined;
  const endPosition = start.position + Math.max(maxBytes, first.size);
  const end = await segment.seek((boundary) => boundary.offset <= endOffset && boundary.position <= endPosition);
  if (end.position <= start.position) throw damageAt(segment, start.position);
  return { slice: segment.file.slice(start.position, end.position - start.position), nextOffset: end.offset };
}

/** Each batch from the one that holds `offset`, with its CRC checked. */
export async function* scanBatches(
  segments: readonly Segment[],
  offset: number,
  endOffset: number,
): AsyncGenerator<Uint8Array> {
  for (let segment; offset < endOffset && (segment = segmentFrom(segments, offset));) {
    const cursor = segment.scan((await segment.seek((boundary) => boundary.offset <= offset)).position);
    const segmentEnd = Math.min(segment.end.offset, endOffset);
    do {
      const header = await cursor.header();
      if (!header) throw damageAt(segment, cursor.position);
      if (header.nextOffset > endOffset) return;
      const batch = await cursor.batch(header);
      if (!hasValidCrc(batch)) throw damageAt(segment, cursor.position);
      yield batch;
      cursor.skip(header);
      offset = header.nextOffset;
    } while (offset < segmentEnd);
  }
}

/** The first record whose timestamp is `timestamp` or later. */
export async function findByTime(
  segments: readonly Segment[],
  timestamp: number,
  endOffset: number,
): Promise<TimedOffset | undefined> {
  const segment = segments.find(({ end }) => end.maxTimestamp >= timestamp);
  if (!segment) return undefined;
  const start = await segment.seek(({ maxTimestamp }) => maxTimestamp < timestamp);
  for await (const batch of scanBatches(segments, start.offset, endOffset)) {
    for (const record of walkRecords(batch)) if (record.timestamp >= timestamp) return record;
  }
  return undefined;
}

/** The first record that has the greatest timestamp. */
export async function findMaxTimestamp(
  segments: readonly Segment[],
  endOffset: number,
): Promise<TimedOffset | undefined> {
  let greatest = -1;
  for (const segment of [...segments]) {
    greatest = Math.max(greatest, (await segment.seek(({ offset }) => offset <= endOffset)).maxTimestamp);
  }
  return greatest < 0 ? undefined : await findByTime(segments, greatest, endOffset);
}

/** The first segment with a record at or after `offset`. Readers mostly follow the tail, so the search starts there. */
function segmentFrom(segments: readonly Segment[], offset: number): Segment | undefined {
  for (
    let i = Math.max(0, segments.findLastIndex(({ baseOffset }) => baseOffset <= offset));
    i < segments.length;
    i++
  ) {
    if (segments[i].size > 0 && segments[i].end.offset > offset) return segments[i];
  }
  return undefined;
}

function damageAt(segment: Segment, position: number): KafkaError {
  return new KafkaError(ErrorCode.CorruptMessage, `The batch at byte ${position} of ${segment.path} is damaged`);
}
