/**
 * Reports the records that a ring buffer or DeleteRecords took before they were forwarded. Those that the remote may have
 * all the same are in doubt until it has answered. A doubt follows from the position and the log's start, so every later
 * sender finds it again.
 */
import { Serial } from "../../host/async.ts";
import type { OffsetBounds } from "../access/router.ts";
import { keyOf, type TopicIdPartition } from "../metadata/commands.ts";
import type { PartitionState, TopicState } from "../metadata/records.ts";
import { hasOpenDeadLetters } from "../metadata/uplink_scope.ts";
import { countOffsets } from "../partitions/offset_gap.ts";
import type { UplinkContext } from "./context.ts";
import type { Positions, TrackedPartition } from "./positions.ts";
import type { Position } from "./span.ts";

/** Records below `endOffset` have been removed, and the remote has yet to say whether it has them. */
export interface Doubt {
  readonly topic: TopicState;
  readonly index: number;
  readonly endOffset: number;
}

export class Removals {
  /** By partition: the offset below which its loss has been reported, for as long as the position is lower. */
  readonly #reported: Map<string, number>;
  readonly #doubts = new Map<string, Doubt>();
  /** By partition that is yet to be checked: where it ended when first seen. An earlier sender got no further. */
  readonly #inheritedEnds = new Map<string, number>();
  readonly #reports = new Serial();

  constructor(
    private readonly context: Pick<UplinkContext, "config" | "metadata" | "router">,
    private readonly positions: Positions,
  ) {
    this.#reported = new Map(Object.entries(context.metadata.image.uplink?.reportedOffsets ?? {}));
  }

  get reportedOffsets(): Record<string, number> {
    const { topicsById } = this.context.metadata.image;
    return Object.fromEntries(this.#reported.entries().filter(([key]) => topicsById.has(key.replace(/-\d+$/, ""))));
  }

  /** As of the last review, without those that have been settled since. */
  get doubts(): Doubt[] {
    for (const [key, { topic: { id: topicId }, index, endOffset }] of this.#doubts) {
      const isSettled = this.#firstUnreported(this.positions.of({ topicId, index })) >= endOffset;
      if (isSettled || !this.context.metadata.image.topicsById.has(topicId)) this.#doubts.delete(key);
    }
    return [...this.#doubts.values()];
  }

  /** Whether records have been removed beyond the position, and the remote may have every one of them. */
  isInDoubt({ topic, position }: TrackedPartition, bounds: OffsetBounds): boolean {
    const { startOffset } = bounds;
    return this.#firstUnreported(position) < startOffset && startOffset <= this.#doubtEnd(topic, position, bounds);
  }

  /** Returns the bounds of each partition, or null if it has no leader that answers. */
  async review(sources: readonly TrackedPartition[]): Promise<(OffsetBounds | null)[]> {
    const { context: { router, metadata }, positions } = this;
    const partitions: TopicIdPartition[] = sources.map(({ position: { topicId, index } }) => ({ topicId, index }));
    const allBounds = await router.listOffsets({ partitions });
    for (const [at, bounds] of allBounds.entries()) {
      const position = positions.of(partitions[at]);
      if (!bounds || !metadata.image.partition(position)) continue;
      const { topic } = sources[at];
      const doubtEnd = this.#doubtEnd(topic, position, bounds);
      if (this.isInDoubt({ topic, position }, bounds)) {
        this.#doubts.set(keyOf(position), { topic, index: position.index, endOffset: bounds.startOffset });
      } else await this.#reports.run(() => this.#report(topic, position, bounds, doubtEnd));
    }
    return allBounds;
  }

  /**
   * Reports what is new of the gap between a position that the remote has confirmed and the start of its log. Resolves
   * once all of it is durable.
   */
  report(topic: TopicState, position: Position, bounds: OffsetBounds): Promise<void> {
    return this.#reports.run(() => this.#report(topic, position, bounds, 0));
  }

  #firstUnreported(position: Position): number {
    return Math.max(position.offset, this.#reported.get(keyOf(position)) ?? 0);
  }

  /** The offset from which the remote certainly lacks the records. */
  #doubtEnd(topic: TopicState, position: Position, { stableOffset }: OffsetBounds): number {
    // The dead letters are checked only for a resend, so a doubt about them might never end.
    if (!this.positions.hasChecked(position) && !this.#isForDeadLetters(topic)) {
      return this.#inheritedEnds.getOrInsert(keyOf(position), stableOffset);
    }
    this.#inheritedEnds.delete(keyOf(position));
    return this.positions.unconfirmedOffsetOf(position);
  }

  async #report(topic: TopicState, position: Position, bounds: OffsetBounds, doubtEnd: number): Promise<void> {
    const { startOffset } = bounds;
    const key = keyOf(position);
    if (startOffset <= position.offset) return void this.#reported.delete(key);
    const offset = this.#firstUnreported(position);
    if (startOffset <= offset) return;
    const state = topic.partitions[position.index];
    const records = bounds.gap || (state.gapEndOffset ?? 0) <= offset ? countRemoved(state, offset, bounds) : null;
    const isGivenUp = this.#isForDeadLetters(topic) && !hasOpenDeadLetters(this.context.metadata.image);
    if (records !== 0 && !isGivenUp) await this.#reportLoss(topic, position, doubtEnd > offset ? null : records);
    this.#reported.set(key, startOffset);
  }

  #isForDeadLetters({ name }: TopicState): boolean {
    return name === this.context.config.settings["uplink.dead.letter.topic"];
  }

  #reportLoss({ name }: TopicState, { index }: TopicIdPartition, records: number | null): Promise<void> {
    const summary = `Records of ${name}-${index} were removed before the remote had confirmed them`;
    return this.positions.reportLoss({
      kind: "unforwarded-records",
      topic: name,
      partition: index,
      records,
      summary,
    });
  }
}

/** The offsets from `offset` to the start of the log. Where a gap among them has gone too, those before it are left out. */
export function countRemoved(
  { gapEndOffset = 0 }: PartitionState,
  offset: number,
  { startOffset, gap }: OffsetBounds,
): number {
  return countOffsets(offset, startOffset, gap ?? { offset, endOffset: gapEndOffset });
}

/** The offsets from a position on that the log still holds. */
export function countWaiting({ offset }: Position, { startOffset, stableOffset, gap }: OffsetBounds): number {
  return countOffsets(Math.max(offset, startOffset), stableOffset, gap);
}
