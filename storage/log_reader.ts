/** The ways to read a run of segments. None changes anything, and each stops below a limit such as the high watermark. */
import type { FileSlice } from "../host/mod.ts";
import { readBatchHeader } from "../protocol/batch.ts";
import { ErrorCode, KafkaError } from "../protocol/errors.ts";
import { isFiller } from "../protocol/filter_batch.ts";
import { walkRecords } from "../protocol/records.ts";
import { NO_BYTES } from "../protocol/schema.ts";
import { type Contents, type GoodBatch, walkSegment } from "./batch_walk.ts";
import type { Segment } from "./segment.ts";

const LARGE_BATCH_BYTES = 128 * 1024;

export interface ReadLimits {
  /** A batch boundary. */
  readonly endOffset: number;
  readonly maxBytes: number;
  /** Whether the first batch is returned even if it is over `maxBytes`, so that it cannot stall its reader. */
  readonly atLeastOne: boolean;
  /** A checked read ends with the first batch of records that reaches this offset. */
  readonly enoughOffset?: number;
}

export interface Batches {
  readonly slice: FileSlice;
  readonly nextOffset: number;
  /** Known if the batches were checked. */
  readonly recordCount?: number;
}

export interface IntactBatches {
  readonly segment: Segment;
  readonly position: number;
  readonly length: number;
  readonly nextOffset: number;
  readonly recordCount: number;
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
  if (!first || first.nextOffset <= offset) throw reportDamage(segment, `byte ${start.position}`);
  if (first.nextOffset > endOffset || (first.size > maxBytes && !atLeastOne)) return undefined;
  const endPosition = start.position + Math.max(maxBytes, first.size);
  const end = await segment.seek((boundary) => boundary.offset <= endOffset && boundary.position <= endPosition);
  if (end.position <= start.position || end.offset < first.nextOffset) {
    throw reportDamage(segment, `byte ${start.position}`);
  }
  return { slice: segment.file.slice(start.position, end.position - start.position), nextOffset: end.offset };
}

/** Each batch from the one that holds `offset`, checked. The caller may keep them, unless it gives `scratch`. */
export async function* scanBatches(
  contents: Contents,
  offset: number,
  endOffset: number,
  scratch?: Uint8Array,
): AsyncGenerator<Uint8Array> {
  for await (const { batch } of scan(contents, offset, endOffset, undefined, scratch)) yield batch;
}

/** As `scanBatches`, for those who look only at headers and markers: a large batch comes as its header alone. */
export async function* scanOutlines(contents: Contents, offset: number, endOffset: number): AsyncGenerator<Uint8Array> {
  for await (const { batch } of scan(contents, offset, endOffset, undefined, undefined, undefined, true)) yield batch;
}

/** A copy of checked batches: as many as fit `maxBytes`, or else one. It is made in `into`, if that is large enough. */
export async function copyBatches(
  contents: Contents,
  offset: number,
  endOffset: number,
  maxBytes: number,
  scratch?: Uint8Array,
  into = NO_BYTES,
): Promise<{ bytes: Uint8Array; nextOffset: number }> {
  let bytes = into;
  let length = 0;
  await visitBatches(contents, offset, endOffset, () => length > 0, scratch, ({ batch, header }) => {
    if (length > 0 && length + batch.length > maxBytes) return false;
    const size = Math.max(maxBytes, batch.length);
    // A batch that fills the copy and did not fit the scratch buffer has memory of its own already.
    if (bytes.length < size && size === batch.length && size > (scratch?.length ?? Infinity)) bytes = batch;
    else {
      if (bytes.length < size) bytes = new Uint8Array(size);
      bytes.set(batch, length);
    }
    length += batch.length;
    offset = header.nextOffset;
    return true;
  });
  return { bytes: bytes.subarray(0, length), nextOffset: offset };
}

/**
 * What `readBatches` would return, but only as far as the batches prove intact. It starts after those that compaction has
 * emptied, since a fetch of nothing else stops some older clients for good. For their sake it also ends before a gap.
 */
export async function findIntactBatches(
  contents: Contents,
  offset: number,
  limits: ReadLimits,
  scratch: Uint8Array,
  onIntact: (batch: GoodBatch) => void,
): Promise<IntactBatches | undefined> {
  let first: GoodBatch | undefined;
  let last: GoodBatch | undefined;
  let recordCount = 0;
  const lengthTo = ({ position, header }: GoodBatch) => position + header.size - first!.position;
  await visitBatches(contents, offset, limits.endOffset, () => last !== undefined, scratch, (next) => {
    onIntact(next);
    if (!first || first.header.recordCount === 0) first = next;
    else if (next.segment !== first.segment || lengthTo(next) > limits.maxBytes || isFiller(next.header)) return false;
    last = next;
    recordCount += next.header.recordCount;
    if (recordCount > 0 && next.header.nextOffset >= (limits.enoughOffset ?? Infinity)) return false;
    // The next is likely to be as large, and would then be checked in vain.
    return next.header.size < LARGE_BATCH_BYTES || lengthTo(next) + next.header.size <= limits.maxBytes;
  }, { onlyChecks: true });
  if (!first || !last || (lengthTo(last) > limits.maxBytes && !limits.atLeastOne)) return undefined;
  const { segment, position } = first;
  return { segment, position, length: lengthTo(last), nextOffset: last.header.nextOffset, recordCount };
}

/** Hands `visit` each batch until it returns false. */
async function visitBatches(
  contents: Contents,
  offset: number,
  endOffset: number,
  hasEnough: () => boolean,
  scratch: Uint8Array | undefined,
  visit: (batch: GoodBatch) => boolean,
  { onlyChecks } = { onlyChecks: false },
): Promise<void> {
  let goesOn = true;
  const take = (batch: GoodBatch) => goesOn = visit(batch);
  for await (const batch of scan(contents, offset, endOffset, hasEnough, scratch, take, onlyChecks)) {
    if (!goesOn || !visit(batch)) return;
  }
}

/** Damage is thrown, unless the caller `hasEnough` to be going on with. The batches that `take` accepts are not yielded. */
async function* scan(
  contents: Contents,
  offset: number,
  endOffset: number,
  hasEnough = () => false,
  scratch?: Uint8Array,
  take?: (batch: GoodBatch) => boolean,
  onlyChecks = false,
): AsyncGenerator<GoodBatch> {
  const takeInner = (piece: GoodBatch) => {
    const { nextOffset } = piece.header;
    if (nextOffset <= offset) return true;
    if (nextOffset >= endOffset || !take?.(piece)) return false;
    offset = nextOffset;
    return true;
  };
  while (offset < endOffset) {
    const beforeGap = segmentBeforeGap(contents.segments, offset);
    if (beforeGap && hasEnough()) return;
    if (beforeGap) throw reportDamage(beforeGap, `offset ${offset}`);
    const segment = segmentFrom(contents.segments, offset);
    if (!segment) return;
    try {
      for await (const piece of walkSegment(contents, segment, offset, scratch, takeInner, onlyChecks)) {
        if (piece.kind === "damage") {
          if (piece.offset >= endOffset) return;
          if (piece.endOffset > offset) throw reportDamage(segment, `offset ${piece.offset}`);
        } else {
          if (piece.header.nextOffset > endOffset) return;
          offset = piece.header.nextOffset;
          yield piece;
          if (offset === endOffset) return;
        }
      }
    } catch (error) {
      if (isSuperseded(contents.segments, segment)) continue;
      if (error instanceof DamageError && hasEnough()) return;
      throw error;
    }
  }
}

/** Retention and compaction take segments from under their readers. */
export function isSuperseded(segments: readonly Segment[], segment: Segment): boolean {
  return segment.isClosed && !segments.includes(segment);
}

/** The first record whose timestamp is `timestamp` or later. */
export async function findByTime(
  contents: Contents,
  timestamp: number,
  startOffset: number,
  endOffset: number,
): Promise<TimedOffset | undefined> {
  for (
    const segment of contents.segments.filter(({ end }) => end.maxTimestamp >= timestamp && end.offset > startOffset)
  ) {
    const { offset } = await segment.seek(({ maxTimestamp }) => maxTimestamp < timestamp);
    for await (
      const batch of scanBatches(contents, Math.max(offset, startOffset), Math.min(segment.end.offset, endOffset))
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
  contents: Contents,
  startOffset: number,
  endOffset: number,
): Promise<TimedOffset | undefined> {
  let greatest = -1;
  for (const segment of contents.segments.filter(({ end }) => end.offset > startOffset)) {
    if (segment.baseOffset >= startOffset) {
      greatest = Math.max(greatest, (await segment.seek(({ offset }) => offset <= endOffset)).maxTimestamp);
      continue;
    }
    // The index of a segment that is partly deleted still counts the deleted records.
    for await (const batch of scanBatches(contents, startOffset, Math.min(segment.end.offset, endOffset))) {
      const header = readBatchHeader(batch);
      const records = header.baseOffset < startOffset
        ? walkRecords(batch)
        : [{ offset: startOffset, timestamp: header.maxTimestamp }];
      for (const { offset, timestamp } of records) if (offset >= startOffset) greatest = Math.max(greatest, timestamp);
    }
  }
  return greatest < 0 ? undefined : await findByTime(contents, greatest, startOffset, endOffset);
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

/** Segments always meet, so an offset that lies between two belongs to a file that is missing. */
function segmentBeforeGap(segments: readonly Segment[], offset: number): Segment | undefined {
  const i = segments.findLastIndex(({ baseOffset }) => baseOffset <= offset);
  return i >= 0 && i < segments.length - 1 && segments[i].end.offset <= offset ? segments[i] : undefined;
}

/** What a reader is told of a batch that cannot be as it was written. Its code is one that clients retry. */
export class DamageError extends KafkaError {}

/** Marks the segment for repair, and returns the error for its reader. */
function reportDamage(segment: Segment, where: string): DamageError {
  segment.markSuspect();
  const message = `The batch at ${where} of ${segment.path} is damaged, and is being repaired`;
  return new DamageError(ErrorCode.KafkaStorageError, message);
}
