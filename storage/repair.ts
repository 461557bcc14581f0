/** Finds damage in synced segments, and rewrites them with the lost batches from elsewhere, or without. */
import { batchesIn, type BatchHeader, readBatchHeader } from "../protocol/batch.ts";
import { emptyBatch, filterBatch, isFiller } from "../protocol/filter_batch.ts";
import { MARKER_BYTES, readMarker } from "../protocol/marker.ts";
import { abortedBy } from "./aborted.ts";
import { type OffsetRange, walkSegment } from "./batch_walk.ts";
import { dirtyFrom } from "./compaction/marks.ts";
import { randomId } from "./data_directory.ts";
import type { Log } from "./log.ts";
import { LostMarkers } from "./lost_markers.ts";
import type { Pace } from "./pace.ts";
import type { Segment } from "./segment.ts";
import { IndexDraft, SegmentDraft } from "./segment_draft.ts";
import { setAside } from "./set_aside.ts";
import { type Span, Transactions } from "./transactions.ts";

/** Batches that lie within the range, and the offset up to which they are all that there is. Undefined if they are gone. */
export type RepairSource = (range: OffsetRange) => Promise<{ bytes: Uint8Array; nextOffset: number } | undefined>;

export interface RepairResult {
  readonly restored: OffsetRange[];
  readonly lost: OffsetRange[];
  /** The transactions whose records are removed because their marker may be among what is lost. */
  readonly undecided: readonly Span[];
}

export async function checkSegment(log: Log, segment: Segment, pace: Pace): Promise<"intact" | "badIndex" | "damaged"> {
  for await (const piece of walkSegment(log, segment, 0, undefined, undefined, true)) {
    if (piece.kind === "damage") return "damaged";
    await pace(piece.header.size);
  }
  return await segment.hasIntactIndex() ? "intact" : "badIndex";
}

/** The segment must be sealed, and its batches intact. */
export async function rebuildIndex(log: Log, segment: Segment, pace: Pace): Promise<void> {
  const index = new IndexDraft(segment.baseOffset);
  const writtenMs = agesIn(log);
  for await (const batch of log.outlines(segment.baseOffset, segment.end.offset)) {
    const header = readBatchHeader(batch);
    index.add(header, await writtenMs(header.baseOffset));
    await pace(header.size);
  }
  await log.replaceIndex(segment, index.finish());
}

/**
 * The segment must be sealed. No offset changes, and what cannot be restored is kept in a file beside it. Nothing is
 * changed before `reportLoss` has resolved, since afterwards the log would show no sign of it.
 */
export async function repairSegment(
  log: Log,
  segment: Segment,
  source: RepairSource,
  pace: Pace,
  reportLoss: (loss: RepairResult) => Promise<void>,
): Promise<RepairResult> {
  let reported: RepairResult | undefined;
  // A second round is needed if the first finds that batches which it has already kept must go.
  for (let undecided: Span[] = [];;) {
    {
      await using patch = new Patch(log, segment, pace, undecided);
      const result = await patch.repair(source);
      if (result.lost.length > 0 && !reported) await reportLoss(reported = result);
      if (result.undecided.length === 0) {
        await patch.apply();
        return { ...result, undecided };
      }
      undecided = [...undecided, ...result.undecided].sort((a, b) => a.firstOffset - b.firstOffset);
    }
    await removeUndecided(log, segment, undecided, pace);
  }
}

/** Keeps a copy of their records, and removes those in the segments before the damaged one. */
async function removeUndecided(log: Log, damaged: Segment, spans: readonly Span[], pace: Pace): Promise<void> {
  const [{ firstOffset }] = spans;
  const endOffset = Math.max(...spans.map(({ markerOffset }) => markerOffset));
  for (
    const segment of log.segments.filter(({ baseOffset, end }) => baseOffset < endOffset && end.offset > firstOffset)
  ) {
    const [from, to] = [await segment.indexedBefore(firstOffset), await segment.entryAfter(endOffset)];
    await setAside(log.storage, segment, from.position, to.position, "undecided");
    if (segment === damaged) return;
    await using patch = new Patch(log, segment, pace, spans);
    for await (const batch of log.batches(segment.baseOffset, segment.end.offset)) await patch.keep(batch);
    await patch.apply();
  }
}

/**
 * Damage may have taken tombstones that the source has since removed, so the records that they deleted must go too. This
 * takes the source's version of every segment up to the damaged one, oldest first. The source must give all, or throw.
 */
export async function copyAgain(
  log: Log,
  damaged: Segment,
  source: RepairSource,
  purgedBelow: number,
  pace: Pace,
): Promise<RepairResult> {
  const segments = log.segments.slice(0, log.segments.indexOf(damaged) + 2);
  const whole = { offset: log.startOffset, endOffset: segments.at(-1)!.baseOffset };
  await log.updateMarks((marks) => ({
    purgedBelow: Math.max(marks.purgedBelow, Math.min(purgedBelow, whole.endOffset)),
    purgeId: randomId(log.storage.host),
  }));
  for (const [i, segment] of segments.slice(0, -1).entries()) {
    await using patch = new Patch(log, segment, pace);
    const range = { offset: segment.baseOffset, endOffset: segments[i + 1].baseOffset };
    await patch.copyFrom(range, source, (batch) => patch.keep(batch));
    await patch.reach(range.endOffset);
    await patch.apply();
  }
  return { restored: [whole], lost: [], undecided: [] };
}

/** For a log whose transactions were replayed across damage, once that is repaired. */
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
  history.replaceTransactions(transactions);
}

/** A segment's replacement, made of its own batches and ones copied from a replica. */
class Patch implements AsyncDisposable {
  readonly #draft: SegmentDraft;
  readonly #writtenMs: (offset: number) => Promise<number>;
  readonly #markers: LostMarkers;
  readonly #isUndecided: (header: BatchHeader) => boolean;
  readonly #lost: OffsetRange[] = [];
  #firstCopied?: number;

  /** The records of the `undecided` transactions are left out. */
  constructor(
    private readonly log: Log,
    private readonly segment: Segment,
    private readonly pace: Pace,
    undecided: readonly Span[] = [],
  ) {
    this.#draft = new SegmentDraft(log.storage.host.disk, log.directory, segment.baseOffset);
    this.#writtenMs = agesIn(log);
    this.#markers = new LostMarkers(log, segment, pace);
    this.#isUndecided = abortedBy(undecided);
  }

  /** Takes the segment's good batches, and the source's for the rest. */
  async repair(source: RepairSource): Promise<RepairResult> {
    const { log, segment } = this;
    const restored: OffsetRange[] = [];
    for await (const piece of walkSegment(log, segment)) {
      if (piece.kind === "batch") {
        await this.keep(piece.batch);
        continue;
      }
      const { position, endPosition, endOffset } = piece;
      const lostBefore = this.#lost.length;
      const offset = await this.copyFrom(piece, source, (batch) => {
        const header = readBatchHeader(batch);
        if (!standsInForLoss(header)) return this.keep(batch);
        return this.#lose({ offset: Math.max(piece.offset, this.#draft.end.offset), endOffset: header.nextOffset });
      });
      if (offset < endOffset) {
        await this.#lose({ offset, endOffset }, { mayHoldMarker: !await isOneDataBatch(segment, piece) });
      }
      await this.reach(endOffset);
      const restoredEnd = this.#lost[lostBefore]?.offset ?? endOffset;
      if (restoredEnd > piece.offset) restored.push({ offset: piece.offset, endOffset: restoredEnd });
      if (restoredEnd < endOffset || restoredEnd === piece.offset) {
        await setAside(log.storage, segment, position, endPosition, "damaged");
      }
    }
    return { restored, lost: this.#lost, undecided: this.#markers.unknown };
  }

  async keep(batch: Uint8Array): Promise<void> {
    const header = readBatchHeader(batch);
    if (this.#isUndecided(header)) batch = filterBatch(batch, () => false);
    // The age of what is missing from the end went with it.
    const isKnown = header.baseOffset < this.segment.end.offset;
    this.#draft.append(batch, isKnown ? await this.#writtenMs(header.baseOffset) : this.log.storage.runningMs());
    this.#markers.apply(batch);
    await this.pace(batch.length);
  }

  /** Returns the offset up to which the source had the range. */
  async copyFrom(
    { offset, endOffset }: OffsetRange,
    source: RepairSource,
    take: (batch: Uint8Array) => Promise<void>,
  ): Promise<number> {
    for (
      let batches;
      offset < endOffset && (batches = await source({ offset, endOffset }));
      offset = batches.nextOffset
    ) {
      this.#firstCopied ??= offset;
      for (const batch of batchesIn(batches.bytes)) await take(batch);
    }
    return offset;
  }

  /** Readers and replicas need a batch to get past a gap, and a segment needs one to meet the next. */
  async reach(endOffset: number): Promise<void> {
    if (this.#draft.end.offset >= endOffset) return;
    await this.keep(emptyBatch(endOffset - 1, this.log.epochs.at(endOffset - 1)));
  }

  async apply(): Promise<void> {
    // The remembered aborts may name markers in a lost range, and below this mark readers go by the log instead.
    const lostEnd = this.log.transactions.isUnused ? 0 : this.#lost.at(-1)?.endOffset ?? 0;
    await this.log.updateMarks((marks) => ({
      sparseBelow: Math.max(marks.sparseBelow, this.#draft.lastGapEnd, lostEnd),
      // A source that has compacted less brings back records that later ones replace.
      ...this.#firstCopied !== undefined && dirtyFrom(marks, this.#firstCopied),
    }));
    await this.log.replace([this.segment], this.#draft);
  }

  async #lose(range: OffsetRange, { mayHoldMarker } = { mayHoldMarker: true }): Promise<void> {
    this.#lost.push(range);
    for (const marker of mayHoldMarker ? await this.#markers.replacementsIn(range) : []) await this.keep(marker);
    await this.reach(range.endOffset);
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.#draft[Symbol.asyncDispose]();
  }
}

/** Whether a source's batch is what its own repair put at the end of a range that it had lost too. */
function standsInForLoss(header: BatchHeader): boolean {
  return isFiller(header) && header.nextOffset === header.baseOffset + 1;
}

/** Whether the damaged bytes are, by their own header, a single batch that has not the size of a marker. */
async function isOneDataBatch(
  segment: Segment,
  { position, endPosition }: { position: number; endPosition: number },
): Promise<boolean> {
  const size = endPosition - position;
  return size !== MARKER_BYTES && (await segment.headerAt(position))?.size === size;
}

/** Tells by when each of a rising series of offsets had been written, with one search for each index entry. */
export function agesIn(log: Log): (offset: number) => Promise<number> {
  let age = { offset: -1, writtenMs: 0 };
  return async (offset) => (offset < age.offset ? age : age = await log.writtenBy(offset)).writtenMs;
}
