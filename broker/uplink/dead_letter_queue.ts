/**
 * The local topic for records that the remote refuses. A dead letter is stored before the remote commits the position
 * past its record, and is unsettled until then. After a failure in between, that record must be neither stored nor sent
 * again.
 */
import { Serial } from "../../host/async.ts";
import { ErrorCode, KafkaError, quote } from "../../protocol/errors.ts";
import type { NewRecord } from "../../protocol/records.ts";
import type { OffsetBounds } from "../access/router.ts";
import { INT_MAX } from "../config/value_types.ts";
import type { TopicIdPartition } from "../metadata/commands.ts";
import type { DeadLetterState, TopicState } from "../metadata/records.ts";
import type { UplinkContext } from "./context.ts";
import { fingerprintOf, type Original, originalOf, readRecords, reasonOf } from "./dead_letter.ts";
import type { Positions } from "./positions.ts";
import { countWaiting } from "./removals.ts";
import { Resend } from "./resend.ts";

const BATCH_BYTES = 1024 * 1024;
/** These were acknowledged, so none is too large, and none expires before somebody has looked. Each keeps its timestamp. */
const OVERRIDES = {
  "max.message.bytes": String(INT_MAX),
  "cleanup.policy": "delete",
  "retention.ms": "-1",
  "message.timestamp.type": "CreateTime",
};

interface Unsettled extends TopicIdPartition {
  readonly offset: number;
  readonly deadLetterOffset: number;
}

export class DeadLetterQueue {
  #state?: DeadLetterState;
  #resend?: Resend;
  /** By fingerprint. */
  readonly #unsettled = new Map<string, Unsettled>();
  #unsettledTopicIds = new Set<string>();
  #readOffset = 0;
  readonly #reviews = new Serial();

  constructor(
    private readonly context: Pick<UplinkContext, "batcher" | "config" | "host" | "metadata" | "problems" | "router">,
    private readonly positions: Positions,
  ) {
    const inherited = context.metadata.image.uplink?.deadLetters;
    if (inherited && inherited.topicId === this.topic?.id) this.#adopt(inherited);
  }

  /** Undefined while there is no such topic. */
  get state(): DeadLetterState | undefined {
    return this.#state;
  }

  /** Set from a request to resend until all its dead letters have been passed. */
  get resend(): Resend | undefined {
    return this.#resend;
  }

  get topic(): TopicState | undefined {
    const { metadata, config } = this.context;
    return metadata.image.topics.get(config.settings["uplink.dead.letter.topic"]);
  }

  /** Whether `contains` is worth asking about a topic's records. */
  hasUnsettledIn(topicId: string): boolean {
    return this.#unsettledTopicIds.has(topicId);
  }

  contains(original: Original): boolean {
    return this.#unsettled.has(fingerprintOf(original));
  }

  /** Whether there is a dead letter for a record that the site has not yet known to be passed. */
  hasUnsettled({ topicId, index }: TopicIdPartition, offset: number): boolean {
    return this.#unsettled.values().some((it) => it.topicId === topicId && it.index === index && it.offset === offset);
  }

  /** Throws a `KafkaError`. */
  async write(deadLetters: readonly NewRecord[]): Promise<void> {
    const { metadata, batcher, config } = this.context;
    const name = config.settings["uplink.dead.letter.topic"];
    if (!this.topic) {
      await metadata.submit({
        kind: "createTopic",
        name,
        partitionCount: 1,
        replicationFactor: null,
        overrides: OVERRIDES,
      });
    }
    const { id: topicId, overrides } = this.topic!;
    // A consumer that came before the first dead letter has had the topic created, with the defaults.
    const changes = Object.fromEntries(Object.entries(OVERRIDES).filter(([key]) => !(key in overrides)));
    if (Object.keys(changes).length > 0) {
      await metadata.submit({ kind: "alterOverrides", target: { topic: name }, changes, replace: false });
    }
    await Promise.all(deadLetters.map((deadLetter) => batcher.write({ topicId, index: 0 }, [deadLetter], BATCH_BYTES)));
  }

  /** Reads the new dead letters, reports them as a loss, and ends a resend that is through. Throws a `KafkaError`. */
  review(): Promise<void> {
    return this.#reviews.run(async () => void await this.#review());
  }

  /** Has all the dead letters so far sent again, and returns their number. Throws a `KafkaError`. */
  requestResend(): Promise<number> {
    return this.#reviews.run(async () => {
      const bounds = await this.#review();
      if (!bounds) return 0;
      const partition = { topicId: this.#state!.topicId, index: 0 };
      this.#state = { ...this.#state!, resendOffset: bounds.stableOffset };
      this.#resend = new Resend(this.context, partition, bounds.stableOffset);
      const count = countWaiting(this.positions.of(partition), bounds);
      // No transaction will follow to end it.
      if (count === 0) await this.#review();
      return count;
    });
  }

  #adopt(state: DeadLetterState | undefined): void {
    this.#state = state;
    this.#unsettled.clear();
    this.#unsettledTopicIds.clear();
    this.#readOffset = state?.settledOffset ?? 0;
    this.#resend = state?.resendOffset === undefined
      ? undefined
      : new Resend(this.context, { topicId: state.topicId, index: 0 }, state.resendOffset);
  }

  async #review(): Promise<OffsetBounds | undefined> {
    const { topic } = this;
    if (topic?.id !== this.#state?.topicId) {
      this.#adopt(topic && { topicId: topic.id, settledOffset: 0, reportedOffset: 0 });
    }
    if (!topic) return undefined;
    const partition = { topicId: topic.id, index: 0 };
    const [bounds] = await this.context.router.listOffsets({ partitions: [partition] });
    if (!bounds) throw new KafkaError(ErrorCode.NotLeaderOrFollower, `${topic.name} has no leader now`);
    await this.#settle(partition, bounds);
    await this.#endResend(partition, bounds);
    await this.#report(partition, bounds);
    return bounds;
  }

  async #settle(partition: TopicIdPartition, { startOffset, stableOffset }: OffsetBounds): Promise<void> {
    const { context, positions } = this;
    const waits = (source: Unsettled) =>
      context.metadata.image.partition(source) !== undefined && positions.of(source).offset <= source.offset;
    for await (
      const deadLetter of readRecords(context, partition, Math.max(startOffset, this.#readOffset), stableOffset)
    ) {
      const original = originalOf(deadLetter);
      if (!original) continue;
      const topicId = context.metadata.image.topics.get(original.topicName)?.id ?? "";
      const source = {
        topicId,
        index: original.index,
        offset: original.record.offset,
        deadLetterOffset: deadLetter.offset,
      };
      if (waits(source)) this.#unsettled.set(fingerprintOf(original), source);
    }
    this.#readOffset = stableOffset;
    for (const [fingerprint, source] of this.#unsettled) if (!waits(source)) this.#unsettled.delete(fingerprint);
    this.#unsettledTopicIds = new Set(this.#unsettled.values().map(({ topicId }) => topicId));
    const settledOffset = this.#unsettled.values().reduce(
      (min, it) => Math.min(min, it.deadLetterOffset),
      stableOffset,
    );
    this.#state = { ...this.#state!, settledOffset };
  }

  /** Every step may be repeated, so a resend that is interrupted here ends under the next sender. */
  async #endResend(partition: TopicIdPartition, { startOffset, stableOffset }: OffsetBounds): Promise<void> {
    const { resend, context: { metadata, problems } } = this;
    const { offset } = this.positions.of(partition);
    if (!resend || Math.max(offset, startOffset) < Math.min(resend.endOffset, stableOffset)) return;
    const sentOffset = Math.min(offset, this.#state!.settledOffset);
    if (sentOffset > startOffset) {
      const { leaderEpoch } = metadata.image.partition(partition)!;
      await metadata.submit({ kind: "deleteRecords", ...partition, leaderEpoch, offset: sentOffset });
    }
    await problems.clearLosses("dead-letters");
    // The dead letters that have come since, and those that were refused again, are reported anew.
    this.#state = { ...this.#state!, reportedOffset: resend.endOffset, resendOffset: undefined };
    this.#resend = undefined;
  }

  async #report(partition: TopicIdPartition, { startOffset, stableOffset }: OffsetBounds): Promise<void> {
    const { context } = this;
    const byTopic = new Map<string, { records: number; reason: string }>();
    const offset = Math.max(startOffset, this.#state!.reportedOffset);
    for await (const deadLetter of readRecords(context, partition, offset, stableOffset)) {
      const topic = originalOf(deadLetter)?.topicName;
      if (topic) byTopic.set(topic, { records: (byTopic.get(topic)?.records ?? 0) + 1, reason: reasonOf(deadLetter) });
    }
    for (const [topic, { records, reason }] of byTopic) {
      const summary = `The remote refused records of ${topic}, which are now dead letters: ${quote(reason)}`;
      await context.problems.reportLoss({ kind: "dead-letters", topic, records, summary });
    }
    this.#state = { ...this.#state!, reportedOffset: stableOffset };
  }
}
