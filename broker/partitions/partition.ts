import { Listeners } from "../../host/async.ts";
import type { Clock } from "../../host/mod.ts";
import { type BatchHeader, readBatchHeader, stampBatch, stampLogAppendTime } from "../../protocol/batch.ts";
import { ErrorCode, isRefusal, KafkaError } from "../../protocol/errors.ts";
import type { OffsetRange } from "../../storage/batch_walk.ts";
import type { DiskSpace } from "../../storage/disk_space.ts";
import { type EpochEnd, NO_EPOCH } from "../../storage/leader_epochs.ts";
import type { Log } from "../../storage/log.ts";
import { MAX_ACTIVE_PRODUCERS, RETRY_WINDOW_MS, type StoredBatch } from "../../storage/producers.ts";
import type { Volume } from "../../storage/volume.ts";
import type { TopicConfig } from "../config/mod.ts";
import type { IsrChange } from "../metadata/commands.ts";
import { minIsrOf } from "../metadata/min_isr.ts";
import { NO_LEADER, type NodeState, type PartitionState } from "../metadata/records.ts";
import { isInternalTopic, TRANSACTIONS_TOPIC } from "../metadata/topic_names.ts";
import { IsrTracker } from "./isr_tracker.ts";
import { fillGap } from "./offset_gap.ts";
import { OffsetWaiters } from "./offset_waiters.ts";
import { PartitionReader } from "./partition_reader.ts";
import type { ReplicaHealth } from "./replica_health.ts";

/** Room is made by whole segments, so none may be a large part of it, even before a node becomes a ring buffer. */
const MIN_SEGMENTS_PER_DISK = 32;
const DEAD_LETTER_SHARE = 1 / 4;

export interface PartitionId {
  readonly topicName: string;
  readonly topicId: string;
  readonly index: number;
}

export interface Appended {
  readonly baseOffset: number;
  readonly nextOffset: number;
  /** -1 unless the topic stamps records with the time of their append. */
  readonly logAppendTimeMs: number;
  /** Gives `None` once the batch may be acknowledged. After an error it may yet be committed, or may not. */
  acknowledged(timeoutMs: number): Promise<ErrorCode>;
}

/** What the partitions of one node share. */
export interface PartitionHome {
  readonly clock: Clock;
  readonly space: DiskSpace;
  readonly nodeId: number;
  readonly health: ReplicaHealth;
  readonly maxTransactionMs: number;
  node(nodeId: number): NodeState | undefined;
  /** Whether another node is refusing records for want of room. */
  isFull(nodeId: number): boolean;
  onIsrProposal(): void;
  /** Asks for the `update` that could not take full effect when it came. */
  onLeadershipDeferred(): void;
  /** Asks for another `update` after a while, since the disk refused what this one had to write. */
  onLeadershipFailed(): void;
}

/** This node's replica of a partition: its log, with the leadership and high watermark that govern it. */
export class Partition {
  config!: TopicConfig;
  state!: PartitionState;
  /** Another replica's repair waits until this one is compacted that far. */
  awaitedCleanOffset = 0;
  readonly reader: PartitionReader;
  /** Set exactly while this node acts as the leader. */
  #tracker?: IsrTracker;
  #isRewriting = false;
  #isForDeadLetters = false;
  /** Stored since the disk was last not full. */
  #bytesInReserve = 0;
  readonly #clock: Clock;
  readonly #watchers = new Listeners();
  readonly #logWatchers = new Listeners();
  readonly #awaitingCommit: OffsetWaiters;
  readonly #awaitingDisk: OffsetWaiters;

  constructor(
    private readonly home: PartitionHome,
    readonly id: PartitionId,
    readonly log: Log,
    readonly volume: Volume,
  ) {
    this.reader = new PartitionReader(this);
    this.#clock = home.clock;
    this.#awaitingCommit = new OffsetWaiters(this.#clock);
    this.#awaitingDisk = new OffsetWaiters(this.#clock);
    log.onDurable(() => {
      this.#logWatchers.notify();
      this.#advance();
    });
  }

  get name(): string {
    return `${this.id.topicName}-${this.id.index}`;
  }

  get isLeader(): boolean {
    return this.#tracker !== undefined;
  }

  get isFollowing(): boolean {
    return this.state.leader !== this.home.nodeId && this.state.leader !== NO_LEADER;
  }

  get leaderEpoch(): number {
    return this.state.leaderEpoch;
  }

  get highWatermark(): number {
    return this.log.highWatermark;
  }

  /** Below this, every transaction is decided. */
  get stableOffset(): number {
    return Math.max(this.log.stableOffset, Math.min(this.startOffset, this.highWatermark));
  }

  /** Of the first record that clients may read. */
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
    return this.home.space.isRefusing(this.volume) && !this.#mayUseReserve;
  }

  /** It is kept for committed offsets. Dead letters get a share, since retention waits for the uplink to get past them. */
  get #mayUseReserve(): boolean {
    const { home, id: { topicName } } = this;
    const hasShare = this.#isForDeadLetters &&
      this.#bytesInReserve < DEAD_LETTER_SHARE * home.space.reserveFor(this.volume);
    return hasShare || isInternalTopic(topicName);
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

  /** Calls back whenever the log has grown or more of it is durable. */
  watchLog(listener: () => void): Disposable {
    return this.#logWatchers.add(listener);
  }

  update(state: PartitionState, config: TopicConfig): void {
    const { home, log } = this;
    const leads = state.leader === home.nodeId && !this.#isRewriting && this.#fillGap(state);
    const isNewRole = leads !== this.isLeader || state.leaderEpoch !== this.state?.leaderEpoch;
    if (leads) log.keepDamagedTail();
    this.state = state;
    this.config = config;
    this.#isForDeadLetters = state.replicas.some((id) => home.node(id)?.uplink?.deadLetterTopic === this.id.topicName);
    log.configure({
      segmentBytes: Math.min(
        config["segment.bytes"],
        home.space.capacityOf(this.volume) / MIN_SEGMENTS_PER_DISK,
        // On a full disk, the reserve is all the room that there is for rewriting a segment.
        config["cleanup.policy"].includes("compact") ? home.space.reserveFor(this.volume) / 2 : Infinity,
      ),
      flushMessages: config["write.caching"] ? config["flush.messages"] : 1,
      flushMs: config["flush.ms"],
      maxTransactionMs: home.maxTransactionMs,
    });
    if (isNewRole) {
      this.#tracker = leads ? new IsrTracker(home.nodeId, log.endOffset) : undefined;
      this.#awaitingCommit.abandon(ErrorCode.NotLeaderOrFollower);
      this.#awaitingDisk.abandon(ErrorCode.NotLeaderOrFollower);
    }
    this.#tracker?.update(state, {
      minIsr: minIsrOf(state, config["min.insync.replicas"]),
      health: home.health,
      activeEpoch: (id) => {
        const canStore = !state.offline?.includes(id) && (this.#mayUseReserve || !home.isFull(id));
        return canStore && home.node(id)?.status === "active" ? home.node(id)?.epoch : undefined;
      },
      isFenced: (id) => home.node(id)?.status === "fenced" || (state.offline?.includes(id) ?? false),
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
    if (!this.isLeader) throw notLeader(this.name);
  }

  /** Returns the original if the batch is a retry. Throws if its producer may not write it now. */
  checkTurn(header: BatchHeader, { isFirstOfProducer } = { isFirstOfProducer: false }): StoredBatch | undefined {
    const { producers, transactions, endOffset, storage } = this.log;
    // With no state the producer may have expired, unless nothing was ever written.
    const original = producers.check(header, isFirstOfProducer || endOffset === 0);
    if (original) return original;
    if (!header.transactional && transactions.open.has(header.producerId)) {
      throw new KafkaError(ErrorCode.InvalidTxnState, `Producer ${header.producerId} has a transaction open`);
    }
    producers.expect(header);
    if (!producers.hasRoomFor(header, storage.runningMs(), transactions.open)) {
      // Every client retries after this code, and knows that the batch was not stored.
      throw new KafkaError(
        ErrorCode.NotEnoughReplicas,
        `${this.name} has ${MAX_ACTIVE_PRODUCERS} active producers, and takes another once one has been idle for ` +
          `${RETRY_WINDOW_MS / 60_000} minutes; use each producer for longer`,
      );
    }
  }

  /** Stamps a valid batch in place and stores it, unless it is a retry. Keeps no reference to it. */
  append(batch: Uint8Array, acks: -1 | 1, maxBytes = this.config["max.message.bytes"]): Appended {
    const { log, config, leaderEpoch } = this;
    this.checkLeader();
    if (batch.length > maxBytes && !this.#isUnlimited(readBatchHeader(batch))) {
      throw new KafkaError(
        ErrorCode.MessageTooLarge,
        `A batch of ${batch.length} bytes is over the max.message.bytes of ${maxBytes}`,
      );
    }
    const stampsTime = config["message.timestamp.type"] === "LogAppendTime";
    if (stampsTime) stampLogAppendTime(batch, this.#clock.wallMs());
    stampBatch(batch, log.endOffset, leaderEpoch);
    const header = readBatchHeader(batch);
    const nowMs = this.#clock.monotonicMs();
    const lacksReplicas = acks === -1 && !this.#tracker!.canCommit(nowMs);
    let original: StoredBatch | undefined;
    try {
      original = this.checkTurn(header);
    } catch (error) {
      // The same shortage may have kept out the batch before this one.
      throw lacksReplicas && isRefusal(error, ErrorCode.OutOfOrderSequenceNumber) ? this.#tooFewReplicas() : error;
    }
    if (!original) {
      if (lacksReplicas) throw this.#tooFewReplicas();
      this.#store(batch, header);
      this.#tracker!.appended(log.endOffset, nowMs);
      this.#logWatchers.notify();
      if (log.durableOffset === log.endOffset) this.#advance();
    }
    const { baseOffset, nextOffset, maxTimestamp } = original ?? header;
    return {
      baseOffset,
      nextOffset,
      logAppendTimeMs: stampsTime ? maxTimestamp : -1,
      acknowledged: (timeoutMs) => this.#whenReached(nextOffset, acks, leaderEpoch, timeoutMs),
    };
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

  followerStored(nodeId: number, nodeEpoch: number, durableOffset: number): void {
    this.#tracker?.stored(nodeId, nodeEpoch, durableOffset, this.#clock.monotonicMs());
    if (this.state.isr.includes(nodeId)) this.#advance();
    else this.reviewIsr();
  }

  /** Call now and then, since a follower falls out of sync by doing nothing. */
  reviewIsr(): void {
    const tracker = this.#tracker;
    if (!tracker) return;
    this.#advance();
    const nowMs = this.#clock.monotonicMs();
    if (tracker.review(this.highWatermark, nowMs)) this.home.onIsrProposal();
    if (!tracker.canCommit(nowMs)) this.#awaitingCommit.abandon(ErrorCode.NotEnoughReplicasAfterAppend);
  }

  /** Stores a batch of the leader's as it is. */
  appendCopy(batch: Uint8Array, header: BatchHeader): void {
    this.#store(batch, header);
    this.#logWatchers.notify();
  }

  /** Runs a follower's change to the log. Should this node be elected meanwhile, it leads only once that is done. */
  async rewrite(change: (log: Log) => Promise<void>): Promise<void> {
    this.#isRewriting = true;
    try {
      await change(this.log);
    } finally {
      this.#isRewriting = false;
      if (this.state.leader === this.home.nodeId) this.home.onLeadershipDeferred();
    }
  }

  /** No limit on size may keep a transaction from ending, or fail the retry of what is stored. */
  #isUnlimited(header: BatchHeader): boolean {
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
      this.home.onLeadershipFailed();
      return false;
    }
  }

  #store(batch: Uint8Array, header: BatchHeader): void {
    // A transaction that could not end would hold back retention, which is what makes room.
    if (!this.#mayUseReserve && !header.control) this.home.space.admit(this.volume, batch.length);
    if (this.#isForDeadLetters) {
      this.#bytesInReserve = this.home.space.isRefusing(this.volume) ? this.#bytesInReserve + batch.length : 0;
    }
    this.log.append(batch, header);
  }

  #whenReached(offset: number, acks: -1 | 1, leaderEpoch: number, timeoutMs: number): Promise<ErrorCode> {
    if (!this.isLeader || leaderEpoch !== this.leaderEpoch) return Promise.resolve(ErrorCode.NotLeaderOrFollower);
    if (offset <= (acks === 1 ? this.log.durableOffset : this.highWatermark)) return Promise.resolve(ErrorCode.None);
    return (acks === 1 ? this.#awaitingDisk : this.#awaitingCommit).wait(offset, timeoutMs);
  }

  #advance(): void {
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
