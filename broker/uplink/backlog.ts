/** Finds the partitions that have records to forward, and waits when none has. */
import { sleep } from "../../host/async.ts";
import { KafkaError } from "../../protocol/errors.ts";
import { hasRecordsAfter, type OffsetBounds } from "../access/router.ts";
import type { TopicIdPartition } from "../metadata/commands.ts";
import type { UplinkScope } from "../metadata/records.ts";
import { topicsInScope } from "../metadata/uplink_scope.ts";
import type { UplinkContext } from "./context.ts";
import type { DeadLetterQueue } from "./dead_letter_queue.ts";
import type { Health } from "./health.ts";
import type { Positions, TrackedPartition } from "./positions.ts";
import type { ProgressTopic } from "./progress_topic.ts";
import type { RefusalTracker } from "./refusal_tracker.ts";
import type { Resend } from "./resend.ts";

/** A wait for records is made of rounds of this length, so that it notices new topics and leaders. */
const ROUND_MS = 1000;

/** A partition whose log has been compared with the remote's progress, and so may be forwarded from its position. */
export interface DuePartition extends TrackedPartition {
  readonly bounds: OffsetBounds;
  /** Set for the dead letters. */
  readonly resend?: Resend;
}

interface BacklogParts {
  readonly scope: UplinkScope;
  readonly positions: Positions;
  readonly progressTopic: ProgressTopic;
  readonly deadLetterQueue: DeadLetterQueue;
  readonly refusalTracker: RefusalTracker;
  readonly health: Health;
}

export class Backlog {
  #turn = 0;

  constructor(
    private readonly context: Pick<UplinkContext, "host" | "metadata" | "router">,
    private readonly parts: BacklogParts,
    private readonly signal: AbortSignal,
  ) {}

  /** Every partition that is forwarded, and how far it has been. */
  sources(): TrackedPartition[] {
    return topicsInScope(this.parts.scope, this.context.metadata.image).flatMap((topic) =>
      topic.partitions.map((_, index) => ({ topic, position: this.parts.positions.of({ topicId: topic.id, index }) }))
    );
  }

  /** The partition of the dead letters, if there is one, and how far it has been resent. */
  deadLetterSources(): TrackedPartition[] {
    const { topic } = this.parts.deadLetterQueue;
    return topic ? [{ topic, position: this.parts.positions.of({ topicId: topic.id, index: 0 }) }] : [];
  }

  /** Empty if the time passes first. The order rotates, so that one partition with a large backlog starves no other. */
  async awaitDue(timeoutMs: number): Promise<DuePartition[]> {
    const { host: { clock }, router } = this.context;
    for (
      const deadlineMs = clock.monotonicMs() + timeoutMs;
      !this.signal.aborted && clock.monotonicMs() < deadlineMs;
    ) {
      const ready = await this.#listReady();
      const due = ready.filter(({ position, bounds }) => hasRecordsAfter(position, bounds));
      this.parts.health.noteBacklog(due.length > 0);
      if (due.length > 0) {
        const first = this.#turn++ % due.length;
        return [...due.slice(first), ...due.slice(0, first)];
      }
      const partitions = ready.filter(({ resend }) => !resend)
        .map(({ position: { topicId, index, offset } }) => ({ topicId, index, offset }));
      await (partitions.length === 0
        ? sleep(clock, ROUND_MS / 4, this.signal)
        : router.listOffsets({ partitions, maxWaitMs: ROUND_MS }));
    }
    return [];
  }

  /** The partitions that can be forwarded now, whether or not they have new records. */
  async #listReady(): Promise<DuePartition[]> {
    const { positions, progressTopic, refusalTracker, deadLetterQueue: { resend } } = this.parts;
    const { router, metadata } = this.context;
    const deadLetters = resend ? this.deadLetterSources().map((deadLetters) => ({ ...deadLetters, resend })) : [];
    const sources: Omit<DuePartition, "bounds">[] = [...this.sources(), ...deadLetters]
      .filter(({ topic }) => !refusalTracker.isBackingOff(topic.id));
    const allBounds = await router.listOffsets({ partitions: sources.map(({ position }) => partitionOf(position)) });
    const ready: DuePartition[] = [];
    const unsettled = new Set<string>();
    for (const [at, { topic, position, resend }] of sources.entries()) {
      const bounds = allBounds[at];
      const partition = partitionOf(position);
      if (bounds && !positions.isChecked(partition, progressTopic.progress!)) {
        const { leaderEpoch, epochIds } = topic.partitions[position.index];
        await positions.check(topic.name, { partition, bounds, leaderEpoch, epochIds }, progressTopic.progress!)
          .catch((error) =>
            error instanceof KafkaError ? refusalTracker.backOff(topic.id, error) : Promise.reject(error)
          );
      }
      if (bounds && positions.isChecked(partition, progressTopic.progress!)) {
        positions.confirm(partition);
        const stableOffset = Math.min(bounds.stableOffset, resend?.endOffset ?? Infinity);
        const source = { topic, position: positions.of(partition), bounds: { ...bounds, stableOffset }, resend };
        ready.push(source);
        if (!hasRecordsAfter(source.position, source.bounds)) continue;
      }
      unsettled.add(topic.id);
    }
    // As when a commit's answer was lost, or the records that were held up have been deleted.
    for (const { topic } of sources) if (!unsettled.has(topic.id)) refusalTracker.endBackoff(topic.id);
    return ready.filter(({ topic }) => metadata.image.topicsById.has(topic.id));
  }
}

function partitionOf({ topicId, index }: TopicIdPartition): TopicIdPartition {
  return { topicId, index };
}
