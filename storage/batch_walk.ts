/** The one place that decides whether stored batches are as they were written. */
import { type BatchHeader, hasValidCrc } from "../protocol/batch.ts";
import { USUAL_BATCH_BYTES } from "./batch_cursor.ts";
import { follows, type Marks } from "./compaction/marks.ts";
import type { StorageContext } from "./context.ts";
import type { LeaderEpochs } from "./leader_epochs.ts";
import { findNextBatch } from "./resync.ts";
import type { Segment } from "./segment.ts";

/**
 * Roughly what the iterators above a walk, and their callers, drop for each batch. V8 frees nothing young while it marks
 * the old heap, and in those 50 ms a walk over small batches would pile up 40 MB.
 */
const GARBAGE_BYTES_PER_YIELD = 8 * 1024;

/** What a walk needs of a log. */
export interface Contents {
  readonly storage: Pick<StorageContext, "host">;
  readonly segments: readonly Segment[];
  readonly marks: Marks;
  readonly epochs: LeaderEpochs;
}

/** Offsets from `offset` up to, but not including, `endOffset`. */
export interface OffsetRange {
  readonly offset: number;
  readonly endOffset: number;
}

export interface GoodBatch {
  readonly kind: "batch";
  readonly segment: Segment;
  readonly position: number;
  readonly header: BatchHeader;
  readonly batch: Uint8Array;
}

export type Piece =
  | GoodBatch
  | { readonly kind: "damage"; readonly position: number; readonly endPosition: number } & OffsetRange;

/**
 * Each good batch of a segment and each stretch of damage, from the last index entry at or before `fromOffset` up to where
 * the next segment starts. The CRC covers neither a batch's offset nor its epoch. So those must follow on from the batch
 * before or, after a gap that compaction has left, be confirmed by the index.
 *
 * A yield costs several times what checking a small batch does. So `take` is offered each good batch first, and only those
 * that it declines are yielded. With `onlyChecks`, a large batch is never held, and comes as its header alone.
 */
export async function* walkSegment(
  contents: Contents,
  segment: Segment,
  fromOffset = 0,
  scratch?: Uint8Array,
  take?: (batch: GoodBatch) => boolean,
  onlyChecks = false,
): AsyncGenerator<Piece> {
  const { size, end } = segment;
  const endOffset = contents.segments[contents.segments.indexOf(segment) + 1]?.baseOffset ?? end.offset;
  let { offset, position } = await segment.indexedBefore(fromOffset);
  const cursor = segment.scan(position, size, scratch);
  const indexedOffsetAt = offset < contents.marks.sparseBelow ? segment.indexReader(position) : undefined;

  while ((position = cursor.position) < size) {
    const header = cursor.heldHeader() ?? await cursor.header();
    const fits = header && follows(header, offset, contents.marks) && header.nextOffset <= endOffset &&
      header.leaderEpoch === contents.epochs.at(header.baseOffset);
    const indexed = fits && indexedOffsetAt ? await indexedOffsetAt(position + header.size) : "unknown";
    const isConfirmed = indexed === "unknown" ||
      (indexed === "none" ? header!.baseOffset === offset : indexed === header!.nextOffset);
    const isPiecemeal = fits && onlyChecks && header.size > USUAL_BATCH_BYTES;
    const batch = fits && isConfirmed &&
      (isPiecemeal ? await cursor.checkedOutline(header) : cursor.heldBatch(header) ?? await cursor.batch(header));
    if (batch && (isPiecemeal || hasValidCrc(batch))) {
      cursor.skip(header);
      offset = header.nextOffset;
      const good: GoodBatch = { kind: "batch", segment, position, header, batch };
      if (take?.(good)) continue;
      contents.storage.host.countGarbage(GARBAGE_BYTES_PER_YIELD);
      yield good;
      continue;
    }
    const next = await findNextBatch(segment, position, size, { from: offset, to: endOffset }) ??
      { position: size, offset: endOffset };
    yield { kind: "damage", offset, endOffset: next.offset, position, endPosition: next.position };
    cursor.position = next.position;
    offset = next.offset;
  }
  if (offset < endOffset) yield { kind: "damage", offset, endOffset, position: size, endPosition: size };
}
