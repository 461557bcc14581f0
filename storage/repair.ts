/** Finds damage in synced segments, and rewrites them with the lost batches from elsewhere, or without. */
import { batchesIn, hasValidCrc, readBatchHeader } from "../protocol/batch.ts";
import { emptyBatch } from "../protocol/filter_batch.ts";
import type { Pace } from "./compaction/cleaner.ts";
import { follows } from "./compaction/marks.ts";
import type { Log } from "./log.ts";
import { findNextBatch } from "./resync.ts";
import type { Segment } from "./segment.ts";
import { SegmentDraft } from "./segment_draft.ts";
import { setAside } from "./set_aside.ts";

/** Offsets from `offset` up to, but not including, `endOffset`. */
export interface OffsetRange {
  readonly offset: number;
  readonly endOffset: number;
}

/** Batches that lie within the range, and the offset up to which they are all that there is. Undefined if they are gone. */
export type Donor = (range: OffsetRange) => Promise<{ bytes: Uint8Array; nextOffset: number } | undefined>;

export interface Mended {
  readonly restored: OffsetRange[];
  readonly lost: OffsetRange[];
}

interface Damage extends OffsetRange {
  readonly position: number;
  readonly endPosition: number;
}

export async function isIntact(log: Log, segment: Segment, pace: Pace): Promise<boolean> {
  for await (const piece of survey(log, segment, pace)) if (!(piece instanceof Uint8Array)) return false;
  return await segment.hasIntactIndex();
}

/** The segment must be sealed. No offset changes, and what cannot be restored is kept in a file beside it. */
export async function mend(log: Log, segment: Segment, donor: Donor, pace: Pace): Promise<Mended> {
  await using draft = new SegmentDraft(log.storage.host.disk, log.directory, segment.baseOffset);
  const append = async (batch: Uint8Array) =>
    draft.append(batch, (await log.writtenBy(readBatchHeader(batch).baseOffset)).writtenMs);
  const mended: Mended = { restored: [], lost: [] };

  for await (const piece of survey(log, segment, pace)) {
    if (piece instanceof Uint8Array) {
      await append(piece);
      continue;
    }
    let { offset } = piece;
    for (let gift; offset < piece.endOffset && (gift = await donor({ offset, endOffset: piece.endOffset }));) {
      for (const batch of batchesIn(gift.bytes)) await append(batch);
      offset = gift.nextOffset;
    }
    if (offset > piece.offset) mended.restored.push({ offset: piece.offset, endOffset: offset });
    if (offset < piece.endOffset) {
      mended.lost.push({ offset, endOffset: piece.endOffset });
      await setAside(log.storage, segment, piece.position, piece.endPosition, "damaged");
    }
    // Readers and replicas need a batch to get past the gap, and a segment needs one to meet the next.
    if (draft.end.offset < piece.endOffset) {
      await log.updateMarks(({ sparseBelow }) => ({ sparseBelow: Math.max(sparseBelow, piece.endOffset) }));
      await append(emptyBatch(piece.endOffset - 1, log.epochs.at(piece.endOffset - 1)));
    }
  }
  await log.replace([segment], draft);
  return mended;
}

/** Each good batch of a segment and each stretch of damage, in order, up to where the next segment starts. */
async function* survey(log: Log, segment: Segment, pace: Pace): AsyncGenerator<Uint8Array | Damage> {
  const { size, end } = segment;
  const endOffset = log.segments[log.segments.indexOf(segment) + 1]?.baseOffset ?? end.offset;
  const cursor = segment.scan(0, size);
  let offset = segment.baseOffset;
  while (cursor.position < size) {
    const header = await cursor.header();
    // The CRC covers neither the offset nor the epoch.
    const fits = header && follows(header, offset, log.marks) && header.nextOffset <= endOffset &&
      header.leaderEpoch === log.epochs.at(header.baseOffset);
    const batch = fits && await cursor.batch(header);
    if (batch && hasValidCrc(batch)) {
      yield batch;
      cursor.skip(header);
      offset = header.nextOffset;
      await pace(batch.length);
      continue;
    }
    const next = await findNextBatch(segment, cursor.position, size, { from: offset, to: endOffset }) ??
      { position: size, offset: endOffset };
    yield { offset, endOffset: next.offset, position: cursor.position, endPosition: next.position };
    cursor.position = next.position;
    offset = next.offset;
  }
  if (offset < endOffset) yield { offset, endOffset, position: size, endPosition: size };
}
