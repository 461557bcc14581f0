import { Serial } from "../../host/async.ts";
import type { SourcePosition, SourceStretch } from "../../protocol/client/follower.ts";
import type { CopyDoubt, TopicIdPartition } from "../metadata/commands.ts";
import { overtaken } from "../metadata/copies.ts";
import type { CopyNote, TopicState } from "../metadata/records.ts";
import { unknownTopicId } from "../metadata/topic_names.ts";
import { type DownlinkContext, signatureOf } from "./context.ts";
import { endOfCopy } from "./local_topic.ts";
import type { SourceTopic } from "./source_topics.ts";

/** Each move of the start is a change of the metadata, and a source that is a ring buffer moves it all the time. */
const START_INTERVAL_MS = 5000;
/** An answer tells how things stood when it left the source, which on a slow link is a while ago. */
const TRANSIT_MS = 600_000;

/** Stores what is fetched of one partition. All its methods throw `KafkaError`s. */
export class PartitionCopy {
  /** In offsets, as of the source's last answer. */
  #lag: number | null = null;
  readonly #stores = new Serial();
  #endOffset = 0;
  #notedEpoch = -1;
  #startMovedMs = -Infinity;
  /** The source cannot have begun before then to age a tombstone that this copy needs and lacks. */
  #current?: { monotonicMs: number; wallMs: number };

  constructor(private readonly context: DownlinkContext, readonly id: TopicIdPartition) {}

  get lag(): number | null {
    return this.#lag;
  }

  /** The note against which the source's log is being judged. */
  get premise(): CopyDoubt["premise"] {
    return { index: this.id.index, leaderEpoch: this.#notedEpoch };
  }

  /** Whether it has caught up across holes, in which a tombstone may have been. */
  get isCheckDue(): boolean {
    const topic = this.context.metadata.image.topicsById.get(this.id.topicId);
    return this.#lag === 0 && topic?.copy?.partitions[this.id.index]?.isUnchecked === true;
  }

  /** Where to fetch from. */
  async resume({ name, id }: SourceTopic): Promise<SourcePosition> {
    await this.idle();
    this.forgetLag();
    const offset = await endOfCopy(this.context, this.id);
    if (offset < this.#endOffset) this.#current = undefined;
    if (offset === 0) this.#noteCurrent();
    this.#endOffset = offset;
    this.#notedEpoch = this.#note?.leaderEpoch ?? -1;
    const leaderEpoch = offset === 0 ? -1 : this.#notedEpoch;
    return { topic: name, topicId: id, partition: this.id.index, offset, leaderEpoch };
  }

  /** `source` is as it was last seen. */
  store(stretch: SourceStretch, source: SourceTopic): Promise<void> {
    const { offset, nextOffset, bytes, stableOffset } = stretch;
    return this.#stores.run(async () => {
      // What another node has copied was not missed.
      if (stretch.isDeleted && await endOfCopy(this.context, this.id) > offset) throw overtaken(source.name);
      await this.#noteAhead(stretch, source);
      if (nextOffset > offset) {
        const { endOffset } = await this.context.router.copy({ ...this.id, offset, nextOffset, bytes });
        if (endOffset > nextOffset) throw overtaken(source.name);
      }
      this.#endOffset = nextOffset;
      this.#lag = Math.max(0, stableOffset - nextOffset);
      if (this.#lag === 0) this.#noteCurrent();
    });
  }

  /** Resolves once no stretch is being stored. */
  async idle(): Promise<void> {
    await this.#stores.idle();
  }

  forgetLag(): void {
    this.#lag = null;
  }

  noteChecked(): Promise<void> {
    return this.#submit({ leaderEpoch: this.#note?.leaderEpoch ?? -1, isUnchecked: false }, 0);
  }

  get #topic(): TopicState {
    const topic = this.context.metadata.image.topicsById.get(this.id.topicId);
    if (!topic) throw unknownTopicId(this.id.topicId);
    return topic;
  }

  /** Undefined until the source has first answered. */
  get #note(): CopyNote | undefined {
    return this.#topic.copy?.partitions[this.id.index];
  }

  async #noteAhead(stretch: SourceStretch, source: SourceTopic): Promise<void> {
    const { offset, startOffset, isDeleted, hasHoles } = stretch;
    const nowMs = this.context.host.clock.monotonicMs();
    const old = this.#note;
    const note = {
      leaderEpoch: isDeleted ? -1 : Math.max(stretch.leaderEpoch, old?.leaderEpoch ?? -1),
      isUnchecked: old?.isUnchecked || (hasHoles && offset > 0 && this.#mayHaveMissedTombstones(source)),
    };
    const isStartBehind = startOffset > (this.#topic.partitions[this.id.index].startOffset ?? 0);
    const movesStart = isStartBehind && (isDeleted || nowMs >= this.#startMovedMs + START_INTERVAL_MS);
    if (!movesStart && note.leaderEpoch === old?.leaderEpoch && note.isUnchecked === old.isUnchecked) return;
    this.#startMovedMs = nowMs;
    // What had gone before the copy began is no gap in it.
    await this.#submit(note, Math.max(0, startOffset), isDeleted && old ? offset : undefined);
    this.#notedEpoch = note.leaderEpoch;
  }

  /** Only this process's own clocks count, the wall's for a machine that was suspended. After a restart, anything may be. */
  #mayHaveMissedTombstones({ configs }: SourceTopic): boolean {
    const { clock } = this.context.host;
    if (!this.#current) return true;
    const { monotonicMs, wallMs } = this.#current;
    const awayMs = Math.max(clock.monotonicMs() - monotonicMs, Math.abs(clock.wallMs() - wallMs));
    return awayMs + TRANSIT_MS >= Number(configs?.["delete.retention.ms"] ?? 0);
  }

  #noteCurrent(): void {
    const { clock } = this.context.host;
    this.#current = { monotonicMs: clock.monotonicMs(), wallMs: clock.wallMs() };
  }

  async #submit(note: CopyNote, startOffset: number, missedOffset?: number): Promise<void> {
    const { context, id } = this;
    await context.metadata.submit({
      kind: "noteCopy",
      ...signatureOf(context),
      ...id,
      oldNote: this.#note,
      note,
      startOffset,
      missedOffset,
    });
  }
}
