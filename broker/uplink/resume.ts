/**
 * Finds how much of a partition's log the remote has. The site's bookmark is as old as its metadata, and so belongs to
 * this history, whatever copy the site was started from. From there the search goes back past what an unclean election
 * has cut, and then forward through the remote's spans, for as long as they describe the records that the log holds.
 */
import { batchesIn, crcOf, readBatchHeader } from "../../protocol/batch.ts";
import { INT_MAX } from "../config/value_types.ts";
import type { TopicIdPartition } from "../metadata/commands.ts";
import type { PartitionState, UplinkBookmark } from "../metadata/records.ts";
import type { OffsetBounds } from "../access/router.ts";
import type { Services } from "../services.ts";
import { membershipIn } from "./fingerprints.ts";
import type { EpochPosition, StoredProgress } from "./progress.ts";
import { endOfSpan, type Mark, type Position, type Span } from "./span.ts";

/** Local clients get a turn after each such read. */
const COMPARED_BYTES = 512 * 1024;

type Place = Omit<Position, keyof TopicIdPartition>;

export interface SourceLog {
  readonly partition: TopicIdPartition;
  readonly extent: OffsetBounds;
  /** That of the present leader. */
  readonly leaderEpoch: number;
  readonly epochIds: PartitionState["epochIds"];
}

export class ResumeSearch {
  constructor(
    private readonly services: Pick<Services, "router" | "host">,
    private readonly log: SourceLog,
    private readonly bookmark: UplinkBookmark & { readonly offset: number },
    private readonly stored: StoredProgress,
  ) {}

  /** Undefined while an open transaction hides records that decide it. Throws a `KafkaError`. */
  async run(): Promise<Position | undefined> {
    let place = await this.#backToLog(this.#claimed());
    if (!place.span) place = await this.#pastUnmarked(place);
    const found = await this.#pastSpans(this.#pastRemoved(place));
    return found && { ...this.log.partition, ...found };
  }

  /** The bookmark, unless the remote has gone back in time and has less. */
  #claimed(): Place {
    const { bookmark: { offset, leaderEpoch, spanId }, stored: { head, spans } } = this;
    const span = spanId === undefined ? undefined : spans.get(spanId);
    const isAhead = offset > head.offset && (!span || span === head.span);
    return isAhead ? { offset: head.offset, leaderEpoch: head.leaderEpoch, span } : { offset, leaderEpoch, span };
  }

  async #backToLog(place: Place): Promise<Place> {
    const { offset, leaderEpoch } = place;
    const { startOffset } = this.log.extent;
    if (offset <= startOffset) return place;
    const end = await this.#endOfEpoch(leaderEpoch ?? this.#lastUnmarkedEpoch);
    if (leaderEpoch === undefined) return offset <= end.offset ? place : { ...place, ...end };
    if (end.leaderEpoch === leaderEpoch) return { ...place, offset: Math.min(offset, end.offset) };

    // The log lacks that epoch. The one before it here may be one that was never forwarded, so only the spans can tell.
    let { span } = place;
    while (span && span.leaderEpoch >= leaderEpoch) span = this.stored.spans.get(span.parentId ?? "");
    if (span) return await this.#backToLog({ offset: endOfSpan(span), leaderEpoch: span.leaderEpoch, span });
    return { offset: startOffset };
  }

  /** Release 0.1.0 stored no spans, but it cannot have forwarded the epochs that began after the upgrade. */
  async #pastUnmarked(place: Place): Promise<Place> {
    const { unmarked } = this.stored;
    if (!unmarked || unmarked.offset < place.offset) return place;
    const end = await this.#endOfEpoch(Math.min(unmarked.leaderEpoch ?? INT_MAX, this.#lastUnmarkedEpoch));
    if (end.offset <= unmarked.offset) return end.offset < place.offset ? place : end;
    return {
      offset: unmarked.offset,
      leaderEpoch: end.leaderEpoch === unmarked.leaderEpoch ? end.leaderEpoch : undefined,
    };
  }

  get #lastUnmarkedEpoch(): number {
    return (this.bookmark.upgradeEpoch ?? INT_MAX) - 1;
  }

  /** Records that have been removed cannot be compared, but the id of their epoch shows that a span is of this history. */
  #pastRemoved(place: Place): Place {
    const { extent: { startOffset }, epochIds } = this.log;
    for (const span of this.stored.spans.values()) {
      const isOwn = span.epochId !== undefined && span.epochId === epochIds?.[span.leaderEpoch];
      if (isOwn && place.offset <= span.startOffset && endOfSpan(span) <= startOffset) {
        place = { offset: span.startOffset, leaderEpoch: span.leaderEpoch, span };
      }
    }
    return place;
  }

  async #pastSpans(place: Place): Promise<Place | undefined> {
    const { startOffset, highWatermark } = this.log.extent;
    const reached = place.span && await this.#pastSpan(place, place.span);
    if (reached) place = reached;

    const ahead = (offset: number) => [...this.stored.spans.values()].filter((span) => endOfSpan(span) > offset);
    for (let offset = Math.max(place.offset, startOffset); offset < highWatermark && ahead(offset).length > 0;) {
      const { batches: [batch], nextOffset } = await this.#read(offset);
      if (nextOffset === offset) return undefined;
      if (!batch) {
        offset = nextOffset;
        continue;
      }
      const { baseOffset, leaderEpoch } = readBatchHeader(batch);
      const first = Math.max(offset, baseOffset);
      const candidates = ahead(first).filter((span) => span.leaderEpoch === leaderEpoch && span.startOffset <= first);
      const before = place;
      for (const span of candidates) {
        const reached = await this.#pastSpan(before, span);
        if (reached && reached.offset > place.offset) place = reached;
      }
      if (place === before) break;
      offset = place.offset;
    }
    return place;
  }

  /** How far the span takes a reader from `place`, or undefined if it is of another history. */
  async #pastSpan(place: Place, span: Span): Promise<Place | undefined> {
    const { leaderEpoch } = span;
    const { startOffset } = this.log.extent;
    const epochId = this.log.epochIds?.[leaderEpoch];
    if (epochId && span.epochId && epochId !== span.epochId) return undefined;
    const isOwn = span === place.span;
    let offset = endOfSpan(span);
    if (offset <= place.offset) return undefined;
    let hasParted = false;
    if (offset > startOffset) {
      const end = await this.#endOfEpoch(leaderEpoch);
      if (end.leaderEpoch !== leaderEpoch) return undefined;
      // A copy of a running node has only the beginning of an epoch. One that is still going on must have been resumed.
      hasParted = end.offset < offset && leaderEpoch === this.log.leaderEpoch;
      offset = Math.min(offset, end.offset);
    }
    const firstToCheck = Math.max(startOffset, isOwn ? place.offset : 0);
    let isRecognised = isOwn;
    for (const mark of span.marks.filter(([at]) => firstToCheck <= at && at < offset)) {
      const isHeld = await this.#holds(mark);
      hasParted ||= isHeld === false;
      isRecognised ||= isHeld === true;
    }
    // Epoch 0 needs no id, since it begins with the partition. Two other epochs may merely begin alike.
    if (isOwn || leaderEpoch === 0 || (epochId && span.epochId)) {
      const { matchedOffset, unopposedOffset } = await this.#compare(span, place.offset, offset);
      isRecognised ||= matchedOffset > place.offset;
      offset = hasParted ? matchedOffset : unopposedOffset;
    } else if (hasParted) return undefined;
    return isRecognised && offset > place.offset ? { offset, leaderEpoch, span } : undefined;
  }

  /**
   * Compares batches of the log with the span's. `matchedOffset` is after the last that is known to be of the span.
   * `unopposedOffset` is the same if one is known not to be, since the histories may have parted anywhere in between.
   */
  async #compare(
    span: Span,
    startOffset: number,
    endOffset: number,
  ): Promise<{ matchedOffset: number; unopposedOffset: number }> {
    const isOfSpan = membershipIn(span, this.stored.chunks.values());
    let matchedOffset = startOffset;
    for (let offset = Math.max(startOffset, this.log.extent.startOffset); offset < endOffset;) {
      const { batches, nextOffset } = await this.#read(offset, COMPARED_BYTES);
      // An open transaction hides the rest.
      if (nextOffset === offset) return { matchedOffset, unopposedOffset: offset };
      for (const batch of batches) {
        const header = readBatchHeader(batch);
        if (header.baseOffset >= endOffset) break;
        const isMember = isOfSpan(batch);
        if (isMember === false) return { matchedOffset, unopposedOffset: matchedOffset };
        if (isMember) matchedOffset = Math.min(header.nextOffset, endOffset);
      }
      offset = nextOffset;
      await this.services.host.clock.nextTurn();
    }
    return { matchedOffset, unopposedOffset: endOffset };
  }

  /** Undefined where the batch is hidden, or has been compacted, which changes its CRC. */
  async #holds([offset, crc]: Mark): Promise<boolean | undefined> {
    const { batches: [batch] } = await this.#read(offset);
    if (!batch) return undefined;
    const { baseOffset, nextOffset, recordCount } = readBatchHeader(batch);
    return baseOffset <= offset && recordCount === nextOffset - baseOffset ? crcOf(batch) === crc : undefined;
  }

  async #read(offset: number, maxBytes = 1): Promise<{ batches: Uint8Array[]; nextOffset: number }> {
    const { bytes, nextOffset } = await this.services.router.readOnce({ ...this.log.partition, offset, maxBytes });
    return {
      batches: batchesIn(bytes).filter((batch) => readBatchHeader(batch).recordCount > 0).toArray(),
      nextOffset,
    };
  }

  /** The greatest epoch in the log that is not above this one, and its end. A read beyond that is sent back there. */
  async #endOfEpoch(leaderEpoch: number): Promise<Required<EpochPosition>> {
    const read = { ...this.log.partition, offset: Number.MAX_SAFE_INTEGER, leaderEpoch, maxBytes: 1 };
    const end = await this.services.router.readOnce(read);
    return { offset: end.nextOffset, leaderEpoch: end.leaderEpoch };
  }
}
