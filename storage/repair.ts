/** Finds damage in synced segments, and rewrites them with the lost batches from elsewhere, or without. */
import { batchesIn, readBatchHeader } from "../protocol/batch.ts";
import { emptyBatch } from "../protocol/filter_batch.ts";
import { type OffsetRange, walkSegment } from "./batch_walk.ts";
import { dirtyFrom } from "./compaction/marks.ts";
import type { Log } from "./log.ts";
import type { Pace } from "./pace.ts";
import type { Segment } from "./segment.ts";
import { IndexDraft, SegmentDraft } from "./segment_draft.ts";
import { setAside } from "./set_aside.ts";

/** Batches that lie within the range, and the offset up to which they are all that there is. Undefined if they are gone. */
export type Donor = (range: OffsetRange) => Promise<{ bytes: Uint8Array; nextOffset: number } | undefined>;

export interface Mended {
  readonly restored: OffsetRange[];
  readonly lost: OffsetRange[];
}

export async function examine(log: Log, segment: Segment, pace: Pace): Promise<"intact" | "badIndex" | "damaged"> {
  for await (const piece of walkSegment(log, segment)) {
    if (piece.kind === "damage") return "damaged";
    await pace(piece.batch.length);
  }
  return await segment.hasIntactIndex() ? "intact" : "badIndex";
}

/** The segment must be sealed, and its batches intact. */
export async function rebuildIndex(log: Log, segment: Segment, pace: Pace): Promise<void> {
  const index = new IndexDraft(segment.baseOffset);
  const writtenMs = agesIn(log);
  for await (const batch of log.batches(segment.baseOffset, segment.end.offset)) {
    const header = readBatchHeader(batch);
    index.add(header, await writtenMs(header.baseOffset));
    await pace(batch.length);
  }
  await log.replaceIndex(segment, index.finish());
}

/** The segment must be sealed. No offset changes, and what cannot be restored is kept in a file beside it. */
export async function mend(log: Log, segment: Segment, donor: Donor, pace: Pace): Promise<Mended> {
  await using draft = new SegmentDraft(log.storage.host.disk, log.directory, segment.baseOffset);
  const writtenMs = agesIn(log);
  const append = async (batch: Uint8Array) => {
    const { baseOffset } = readBatchHeader(batch);
    // The age of what is missing from the end went with it.
    draft.append(batch, baseOffset < segment.end.offset ? await writtenMs(baseOffset) : log.storage.runningMs());
    await pace(batch.length);
  };
  const mended: Mended = { restored: [], lost: [] };

  for await (const piece of walkSegment(log, segment)) {
    if (piece.kind === "batch") {
      await append(piece.batch);
      continue;
    }
    let { offset } = piece;
    for (let gift; offset < piece.endOffset && (gift = await donor({ offset, endOffset: piece.endOffset }));) {
      for (const batch of batchesIn(gift.bytes)) await append(batch);
      offset = gift.nextOffset;
    }
    if (offset > piece.offset) mended.restored.push({ offset: piece.offset, endOffset: offset });
    if (offset < piece.endOffset) mended.lost.push({ offset, endOffset: piece.endOffset });
    if (offset < piece.endOffset || offset === piece.offset) {
      await setAside(log.storage, segment, piece.position, piece.endPosition, "damaged");
    }
    // Readers and replicas need a batch to get past the gap, and a segment needs one to meet the next.
    if (draft.end.offset < piece.endOffset) {
      await append(emptyBatch(piece.endOffset - 1, log.epochs.at(piece.endOffset - 1)));
    }
  }

  await log.updateMarks((marks) => ({
    sparseBelow: Math.max(marks.sparseBelow, draft.lastGapEnd),
    // A donor that has compacted less brings back records that later ones replace.
    ...mended.restored.length > 0 && dirtyFrom(marks, mended.restored[0].offset),
  }));
  await log.replace([segment], draft);
  return mended;
}

/** Tells by when each of a rising series of offsets had been written, with one search for each index entry. */
export function agesIn(log: Log): (offset: number) => Promise<number> {
  let age = { offset: -1, writtenMs: 0 };
  return async (offset) => (offset < age.offset ? age : age = await log.writtenBy(offset)).writtenMs;
}
