/**
 * `Replicas` opens a `Partition` for each replica that the metadata gives this node, and passes it every change. Clients
 * write through `Partition.produce` and read through fetch.ts. While the node leads, an `IsrTracker` follows the other
 * replicas, and from it the partition advances the high watermark and answers the writes that wait.
 *
 * What must hold:
 * - A write is acknowledged only in the leader epoch in which it was appended, once it is durable on the leader (acks=1)
 *   or below the high watermark (acks=all).
 * - The high watermark passes only what the leader and every member of the ISR, present or proposed, have made durable.
 * - An append is synchronous, from the leader check to the log, so no change of leader can come in between.
 */
import { Listeners } from "../../host/async.ts";
import { invariant } from "../../host/invariant.ts";
import type { Clock } from "../../host/mod.ts";
import { type BatchHeader, readBatchHeader, stampBatch, stampLogAppendTime } from "../../protocol/batch.ts";
import type { Stretch } from "../../protocol/client/stretch.ts";
import { ErrorCode, isRefusal, KafkaError } from "../../protocol/errors.ts";
import type { OffsetRange } from "../../storage/batch_walk.ts";
import { batchesToAppend } from "../../storage/copied_batches.ts";
import type { DiskSpace } from "../../storage/disk_space.ts";
import { type EpochEnd, NO_EPOCH } from "../../storage/leader_epochs.ts";
import type { Log } from "../../storage/log.ts";
import type { StoredBatch } from "../../storage/producers.ts";
import type { Volume } from "../../storage/volume.ts";
import type { Traffic } from "../base/traffic.ts";
import type { TopicConfig } from "../config/mod.ts";
import type { IsrChange, TopicIdPartition } from "../metadata/commands.ts";
import { refusedForCopy } from "../metadata/copies.ts";
import { minIsrOf } from "../metadata/min_isr.ts";
import { NO_LEADER, type NodeState, type PartitionState } from "../metadata/records.ts";
import { TRANSACTIONS_TOPIC } from "../metadata/topic_names.ts";
import type { BackupHolds } from "./backup_holds.ts";
import { DiskAllowance } from "./disk_allowance.ts";
import { IsrTracker } from "./isr_tracker.ts";
import { fillGap } from "./offset_gap.ts";
import { type OffsetListener, OffsetWaiters } from "./offset_waiters.ts";
import { PartitionReader } from "./partition_reader.ts";
import { type BatchOptions, prepareBatch } from "./prepare_batch.ts";
import type { Recompressor } from "./recompressor.ts";
import type { ReplicaHealth } from "./replica_health.ts";
import { checkSequence } from "./sequence_check.ts";
import type { TrimQueue } from "./trim_queue.ts";

export interface NamedTopicIdPartition extends Readonly<TopicIdPartition> {
  readonly topicName: string;
}

/** A client's write of one batch. After an outcome other than `None`, the batch may or may not be committed later. */
export interface ClientWrite extends BatchOptions, OffsetListener {
  readonly acks: -1 | 1;
  readonly timeoutMs: number;
  /** Is called once the batch is known to be valid. Throws to refuse it, or returns a gate if its append must wait. */
  admit?(partition: Partition): AppendGate | undefined;
  /** Comes before the outcome. The time is -1 unless the topic stamps records with that of their append. */
  onAppended(baseOffset: number, logAppendTimeMs: number): void;
}

/** Calls `append` at a moment when the batch may be appended, if one comes, and deals with what that throws. */
export type AppendGate = (append: () => void) => void;

export interface Appended {
  readonly baseOffset: number;
  readonly nextOffset: number;
  /** Gives `None` once the batch may be acknowledged. After an error it may yet be committed, or may not. */
  acknowledged(timeoutMs: number): Promise<ErrorCode>;
}

export interface AppendedBatch {
  readonly batch: Uint8Array;
  readonly header: BatchHeader;
}

/** What the partitions of one node share. */
export interface PartitionContext {
  readonly clock: Clock;
  readonly space: DiskSpace;
  readonly trims: TrimQueue;
  readonly backupHolds: BackupHolds;
  readonly recompressor: Recompressor;
  readonly traffic: Traffic;
  readonly nodeId: number;
  readonly health: ReplicaHealth;
  readonly maxTransactionMs: number;
  node(nodeId: number): NodeState | undefined;
  /** Whether another node is refusing records for want of room. */
  isFull(nodeId: number): boolean;
  onIsrProposal(partition: Partition): void;
  /** Asks for another `update`, since this node was elected during a `rewrite` and can lead only now. */
  onLeadershipDeferred(partition: Partition): void;
  /** Asks for another `update` after a while, since the disk refused what this one had to write. */
  onLeadershipFailed(): void;
}

/** This node's replica of a partition: its log, with the leadership and high watermark that govern it. */
export class Partition {
  config!: TopicConfig;
  state!: PartitionState;
  /** Set for the downlink's copies, which only `appendStretch` may add to. */
  isReadOnly = false;
  readonly reader: PartitionReader;
  /** Set exactly while this node acts as the leader. */
  #tracker?: IsrTracker;
  #requestedCleanOffset = 0;
  #isRewriting = false;
  readonly #allowance: DiskAllowance;
  readonly #clock: Clock;
  readonly #watchers = new Listeners();
  readonly #appendWatchers = new Listeners<AppendedBatch>();
  readonly #durableWatchers = new Listeners();
  readonly #awaitingCommit: OffsetWaiters;
  readonly #awaitingDisk: OffsetWaiters;

  constructor(
    private readonly context: PartitionContext,
    readonly id: NamedTopicIdPartition,
    readonly log: Log,
    readonly volume: Volume,
  ) {
    this.reader = new PartitionReader(this);
    this.#allowance = new DiskAllowance(context, id, log, volume);
    this.#clock = context.clock;
    this.#awaitingCommit = new OffsetWaiters(this.#clock);
    this.#awaitingDisk = new OffsetWaiters(this.#clock);
    log.onDurable(() => {
      this.#durableWatchers.notify();
      this.#advanceHighWatermark();
    });
  }

  get name(): string {
    return `${this.id.topicName}-${this.id.index}`;
  }

  get isLeader(): boolean {
    return this.#tracker !== undefined;
  }

  get isFollowing(): boolean {
    return this.state.leader !== this.context.nodeId && this.state.leader !== NO_LEADER;
  }

  get leaderEpoch(): number {
    return this.state.leaderEpoch;
  }

  get highWatermark(): number {
    return this.log.highWatermark;
  }

  /** The last stable offset: below it, every transaction is decided. */
  get stableOffset(): number {
    return Math.max(this.log.stableOffset, Math.min(this.startOffset, this.highWatermark));
  }

  /** The first offset that clients may read. DeleteRecords moves it before any segment is removed. */
  get startOffset(): number {
    return Math.max(this.log.startOffset, Math.min(this.state.startOffset ?? 0, this.log.endOffset));
  }

  /** The offsets that were skipped after the latest loss, while the log holds any. They begin a leader epoch. */
  get gap(): OffsetRange | undefined {
    const { log, state: { gapEndOffset: endOffset = 0 } } = this;
    if (endOffset <= log.startOffset || endOffset > log.endOffset) return undefined;
    return { offset: log.epochs.endOf(log.epochs.at(endOffset - 1) - 1, endOffset).endOffset, endOffset };
  }

  get isOutOfRoom(): boolean {
    return this.#allowance.isOutOfRoom;
  }

  /** Whether retention and compaction must wait. Room for new records matters more than a backup. */
  get isHeldForBackup(): boolean {
    return this.context.backupHolds.isHolding && !this.context.space.shortage(this.volume);
  }

  /** Whether another replica's repair is waiting for this log to be compacted further. */
  get isCompactionRequested(): boolean {
    return this.log.marks.cleanOffset < this.#requestedCleanOffset;
  }

  get followerLags(): [nodeId: number, records: number][] {
    return this.#tracker?.lags ?? [];
  }

  get stalledFollowers(): number[] {
    return this.#tracker?.stalled ?? [];
  }

  get isrProposal(): IsrChange | undefined {
    return this.#tracker?.proposal;
  }

  /** Calls back whenever the high watermark or the leadership moves. */
  watch(listener: () => void): Disposable {
    return this.#watchers.add(listener);
  }

  /** Calls back with each batch that this node appends as the leader. The bytes are valid only during the call. */
  watchAppends(listener: (appended: AppendedBatch) => void): Disposable {
    return this.#appendWatchers.add(listener);
  }

  /** Calls back whenever more of a follower's log is durable. */
  watchDurable(listener: () => void): Disposable {
    return this.#durableWatchers.add(listener);
  }

  update(state: PartitionState, config: TopicConfig, { isReadOnly } = { isReadOnly: this.isReadOnly }): void {
    const { context, log } = this;
    const leads = state.leader === context.nodeId && !this.#isRewriting && this.#fillGap(state);
    const isNewRole = leads !== this.isLeader || state.leaderEpoch !== this.state?.leaderEpoch;
    if (leads) log.keepDamagedTail();
    this.state = state;
    this.config = config;
    this.isReadOnly = isReadOnly;
    this.#allowance.update(config, {
      isForDeadLetters: state.replicas.some((id) => context.node(id)?.uplink?.deadLetterTopic === this.id.topicName),
    });
    log.configure({
      segmentBytes: this.#allowance.segmentBytes,
      flushMessages: config["write.caching"] ? config["flush.messages"] : 1,
      flushMs: config["flush.ms"],
      maxTransactionMs: context.maxTransactionMs,
    });
    if (isNewRole) {
      this.#tracker = leads ? new IsrTracker(context.nodeId, log.endOffset) : undefined;
      this.#awaitingCommit.abandon(ErrorCode.NotLeaderOrFollower);
      this.#awaitingDisk.abandon(ErrorCode.NotLeaderOrFollower);
    }
    this.#tracker?.update(state, {
      minIsr: minIsrOf(state, config["min.insync.replicas"]),
      health: context.health,
      activeEpoch: (id) => {
        const canStore = !state.offline?.includes(id) && (this.#allowance.mayUseReserve || !context.isFull(id));
        return canStore && context.node(id)?.status === "active" ? context.node(id)?.epoch : undefined;
      },
      isFenced: (id) => context.node(id)?.status === "fenced" || (state.offline?.includes(id) ?? false),
    }, this.#clock.monotonicMs());
    if (isNewRole) this.#watchers.notify();
    this.reviewIsr();
  }

  /** Stops serving for good, ahead of the log's closing. */
  retire(): void {
    this.update({ ...this.state, leader: NO_LEADER }, this.config);
  }

  /** Throws unless this node leads, in the epoch that the client believes in, if it names one. */
  checkLeader(clientEpoch = NO_EPOCH): void {
    if (clientEpoch !== NO_EPOCH && clientEpoch !== this.leaderEpoch) {
      const code = clientEpoch < this.leaderEpoch ? ErrorCode.FencedLeaderEpoch : ErrorCode.UnknownLeaderEpoch;
      throw new KafkaError(code, `${this.name} is in leader epoch ${this.leaderEpoch}, not ${clientEpoch}`);
    }
    if (!this.isLeader) throw this.notLeader();
  }

  notLeader(): KafkaError {
    return notLeader(this.name);
  }

  /**
   * Every client's write, over Kafka or HTTP: validates the batch, puts it in the topic's codec, appends it, counts it and
   * waits for `acks`. A refusal is thrown synchronously, unless it comes after a gate. The batch is stamped in place, and
   * may be reused on return.
   *
   * A recompression that takes long returns a promise instead, which stands for that return or throw. Until it settles,
   * the caller must keep the batch as it is, and hold back the producer's later ones.
   */
  produce(batch: Uint8Array, header: BatchHeader, write: ClientWrite): Promise<void> | undefined {
    this.#checkWritable();
    return prepareBatch(this.context, this, batch, header, write, (prepared) => this.#admit(prepared, write));
  }

  /** For a batch of which only the header is at hand: if it is stored already, answers as `produce` would. */
  answerIfRetry(header: BatchHeader, write: ClientWrite): boolean {
    this.checkLeader();
    const original = this.log.producers.findOriginal(header);
    if (original) this.#answer(original, write);
    return original !== undefined;
  }

  /**
   * Stamps a valid batch in place and stores it, unless it is a retry. Keeps no reference to it. The broker's own records,
   * such as markers and committed offsets, enter here.
   */
  append(batch: Uint8Array, acks: -1 | 1, maxBytes = this.config["max.message.bytes"]): Appended {
    const { leaderEpoch } = this;
    const { baseOffset, nextOffset } = this.#append(batch, acks, maxBytes, this.#clock.monotonicMs());
    const acknowledged = (timeoutMs: number) => this.#whenReached(nextOffset, acks, leaderEpoch, timeoutMs);
    return { baseOffset, nextOffset, acknowledged };
  }

  /**
   * Stores a stretch of another log at its own offsets, as with acks=all, whatever the topic's limits and codec. What this
   * log has already is left out, so after a refusal, which may come midway, the same stretch can be given again.
   */
  appendStretch(stretch: Stretch): Appended {
    const { log, leaderEpoch } = this;
    const { endOffset: baseOffset } = log;
    const nowMs = this.#clock.monotonicMs();
    this.checkLeader();
    if (!this.#tracker!.canCommit(nowMs)) throw this.#tooFewReplicas();
    for (const batch of batchesToAppend(stretch, baseOffset)) {
      stampBatch(batch, log.endOffset, leaderEpoch);
      const header = readBatchHeader(batch);
      this.#storeAsLeader(batch, header, nowMs);
      this.context.traffic.countIn(this.id.topicId, batch.length, header.recordCount);
    }
    const { endOffset: nextOffset } = log;
    const acknowledged = (timeoutMs: number) => this.#whenReached(nextOffset, -1, leaderEpoch, timeoutMs);
    return { baseOffset, nextOffset, acknowledged };
  }

  whenCommitted(offset: number, timeoutMs: number): Promise<ErrorCode> {
    return this.#whenReached(offset, -1, this.leaderEpoch, timeoutMs);
  }

  /** Whether the high watermark is known to be no lower than any that an earlier leader reported. */
  get isWatermarkCurrent(): boolean {
    return this.highWatermark >= (this.#tracker?.epochStartOffset ?? Infinity);
  }

  /** The leader epoch in which `offset` was written, or will be. */
  epochAt(offset: number): number {
    return offset >= this.log.endOffset ? this.leaderEpoch : this.log.epochs.at(offset);
  }

  endOfEpoch(epoch: number): EpochEnd {
    if (epoch < 0 || epoch > this.leaderEpoch) return { epoch: NO_EPOCH, endOffset: -1 };
    const { epochs, endOffset } = this.log;
    return epoch === this.leaderEpoch ? { epoch, endOffset } : epochs.endOf(epoch, endOffset);
  }

  isFollowedBy(nodeId: number, leaderEpoch: number): boolean {
    return this.isLeader && leaderEpoch === this.leaderEpoch && this.state.replicas.includes(nodeId);
  }

  /** Whether writes wait for this follower, or are refused for want of replicas. */
  dependsOn(nodeId: number): boolean {
    return this.#tracker?.dependsOn(nodeId, this.#clock.monotonicMs()) ?? false;
  }

  recordFollowerOffset(nodeId: number, nodeEpoch: number, durableOffset: number): void {
    this.#tracker?.stored(nodeId, nodeEpoch, durableOffset, this.#clock.monotonicMs());
    if (this.state.isr.includes(nodeId)) this.#advanceHighWatermark();
    else this.reviewIsr();
  }

  /** Call now and then, since a follower falls out of sync by doing nothing. */
  reviewIsr(): void {
    const tracker = this.#tracker;
    if (!tracker) return;
    this.#advanceHighWatermark();
    const nowMs = this.#clock.monotonicMs();
    if (tracker.review(this.highWatermark, nowMs)) this.context.onIsrProposal(this);
    if (!tracker.canCommit(nowMs)) this.#awaitingCommit.abandon(ErrorCode.NotEnoughReplicasAfterAppend);
  }

  requestCompactionTo(offset: number): void {
    this.#requestedCleanOffset = Math.min(offset, this.log.endOffset);
  }

  /** Stores a batch of the leader's as it is. */
  appendCopy(batch: Uint8Array, header: BatchHeader): void {
    invariant(!this.isLeader, "A leader was given another leader's batch to copy");
    this.#store(batch, header);
    // With write caching, no sync has to come first.
    if (this.log.durableOffset === this.log.endOffset) this.#durableWatchers.notify();
  }

  /** Runs a follower's change to the log. Should this node be elected meanwhile, it leads only once that is done. */
  async rewrite(change: (log: Log) => Promise<void>): Promise<void> {
    this.#isRewriting = true;
    try {
      await change(this.log);
    } finally {
      this.#isRewriting = false;
      if (this.state.leader === this.context.nodeId) this.context.onLeadershipDeferred(this);
    }
  }

  #admit(batch: Uint8Array, write: ClientWrite): void {
    const gate = write.admit?.(this);
    if (!gate) return this.#appendAndWait(batch, write);
    const copy = batch.slice();
    gate(() => this.#appendAndWait(copy, write));
  }

  #appendAndWait(batch: Uint8Array, write: ClientWrite): void {
    const nowMs = this.#clock.monotonicMs();
    const stored = this.#append(batch, write.acks, this.config["max.message.bytes"], nowMs);
    this.context.traffic.countIn(this.id.topicId, batch.length, stored.nextOffset - stored.baseOffset);
    this.#answer(stored, write, nowMs);
  }

  #answer(stored: StoredBatch, write: ClientWrite, nowMs?: number): void {
    write.onAppended(stored.baseOffset, this.#stampsTime ? stored.maxTimestamp : -1);
    this.#awaitOffset(stored.nextOffset, write.acks, write.timeoutMs, write, nowMs);
  }

  /** Returns the batch as it is stored, which for a retry is the original. */
  #append(batch: Uint8Array, acks: -1 | 1, maxBytes: number, nowMs: number): StoredBatch {
    const { log, leaderEpoch } = this;
    this.checkLeader();
    if (this.isReadOnly) {
      const header = readBatchHeader(batch);
      if (!header.control) this.#checkWritable();
      // A marker with nothing to end must take no offset in a copy, and its transaction must still be able to finish.
      const { endOffset, transactions: { open } } = log;
      if (!open.has(header.producerId)) return { ...header, baseOffset: endOffset, nextOffset: endOffset };
    }
    if (batch.length > maxBytes && !this.#isExemptFromSizeLimit(readBatchHeader(batch))) {
      throw new KafkaError(
        ErrorCode.MessageTooLarge,
        `A batch of ${batch.length} bytes is over the max.message.bytes of ${maxBytes}`,
      );
    }
    if (this.#stampsTime) stampLogAppendTime(batch, this.#clock.wallMs());
    stampBatch(batch, log.endOffset, leaderEpoch);
    const header = readBatchHeader(batch);
    const lacksReplicas = acks === -1 && !this.#tracker!.canCommit(nowMs);
    let original: StoredBatch | undefined;
    try {
      original = checkSequence(this, header);
    } catch (error) {
      // The previous batch may have been refused for too few replicas, so give that code, which the producer retries.
      throw lacksReplicas && isRefusal(error, ErrorCode.OutOfOrderSequenceNumber) ? this.#tooFewReplicas() : error;
    }
    if (!original) {
      if (lacksReplicas) throw this.#tooFewReplicas();
      this.#storeAsLeader(batch, header, nowMs);
    }
    return original ?? header;
  }

  #storeAsLeader(batch: Uint8Array, header: BatchHeader, nowMs: number): void {
    const { log } = this;
    this.#store(batch, header);
    this.#tracker!.appended(log.endOffset, nowMs);
    this.#appendWatchers.notify({ batch, header });
    if (log.durableOffset === log.endOffset) this.#advanceHighWatermark();
  }

  #checkWritable(): void {
    if (this.isReadOnly) throw refusedForCopy({ name: this.id.topicName });
  }

  get #stampsTime(): boolean {
    return this.config["message.timestamp.type"] === "LogAppendTime";
  }

  /** No limit on size may keep a transaction from ending, or fail the retry of what is stored. */
  #isExemptFromSizeLimit(header: BatchHeader): boolean {
    return this.id.topicName === TRANSACTIONS_TOPIC || header.control || !!this.log.producers.findOriginal(header);
  }

  #tooFewReplicas(): KafkaError {
    const minIsr = minIsrOf(this.state, this.config["min.insync.replicas"]);
    return new KafkaError(
      ErrorCode.NotEnoughReplicas,
      `Fewer than ${minIsr} replicas of ${this.name} are running and in sync`,
    );
  }

  /** Returns whether the log has reached the end of the gap, as it must before this node leads. */
  #fillGap({ gapEndOffset = 0, leaderEpoch }: PartitionState): boolean {
    try {
      fillGap(this.log, gapEndOffset, leaderEpoch);
      return true;
    } catch (error) {
      if (!(error instanceof KafkaError)) throw error;
      this.context.onLeadershipFailed();
      return false;
    }
  }

  #store(batch: Uint8Array, header: BatchHeader): void {
    // A transaction that could not end would hold back retention, which is what makes room.
    if (!header.control) this.#allowance.admit(batch.length, this.isLeader);
    this.log.append(batch, header);
    this.#allowance.count(batch.length);
  }

  #whenReached(offset: number, acks: -1 | 1, leaderEpoch: number, timeoutMs: number): Promise<ErrorCode> {
    if (!this.isLeader || leaderEpoch !== this.leaderEpoch) return Promise.resolve(ErrorCode.NotLeaderOrFollower);
    return new Promise((onOutcome) => this.#awaitOffset(offset, acks, timeoutMs, { onOutcome }));
  }

  #awaitOffset(offset: number, acks: -1 | 1, timeoutMs: number, listener: OffsetListener, nowMs?: number): void {
    if (offset <= (acks === 1 ? this.log.durableOffset : this.highWatermark)) listener.onOutcome(ErrorCode.None);
    else (acks === 1 ? this.#awaitingDisk : this.#awaitingCommit).add(offset, timeoutMs, listener, nowMs);
  }

  #advanceHighWatermark(): void {
    const { log } = this;
    if (!this.#tracker) return;
    this.#awaitingDisk.reached(log.durableOffset);
    const offset = this.#tracker.committable(log.durableOffset, this.#clock.monotonicMs());
    if (offset <= log.highWatermark) return;
    log.raiseHighWatermark(offset);
    if (this.state.replicas.length > 1) log.saveWatermark();
    this.#awaitingCommit.reached(offset);
    this.#watchers.notify();
  }
}

export function notLeader(partitionName: string): KafkaError {
  return new KafkaError(ErrorCode.NotLeaderOrFollower, `This broker does not lead ${partitionName} at the moment`);
}
