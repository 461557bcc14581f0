/**
 * Finds how much of a partition's log the remote has. The site's bookmark is as old as its metadata, and so belongs to
 * this history, whatever copy the site was started from. From there the search goes back past what an unclean election
 * has cut, and then forward through the remote's spans, for as long as they describe the records that the log holds.
 */
import { batchesIn, crcOf, readBatchHeader } from "../../protocol/batch.ts";
import { type OffsetBounds, PAST_ANY_END, type ReadResult } from "../access/router.ts";
import { INT_MAX } from "../config/value_types.ts";
import type { TopicIdPartition } from "../metadata/commands.ts";
import type { PartitionState, UplinkBookmark } from "../metadata/records.ts";
import type { UplinkContext } from "./context.ts";
import { membershipIn } from "./fingerprints.ts";
import type { EpochPosition, StoredProgress } from "./progress.ts";
import { endOfSpan, type Mark, type Position, type Span } from "./span.ts";
import { Turns } from "../base/turns.ts";

/** Local clients get a turn after each such read. */
const COMPARED_BYTES = 512 * 1024;

interface ResumePoint extends Omit<Position, keyof TopicIdPartition> {
  /**
   * From here to `offset` the remote has records of the same epoch, but nothing shows that they are this log's. A machine
   * that was resumed from a snapshot may have written others.
   */
  readonly unprovenOffset?: number;
  /**
   * The remote lacks the records from `offset` to here, but may have later ones of this log. They were removed unsent after the
   * copy was made that the site now runs from.
   */
  readonly holeEndOffset?: number;
}

export interface SourceLog {
  readonly partition: TopicIdPartition;
  readonly bounds: OffsetBounds;
  /** That of the present leader. */
  readonly leaderEpoch: number;
  readonly epochIds: PartitionState["epochIds"];
}

export class ResumeSearch {
  constructor(
    private readonly context: Pick<UplinkContext, "router" | "host">,
    private readonly log: SourceLog,
    private readonly bookmark: UplinkBookmark & { readonly offset: number },
    private readonly stored: StoredProgress,
  ) {}

  /** Undefined while an open transaction hides records that decide it. Throws a `KafkaError`. */
  async run(): Promise<(Position & ResumePoint) | undefined> {
    let point = await this.#backToLog(this.#claimed());
    if (!point.span) point = await this.#pastUnmarked(point);
    const reached = await this.#pastSpans(this.#pastRemoved(point));
    const found = reached && await this.#withHoleEnd(reached);
    return found && { ...this.log.partition, ...found };
  }

  /** The bookmark, unless the remote has gone back in time and has less. */
  #claimed(): ResumePoint {
    const { bookmark: { offset, leaderEpoch, spanId }, stored: { head, spans } } = this;
    const span = spanId === undefined ? undefined : spans.get(spanId);
    const isAhead = offset > head.offset && (!span || span === head.span);
    return isAhead ? { offset: head.offset, leaderEpoch: head.leaderEpoch, span } : { offset, leaderEpoch, span };
  }

  async #backToLog(point: ResumePoint): Promise<ResumePoint> {
    const { offset, leaderEpoch } = point;
    const { startOffset } = this.log.bounds;
    if (offset <= startOffset) return point;
    const end = await this.#endOfEpoch(leaderEpoch ?? this.#lastUnmarkedEpoch);
    if (leaderEpoch === undefined) return offset <= end.offset ? point : { ...point, ...end };
    if (end.leaderEpoch === leaderEpoch) return { ...point, offset: Math.min(offset, end.offset) };

    // The log lacks that epoch. The one before it here may be one that was never forwarded, so only the spans can tell.
    let { span } = point;
    while (span && span.leaderEpoch >= leaderEpoch) span = this.stored.spans.get(span.parentId ?? "");
    if (span) return await this.#backToLog({ offset: endOfSpan(span), leaderEpoch: span.leaderEpoch, span });
    return { offset: startOffset };
  }

  /** Release 0.1.0 stored no spans, but it cannot have forwarded the epochs that began after the upgrade. */
  async #pastUnmarked(point: ResumePoint): Promise<ResumePoint> {
    const { unmarked } = this.stored;
    if (!unmarked || unmarked.offset < point.offset) return point;
    const end = await this.#endOfEpoch(Math.min(unmarked.leaderEpoch ?? INT_MAX, this.#lastUnmarkedEpoch));
    if (end.offset <= unmarked.offset) return end.offset < point.offset ? point : end;
    return {
      offset: unmarked.offset,
      leaderEpoch: end.leaderEpoch === unmarked.leaderEpoch ? end.leaderEpoch : undefined,
    };
  }

  get #lastUnmarkedEpoch(): number {
    return (this.bookmark.upgradeEpoch ?? INT_MAX) - 1;
  }

  /** Removed records cannot be compared, but a span is of this history if it is of epoch 0, or its epoch's id matches. */
  #pastRemoved(point: ResumePoint): ResumePoint {
    const { bounds: { startOffset }, epochIds } = this.log;
    for (const span of this.stored.spans.values()) {
      const isOwn = span.leaderEpoch === 0 ||
        (span.epochId !== undefined && span.epochId === epochIds?.[span.leaderEpoch]);
      if (isOwn && point.offset <= span.startOffset && endOfSpan(span) <= startOffset) {
        point = { offset: span.startOffset, leaderEpoch: span.leaderEpoch, span };
      }
    }
    return point;
  }

  async #pastSpans(point: ResumePoint): Promise<ResumePoint | undefined> {
    const { startOffset, highWatermark } = this.log.bounds;
    const reached = point.span && await this.#pastSpan(point, point.span);
    if (reached) point = reached;

    const ahead = (offset: number) => [...this.stored.spans.values()].filter((span) => endOfSpan(span) > offset);
    for (let offset = Math.max(point.offset, startOffset); offset < highWatermark && ahead(offset).length > 0;) {
      const { batches: [batch], nextOffset } = await this.#read(offset);
      if (nextOffset === offset) return undefined;
      if (!batch) {
        offset = nextOffset;
        continue;
      }
      const { baseOffset, leaderEpoch } = readBatchHeader(batch);
      const first = Math.max(offset, baseOffset);
      const candidates = ahead(first).filter((span) => span.leaderEpoch === leaderEpoch && span.startOffset <= first);
      const before = point;
      for (const span of candidates) {
        const reached = await this.#pastSpan(before, span);
        if (reached && reached.offset > point.offset) point = reached;
      }
      if (point === before) break;
      offset = point.offset;
    }
    return point;
  }

  async #withHoleEnd(point: ResumePoint): Promise<ResumePoint | undefined> {
    const { startOffset, stableOffset, highWatermark } = this.log.bounds;
    const afterHoles = [...this.stored.spans.values()]
      .filter((span) => span.followsRemoval && span.startOffset > Math.max(point.offset, startOffset))
      .sort((a, b) => a.startOffset - b.startOffset);
    for (const span of afterHoles) {
      const { startOffset: holeEndOffset, marks: [mark] } = span;
      if (mark[0] >= highWatermark) continue;
      if (mark[0] >= stableOffset) return undefined;
      // If that batch is hidden or compacted, the log may still have later ones of the span.
      if (await this.#holds(mark) ?? await this.#reachesInto(span)) return { ...point, holeEndOffset };
    }
    return point;
  }

  /** Whether the log has the span's epoch at the span's start. */
  async #reachesInto(span: Span): Promise<boolean> {
    const end = await this.#endOfEpoch(span.leaderEpoch);
    return !this.#isOfOtherEpoch(span) && end.leaderEpoch === span.leaderEpoch && end.offset > span.startOffset;
  }

  #isOfOtherEpoch({ leaderEpoch, epochId }: Span): boolean {
    const ownId = this.log.epochIds?.[leaderEpoch];
    return Boolean(ownId && epochId && ownId !== epochId);
  }

  /** How far the span takes a reader from `point`, or undefined if it is of another history. */
  async #pastSpan(point: ResumePoint, span: Span): Promise<ResumePoint | undefined> {
    const { leaderEpoch } = span;
    const { startOffset } = this.log.bounds;
    const epochId = this.log.epochIds?.[leaderEpoch];
    if (this.#isOfOtherEpoch(span)) return undefined;
    const isOwn = span === point.span;
    let offset = endOfSpan(span);
    if (offset <= point.offset) return undefined;
    let hasDiverged = false;
    if (offset > startOffset) {
      const end = await this.#endOfEpoch(leaderEpoch);
      if (end.leaderEpoch !== leaderEpoch) return undefined;
      // A copy of a running node has only the beginning of an epoch. One that is still going on must have been resumed.
      hasDiverged = end.offset < offset && leaderEpoch === this.log.leaderEpoch;
      offset = Math.min(offset, end.offset);
    } else {
      // The records are gone, but the log may still know that a later epoch had taken over some of their offsets.
      const { epochEndOffset = offset } = await this.#readPastEpoch(leaderEpoch);
      offset = Math.min(offset, epochEndOffset);
    }
    const firstToCheck = Math.max(startOffset, isOwn ? point.offset : 0);
    let isRecognised = isOwn;
    let heldOffset = 0;
    for (const mark of span.marks.filter(([at]) => firstToCheck <= at && at < offset)) {
      const isHeld = await this.#holds(mark);
      hasDiverged ||= isHeld === false;
      isRecognised ||= isHeld === true;
      if (isHeld) heldOffset = mark[0] + 1;
    }
    let unprovenOffset: number | undefined;
    // Epoch 0 needs no id, since it begins with the partition. Two other epochs may merely begin alike.
    if (isOwn || leaderEpoch === 0 || (epochId && span.epochId)) {
      const { matchedOffset, uncontradictedOffset, unknownOffset } = await this.#compare(span, point.offset, offset);
      // Its marks may be hidden or gone. Then the epoch vouches for it, unless this log's own span has its offsets.
      isRecognised ||= matchedOffset > point.offset || !point.span || endOfSpan(point.span) <= span.startOffset;
      offset = hasDiverged ? matchedOffset : uncontradictedOffset;
      if (unknownOffset !== undefined && Math.max(unknownOffset, heldOffset) < offset) {
        unprovenOffset = Math.max(unknownOffset, heldOffset);
      }
    } else if (hasDiverged) return undefined;
    return isRecognised && offset > point.offset ? { offset, leaderEpoch, span, unprovenOffset } : undefined;
  }

  /**
   * Compares batches of the log with the span's. `matchedOffset` is after the last that is known to be of the span.
   * `uncontradictedOffset` is the same if one is known not to be, since the logs may diverge anywhere in between.
   * `unknownOffset` is the first after `matchedOffset` of which nothing tells.
   */
  async #compare(
    span: Span,
    startOffset: number,
    endOffset: number,
  ): Promise<{ matchedOffset: number; uncontradictedOffset: number; unknownOffset?: number }> {
    const isOfSpan = membershipIn(span, this.stored.chunks.values());
    const turns = new Turns(this.context.host.clock);
    let matchedOffset = startOffset;
    let unknownOffset: number | undefined;
    for (let offset = Math.max(startOffset, this.log.bounds.startOffset); offset < endOffset;) {
      const { batches, nextOffset } = await this.#read(offset, COMPARED_BYTES);
      // An open transaction hides the rest.
      if (nextOffset === offset) return { matchedOffset, uncontradictedOffset: offset, unknownOffset };
      for (const batch of batches) {
        const header = readBatchHeader(batch);
        if (header.baseOffset >= endOffset) break;
        const isMember = isOfSpan(batch);
        if (isMember === false) return { matchedOffset, uncontradictedOffset: matchedOffset };
        if (isMember) matchedOffset = Math.min(header.nextOffset, endOffset);
        unknownOffset = isMember ? undefined : unknownOffset ?? Math.max(header.baseOffset, startOffset);
      }
      offset = nextOffset;
      await turns.giveWay();
    }
    return { matchedOffset, uncontradictedOffset: endOffset, unknownOffset };
  }

  /** Undefined where the batch is hidden, or has been compacted, which changes its CRC. */
  async #holds([offset, crc]: Mark): Promise<boolean | undefined> {
    const { batches: [batch] } = await this.#read(offset);
    if (!batch) return undefined;
    const { baseOffset, nextOffset, recordCount } = readBatchHeader(batch);
    return baseOffset <= offset && recordCount === nextOffset - baseOffset ? crcOf(batch) === crc : undefined;
  }

  async #read(offset: number, maxBytes = 1): Promise<{ batches: Uint8Array[]; nextOffset: number }> {
    const { bytes, nextOffset } = await this.context.router.readOnce({ ...this.log.partition, offset, maxBytes });
    return {
      batches: batchesIn(bytes).filter((batch) => readBatchHeader(batch).recordCount > 0).toArray(),
      nextOffset,
    };
  }

  /** The greatest epoch in the log that is not above this one, and its end. */
  async #endOfEpoch(leaderEpoch: number): Promise<Required<EpochPosition>> {
    const end = await this.#readPastEpoch(leaderEpoch);
    return { offset: end.nextOffset, leaderEpoch: end.leaderEpoch };
  }

  /** Such a read is sent back to the epoch's end. */
  #readPastEpoch(leaderEpoch: number): Promise<ReadResult> {
    return this.context.router.readOnce({ ...this.log.partition, offset: PAST_ANY_END, leaderEpoch, maxBytes: 1 });
  }
}
