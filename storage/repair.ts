/** Finds damage in synced segments, and rewrites them with the lost batches from elsewhere, or without. */
import { batchesIn, readBatchHeader, stampBatch } from "../protocol/batch.ts";
import { emptyBatch } from "../protocol/filter_batch.ts";
import { encodeMarker, readMarker } from "../protocol/marker.ts";
import { type OffsetRange, walkSegment } from "./batch_walk.ts";
import { dirtyFrom } from "./compaction/marks.ts";
import { randomId } from "./data_directory.ts";
import type { Log } from "./log.ts";
import type { Pace } from "./pace.ts";
import type { Segment } from "./segment.ts";
import { IndexDraft, SegmentDraft } from "./segment_draft.ts";
import { setAside } from "./set_aside.ts";
import { Transactions } from "./transactions.ts";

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
  await using patch = new Patch(log, segment, pace);
  const mended: Mended = { restored: [], lost: [] };
  for await (const piece of walkSegment(log, segment)) {
    if (piece.kind === "batch") {
      await patch.keep(piece.batch);
      continue;
    }
    const offset = await patch.borrow(piece, donor);
    if (offset > piece.offset) mended.restored.push({ offset: piece.offset, endOffset: offset });
    if (offset < piece.endOffset) mended.lost.push({ offset, endOffset: piece.endOffset });
    if (offset < piece.endOffset || offset === piece.offset) {
      await setAside(log.storage, segment, piece.position, piece.endPosition, "damaged");
    }
  }
  await patch.apply();
  return mended;
}

/**
 * Damage may have taken tombstones that the donor has since removed, so the records that they deleted must go too. This
 * takes the donor's version of every segment up to the damaged one, oldest first. The donor must give all, or throw.
 */
export async function copyAgain(
  log: Log,
  damaged: Segment,
  donor: Donor,
  purgedBelow: number,
  pace: Pace,
): Promise<Mended> {
  const segments = log.segments.slice(0, log.segments.indexOf(damaged) + 2);
  const whole = { offset: log.startOffset, endOffset: segments.at(-1)!.baseOffset };
  await log.updateMarks((marks) => ({
    purgedBelow: Math.max(marks.purgedBelow, Math.min(purgedBelow, whole.endOffset)),
    purgeId: randomId(log.storage.host),
  }));
  for (const [i, segment] of segments.slice(0, -1).entries()) {
    await using patch = new Patch(log, segment, pace);
    await patch.borrow({ offset: segment.baseOffset, endOffset: segments[i + 1].baseOffset }, donor);
    await patch.apply();
  }
  return { restored: [whole], lost: [] };
}

/** For a log whose transactions were replayed across damage, once that is mended. */
export async function relearnTransactions(log: Log, pace: Pace): Promise<void> {
  const { history } = log;
  const transactions = new Transactions();
  // Appends go on meanwhile.
  for (let offset = log.startOffset, endOffset; offset < (endOffset = log.endOffset); offset = endOffset) {
    for await (const batch of log.batches(offset, endOffset)) {
      transactions.apply(readBatchHeader(batch), readMarker(batch));
      transactions.stableOffset(log.highWatermark);
      await pace(batch.length);
    }
  }
  history.transactions = transactions;
}

/** A segment's replacement, made of its own batches and borrowed ones. */
class Patch implements AsyncDisposable {
  readonly #draft: SegmentDraft;
  readonly #writtenMs: (offset: number) => Promise<number>;
  #firstBorrowed?: number;

  constructor(private readonly log: Log, private readonly segment: Segment, private readonly pace: Pace) {
    this.#draft = new SegmentDraft(log.storage.host.disk, log.directory, segment.baseOffset);
    this.#writtenMs = agesIn(log);
  }

  async keep(batch: Uint8Array): Promise<void> {
    const { baseOffset } = readBatchHeader(batch);
    // The age of what is missing from the end went with it.
    const isKnown = baseOffset < this.segment.end.offset;
    this.#draft.append(batch, isKnown ? await this.#writtenMs(baseOffset) : this.log.storage.runningMs());
    await this.pace(batch.length);
  }

  /** Returns the offset up to which the donor had the range. */
  async borrow({ offset, endOffset }: OffsetRange, donor: Donor): Promise<number> {
    for (let gift; offset < endOffset && (gift = await donor({ offset, endOffset })); offset = gift.nextOffset) {
      this.#firstBorrowed ??= offset;
      for (const batch of batchesIn(gift.bytes)) await this.keep(batch);
    }
    // Without its marker, an aborted transaction would run on into its producer's next.
    for (const abort of this.log.transactions.abortMarkersIn(offset, endOffset)) {
      const marker = encodeMarker(abort, this.log.storage.host.clock.wallMs());
      stampBatch(marker, abort.markerOffset, this.log.epochs.at(abort.markerOffset));
      await this.keep(marker);
    }
    // Readers and replicas need a batch to get past the gap, and a segment needs one to meet the next.
    if (this.#draft.end.offset < endOffset) {
      await this.keep(emptyBatch(endOffset - 1, this.log.epochs.at(endOffset - 1)));
    }
    return offset;
  }

  async apply(): Promise<void> {
    await this.log.updateMarks((marks) => ({
      sparseBelow: Math.max(marks.sparseBelow, this.#draft.lastGapEnd),
      // A donor that has compacted less brings back records that later ones replace.
      ...this.#firstBorrowed !== undefined && dirtyFrom(marks, this.#firstBorrowed),
    }));
    await this.log.replace([this.segment], this.#draft);
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.#draft[Symbol.asyncDispose]();
  }
}

/** Tells by when each of a rising series of offsets had been written, with one search for each index entry. */
export function agesIn(log: Log): (offset: number) => Promise<number> {
  let age = { offset: -1, writtenMs: 0 };
  return async (offset) => (offset < age.offset ? age : age = await log.writtenBy(offset)).writtenMs;
}
