/** Reports the records that a ring buffer, DeleteRecords or the deletion of their topic took before they were forwarded. */
import { keyOf, type PartitionRef } from "../metadata/commands.ts";
import type { PartitionState, TopicState } from "../metadata/records.ts";
import { countOffsets } from "../replication/offset_gap.ts";
import type { Extent } from "../replication/router.ts";
import type { Services } from "../services.ts";
import type { Positions } from "./positions.ts";
import { hasOpenDeadLetters } from "./selection.ts";
import type { Due, Tracked } from "./sender.ts";
import type { Position } from "./span.ts";

export class Removals {
  /** By partition: the offset below which its loss has been reported, for as long as the position is lower. */
  readonly #reported: Map<string, number>;
  /** By partition, as last seen. */
  readonly #backlogs = new Map<string, Due>();

  constructor(private readonly services: Services, private readonly positions: Positions) {
    this.#reported = new Map(Object.entries(services.metadata.image.uplink?.reportedOffsets ?? {}));
  }

  get reportedOffsets(): Record<string, number> {
    return Object.fromEntries(this.#reported);
  }

  noteBacklog(source: Due): void {
    const { position, extent } = source;
    if (position.offset < extent.stableOffset) this.#backlogs.set(keyOf(position), source);
    else this.#backlogs.delete(keyOf(position));
  }

  async review(sources: readonly Tracked[]): Promise<void> {
    const { services: { router, metadata }, positions } = this;
    const partitions: PartitionRef[] = sources.map(({ position: { topicId, index } }) => ({ topicId, index }));
    for (const [at, extent] of (await router.survey({ partitions })).entries()) {
      if (!extent) continue;
      const { topic } = sources[at];
      const position = positions.of(partitions[at]);
      await this.report(topic, position, extent);
      if (!this.#isForLetters(topic)) this.noteBacklog({ topic, position, extent });
    }
    for (const [key, { topic, position, extent }] of this.#backlogs) {
      if (metadata.image.topicsById.has(topic.id)) continue;
      this.#backlogs.delete(key);
      const offset = Math.max(position.offset, positions.of(position).offset, this.#reported.get(key) ?? 0);
      // More may have been written since the backlog was last seen.
      if (countOffsets(offset, extent.stableOffset, extent.gap) > 0) {
        await this.#reportLoss(topic, position, null, "were deleted with their topic");
      }
      this.#reported.delete(key);
    }
  }

  /** Reports what is new of the gap between a position and the start of its log. */
  async report(topic: TopicState, position: Position, extent: Extent): Promise<void> {
    const { startOffset } = extent;
    const key = keyOf(position);
    if (startOffset <= position.offset) return void this.#reported.delete(key);
    const offset = Math.max(position.offset, this.#reported.get(key) ?? 0);
    if (startOffset <= offset) return;
    this.#reported.set(key, startOffset);
    const state = topic.partitions[position.index];
    const records = extent.gap || (state.gapEndOffset ?? 0) <= offset ? countRemoved(state, offset, extent) : null;
    const isGivenUp = this.#isForLetters(topic) && !hasOpenDeadLetters(this.services.metadata.image);
    if (records !== 0 && !isGivenUp) await this.#reportLoss(topic, position, records, "were removed");
  }

  #isForLetters({ name }: TopicState): boolean {
    return name === this.services.config.settings["uplink.dead.letter.topic"];
  }

  #reportLoss({ name }: TopicState, { index }: PartitionRef, records: number | null, fate: string): Promise<void> {
    const summary = `Records of ${name}-${index} ${fate} before the uplink had forwarded them`;
    return this.services.problems.reportLoss({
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
  { startOffset, gap }: Extent,
): number {
  return countOffsets(offset, startOffset, gap ?? { offset, endOffset: gapEndOffset });
}

/** The offsets from a position on that the log still holds. */
export function countWaiting({ offset }: Position, { startOffset, stableOffset, gap }: Extent): number {
  return countOffsets(Math.max(offset, startOffset), stableOffset, gap);
}
