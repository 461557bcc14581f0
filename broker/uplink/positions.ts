/**
 * Where each partition is to be forwarded from. That is found anew whenever its leader or the remote's progress
 * changes.
 */
import { NO_EPOCH } from "../../storage/leader_epochs.ts";
import type { LossReport } from "../base/problem.ts";
import { keyOf, type TopicIdPartition } from "../metadata/commands.ts";
import { NO_LEADER, type PartitionState, type TopicState, type UplinkBookmark } from "../metadata/records.ts";
import { publishedOffsetOf } from "../metadata/uplink_scope.ts";
import type { UplinkContext } from "./context.ts";
import { pastDeletedMarkers, wasForwarded } from "./deleted_runs.ts";
import type { Progress, StoredProgress } from "./progress.ts";
import { ResumeSearch, type SourceLog } from "./resume.ts";
import { endOfSpan, isSameSpan, type Position } from "./span.ts";

/** A partition that is forwarded, and how far it has been. */
export interface TrackedPartition {
  readonly topic: TopicState;
  readonly position: Position;
}

interface Checked {
  readonly position: Position;
  /** The partition's, when its log was compared with the progress. */
  readonly leaderEpoch: number;
  /** The remote's last position, then or since. */
  readonly head: Position;
  /** Set while the position is in a hole among the remote's records. The log is compared again where that ends. */
  readonly holeEndOffset?: number;
  readonly divergedOffset?: number;
  readonly caughtUpEpoch?: number;
}

export class Positions {
  readonly #checked = new Map<string, Checked>();
  /** How far a transaction whose outcome is not known may take each partition. */
  readonly #unconfirmed = new Map<string, Position>();

  constructor(
    private readonly context: Pick<UplinkContext, "host" | "metadata" | "router" | "problems">,
    private readonly hasDeadLetter: (partition: TopicIdPartition, offset: number) => boolean,
    private readonly hasClone: () => boolean,
    private readonly confirmSender: () => Promise<void>,
    private readonly warn: (message: string) => void,
    private readonly signal: AbortSignal,
  ) {}

  /** Until the remote has been asked, this is what the last sender told the site. */
  of({ topicId, index }: TopicIdPartition): Position {
    return this.#checked.get(keyOf({ topicId, index }))?.position ??
      { topicId, index, offset: publishedOffsetOf(this.context.metadata.image, { topicId, index }) };
  }

  bookmarkOf(partition: TopicIdPartition): UplinkBookmark {
    const { image } = this.context.metadata;
    const published = image.uplink?.bookmarks?.[partition.topicId]?.[partition.index] ??
      { upgradeEpoch: this.#upgradeEpochOf(partition) };
    const checked = this.#checked.get(keyOf(partition));
    if (!checked) return published;
    const { position: { leaderEpoch, span, followsRemoval }, divergedOffset, caughtUpEpoch } = checked;
    const upgradeEpoch = span ? undefined : published.upgradeEpoch;
    return { leaderEpoch, spanId: span?.id, followsRemoval, upgradeEpoch, divergedOffset, caughtUpEpoch };
  }

  /** Whether `of(partition)` comes from the remote. */
  hasChecked(partition: TopicIdPartition): boolean {
    return this.#checked.has(keyOf(partition));
  }

  /** The offset below which the remote may have records, though it has not confirmed them. */
  unconfirmedOffsetOf(partition: TopicIdPartition): number {
    return this.#unconfirmed.get(keyOf(partition))?.offset ?? 0;
  }

  /** No record from here on may be sent before the next check, since the remote has some of them. */
  holeEndOffsetOf(partition: TopicIdPartition): number | undefined {
    return this.#checked.get(keyOf(partition))?.holeEndOffset;
  }

  /** A transaction may take the partition this far. */
  expect(position: Position): void {
    this.#unconfirmed.set(keyOf(position), position);
  }

  /** The remote is known to have no more than `of(partition)`. */
  confirm(partition: TopicIdPartition): void {
    this.#unconfirmed.delete(keyOf(partition));
  }

  /** Whether records may be forwarded from `of(partition)`. */
  isChecked(partition: TopicIdPartition, progress: Progress): boolean {
    const checked = this.#checked.get(keyOf(partition));
    const { head } = progress.of(partition);
    return checked !== undefined && checked.leaderEpoch === this.#stateOf(partition)?.leaderEpoch &&
      checked.head.offset === head.offset && checked.head.span?.id === head.span?.id &&
      checked.position.offset < (checked.holeEndOffset ?? Infinity);
  }

  /** Compares the log with the progress. Throws a `KafkaError`. */
  async check(topic: string, log: SourceLog, progress: Progress): Promise<void> {
    const { partition, leaderEpoch } = log;
    const stored = progress.of(partition);
    const { head } = stored;
    // A commit whose answer was lost is recognised even if its records have been removed since.
    const expected = this.#unconfirmed.get(keyOf(partition));
    if (expected?.span && expected.offset === head.offset && isSameSpan(expected.span, head.span)) this.move(expected);
    const { offset } = this.of(partition);
    const bookmark = { ...this.bookmarkOf(partition), offset };
    const { startOffset } = log.bounds;
    // The leader may know of a deletion that has yet to reach this node's metadata. A round trip brings that up to date.
    if (Math.max(offset, this.#stateOf(partition)?.startOffset ?? 0) < startOffset) await this.confirmSender();
    const found = await new ResumeSearch(this.context, log, bookmark, stored).run();
    // A sender that has been replaced would compare its successor's bookmark with progress that is older.
    if (!found || this.signal.aborted || leaderEpoch !== this.#stateOf(partition)?.leaderEpoch) return;
    const { unprovenOffset, holeEndOffset, ...reached } = found;
    const position = {
      ...reached,
      offset: pastDeletedMarkers(reached.offset, startOffset, this.#stateOf(partition)?.deletedRuns),
      followsRemoval: reached.span?.id === bookmark.spanId ? bookmark.followsRemoval : undefined,
    };
    const sentOffset = head.span ? endOfSpan(head.span) : stored.unmarked?.offset ?? 0;
    const divergedOffset = Math.max(position.offset, startOffset) < sentOffset ? sentOffset : undefined;
    const name = `${topic}-${partition.index}`;
    // Under an unchanged leader, this machine has been resumed from a snapshot, or has a clone.
    // A clone is reported as a problem of its own.
    const hasGoneBack = this.#checked.get(keyOf(partition))?.leaderEpoch !== leaderEpoch || !this.hasClone();
    const summary = offset > 0 && head.offset === 0
      ? `The progress topic at the remote knows nothing of ${name}, so all that it holds is forwarded again`
      : hasGoneBack && divergedOffset !== undefined && divergedOffset !== bookmark.divergedOffset &&
        `${name} has lost records that were forwarded, and is forwarded on from offset ${position.offset}`;
    const loss = { topic, partition: partition.index, records: null };
    if (summary) {
      await this.reportLoss({ kind: "diverged-history", ...loss, summary });
      this.warn(summary);
    }
    if (this.#lacksDeadLetters(offset, position, stored)) {
      const summary = `Records of ${name} were refused by the remote, and the site has lost their dead letters`;
      await this.reportLoss({ kind: "unforwarded-records", ...loss, summary });
    }
    await this.#reportRemoved(topic, log, offset, reached.offset, stored);
    if (unprovenOffset !== undefined) await this.#reportUnproven(topic, log, unprovenOffset, reached.offset);
    const caughtUpEpoch = position.offset >= log.bounds.highWatermark ? leaderEpoch : undefined;
    this.#checked.set(keyOf(partition), { position, leaderEpoch, head, holeEndOffset, divergedOffset, caughtUpEpoch });
  }

  /**
   * A sender that has been replaced unawares has old positions, and would take for a loss what its successor has forwarded
   * and the log has since dropped. So it asks the controller first. Throws a `KafkaError`.
   */
  async reportLoss(report: LossReport): Promise<void> {
    await this.confirmSender();
    await this.context.problems.reportLoss(report);
  }

  /** The search has passed these offsets. Those that are removed are a loss, unless they are proven to be the remote's. */
  async #reportRemoved(
    topic: string,
    { partition, bounds }: SourceLog,
    offset: number,
    endOffset: number,
    stored: StoredProgress,
  ): Promise<void> {
    const { uplink } = this.context.metadata.image;
    const removed = {
      offset: Math.max(offset, uplink?.reportedOffsets?.[keyOf(partition)] ?? 0),
      endOffset: Math.min(endOffset, bounds.startOffset),
    };
    // The sender itself removes the dead letters that it has resent.
    if (removed.offset >= removed.endOffset || partition.topicId === uplink?.deadLetters?.topicId) return;
    // A removal may end within a batch, whose fingerprint then stands for records that were never sent.
    const hasPassedHole = stored.spans.values()
      .some((span) => span.followsRemoval && removed.offset < span.startOffset && span.startOffset <= endOffset);
    if (!hasPassedHole && wasForwarded(removed, stored.chunks, this.#stateOf(partition)?.deletedRuns)) return;
    const summary = `Records of ${topic}-${partition.index} were removed, and may not have been forwarded: ` +
      "the remote's records for their offsets may be others if the site was put back to a copy or snapshot, " +
      "but not if its nodes merely restarted";
    await this.reportLoss({ kind: "unforwarded-records", topic, partition: partition.index, records: null, summary });
    this.warn(summary);
  }

  /** These offsets are passed over, since sending them would double the backlog of a disk that was put back. */
  async #reportUnproven(topic: string, log: SourceLog, offset: number, endOffset: number): Promise<void> {
    const { partition: { index }, bounds: { startOffset } } = log;
    const summary = `Offsets ${Math.max(offset, startOffset)} to ${endOffset - 1} of ${topic}-${index} may not have ` +
      "been forwarded, if the site was resumed from a snapshot. If the remote lacks those records, read them here " +
      "before retention removes them, and produce them to the topic again";
    await this.reportLoss({ kind: "diverged-history", topic, partition: index, records: null, summary });
    this.warn(summary);
  }

  /** A copy of the site may hold records that were refused after it was made, and so have no dead letters for them. */
  #lacksDeadLetters(offset: number, position: Position, { spans }: StoredProgress): boolean {
    if (position.offset <= offset) return false;
    for (let { span } = position; span && endOfSpan(span) > offset; span = spans.get(span.parentId ?? "")) {
      const { refusedOffset = -1 } = span;
      if (refusedOffset >= offset && !this.hasDeadLetter(position, refusedOffset)) return true;
    }
    return false;
  }

  /** The remote has committed this position. */
  move(position: Position): void {
    const checked = this.#checked.get(keyOf(position));
    if (!checked) return;
    const { leaderEpoch, holeEndOffset } = checked;
    this.#checked.set(keyOf(position), { leaderEpoch, position, head: position, holeEndOffset });
  }

  /** The log has shown that it is not the one that was checked. */
  invalidate(partition: TopicIdPartition): void {
    const checked = this.#checked.get(keyOf(partition));
    if (checked) this.#checked.set(keyOf(partition), { ...checked, leaderEpoch: NO_EPOCH });
  }

  forgetDeletedTopics(): void {
    const { topicsById } = this.context.metadata.image;
    for (const [key, { position }] of this.#checked) if (!topicsById.has(position.topicId)) this.#checked.delete(key);
    for (const [key, { topicId }] of this.#unconfirmed) if (!topicsById.has(topicId)) this.#unconfirmed.delete(key);
  }

  #stateOf(partition: TopicIdPartition): PartitionState | undefined {
    return this.context.metadata.image.partition(partition);
  }

  /** A node that is alone begins an epoch when it starts. Among several, an older one may have forwarded until now. */
  #upgradeEpochOf(partition: TopicIdPartition): number | undefined {
    const { image } = this.context.metadata;
    const state = image.partition(partition);
    return state && image.nodes.size === 1 ? state.leaderEpoch + Number(state.leader === NO_LEADER) : undefined;
  }
}
