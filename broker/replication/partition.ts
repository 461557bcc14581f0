import { Listeners } from "../../host/async.ts";
import { messageOf } from "../../host/mod.ts";
import { readBatchHeader, stampBatch, stampLogAppendTime } from "../../protocol/batch.ts";
import { ErrorCode, KafkaError } from "../../protocol/errors.ts";
import type { StorageContext } from "../../storage/context.ts";
import { type EpochEnd, NO_EPOCH } from "../../storage/leader_epochs.ts";
import type { Log } from "../../storage/log.ts";
import { type Batches, findByTime, findMaxTimestamp, type TimedOffset } from "../../storage/log_reader.ts";
import type { TopicConfig } from "../config/mod.ts";
import { NO_LEADER, type PartitionState } from "../metadata/records.ts";
import { OffsetWaiters } from "./offset_waiters.ts";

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

/** This node's replica of a partition: its log, with the leadership and high watermark that govern it. */
export class Partition {
  config!: TopicConfig;
  #state!: PartitionState;
  readonly #watchers = new Listeners();
  readonly #awaitingCommit: OffsetWaiters;
  readonly #awaitingDisk: OffsetWaiters;

  constructor(
    private readonly context: StorageContext,
    private readonly nodeId: number,
    readonly id: PartitionId,
    readonly log: Log,
  ) {
    this.#awaitingCommit = new OffsetWaiters(context.host.clock);
    this.#awaitingDisk = new OffsetWaiters(context.host.clock);
    log.onDurable = () => this.#advance();
  }

  get name(): string {
    return `${this.id.topicName}-${this.id.index}`;
  }

  get isLeader(): boolean {
    return this.#state.leader === this.nodeId;
  }

  get leaderEpoch(): number {
    return this.#state.leaderEpoch;
  }

  get highWatermark(): number {
    return this.log.highWatermark;
  }

  /** Calls back whenever the high watermark or the leadership moves. */
  watch(listener: () => void): Disposable {
    return this.#watchers.add(listener);
  }

  update(state: PartitionState, config: TopicConfig): void {
    const old: PartitionState | undefined = this.#state;
    this.#state = state;
    this.config = config;
    this.log.settings = {
      segmentBytes: config["segment.bytes"],
      flushMessages: config["write.caching"] ? config["flush.messages"] : 1,
      flushMs: config["flush.ms"],
    };
    if (state.leaderEpoch !== old?.leaderEpoch || state.leader !== old.leader) {
      this.#awaitingCommit.abandon(ErrorCode.NotLeaderOrFollower);
      this.#awaitingDisk.abandon(ErrorCode.NotLeaderOrFollower);
      this.#watchers.notify();
    }
    this.#advance();
  }

  /** Stops serving for good, ahead of the log's closing. */
  retire(): void {
    this.update({ ...this.#state, leader: NO_LEADER }, this.config);
  }

  /** Throws unless this node leads, in the epoch that the client believes in, if it names one. */
  checkLeader(clientEpoch = NO_EPOCH): void {
    if (clientEpoch !== NO_EPOCH && clientEpoch !== this.leaderEpoch) {
      const code = clientEpoch < this.leaderEpoch ? ErrorCode.FencedLeaderEpoch : ErrorCode.UnknownLeaderEpoch;
      throw new KafkaError(code, `${this.name} is in leader epoch ${this.leaderEpoch}, not ${clientEpoch}`);
    }
    if (!this.isLeader) throw notLeader(this.name);
  }

  /** Stamps a valid batch in place and stores it, unless it is a retry. Keeps no reference to it. */
  append(batch: Uint8Array, acks: -1 | 1): Appended {
    const { log, config } = this;
    this.checkLeader();
    if (batch.length > config["max.message.bytes"]) {
      throw new KafkaError(
        ErrorCode.MessageTooLarge,
        `A batch of ${batch.length} bytes is over the max.message.bytes of ${config["max.message.bytes"]}`,
      );
    }
    if (acks === -1 && this.#state.isr.length < this.#minIsr) {
      throw new KafkaError(ErrorCode.NotEnoughReplicas, `${this.name} has fewer than ${this.#minIsr} replicas in sync`);
    }
    const stampsTime = config["message.timestamp.type"] === "LogAppendTime";
    if (stampsTime) stampLogAppendTime(batch, this.context.host.clock.wallMs());
    stampBatch(batch, log.endOffset, this.leaderEpoch);
    const header = readBatchHeader(batch);
    const original = log.producers.check(header, log.endOffset);
    if (!original) {
      log.producers.expect(header);
      log.append(batch, header);
      this.#advance();
    }
    const { baseOffset, nextOffset, maxTimestamp } = original ?? header;
    const { leaderEpoch } = this;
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

  /** Committed batches from `offset`, or undefined if there are none or the first does not fit. */
  async read(offset: number, maxBytes: number, atLeastOne: boolean): Promise<Batches | undefined> {
    const { log } = this;
    if (offset < log.startOffset || offset > log.endOffset) {
      throw new KafkaError(
        ErrorCode.OffsetOutOfRange,
        `Offset ${offset} is out of range: ${this.name} starts at ${log.startOffset}, and ${this.highWatermark} is next`,
      );
    }
    if (offset >= this.highWatermark || (maxBytes <= 0 && !atLeastOne)) return undefined;
    const limits = { endOffset: this.highWatermark, maxBytes, atLeastOne };
    return await this.#readAsLeader(() => log.read(offset, limits), (batches) => batches?.slice[Symbol.dispose]());
  }

  /** The first committed record at or after a time, or with the greatest timestamp. */
  findRecord(timestamp: number | "greatest"): Promise<TimedOffset | undefined> {
    const { segments, highWatermark } = this.log;
    return this.#readAsLeader(() =>
      timestamp === "greatest"
        ? findMaxTimestamp(segments, highWatermark)
        : findByTime(segments, timestamp, highWatermark)
    );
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

  get #minIsr(): number {
    const { length } = this.#state.replicas;
    return Math.min(length, this.config["min.insync.replicas"] ?? (length >= 3 ? 2 : 1));
  }

  #whenReached(offset: number, acks: -1 | 1, leaderEpoch: number, timeoutMs: number): Promise<ErrorCode> {
    if (!this.isLeader || leaderEpoch !== this.leaderEpoch) return Promise.resolve(ErrorCode.NotLeaderOrFollower);
    if (offset <= (acks === 1 ? this.log.durableOffset : this.highWatermark)) return Promise.resolve(ErrorCode.None);
    return (acks === 1 ? this.#awaitingDisk : this.#awaitingCommit).wait(offset, timeoutMs);
  }

  #advance(): void {
    const { log } = this;
    if (!this.isLeader) return;
    this.#awaitingDisk.reached(log.durableOffset);
    if (log.durableOffset <= log.highWatermark) return;
    log.highWatermark = log.durableOffset;
    this.#awaitingCommit.reached(log.highWatermark);
    this.#watchers.notify();
  }

  /** While a read waits for the disk, leadership may move and retention may take its segment. */
  async #readAsLeader<T>(read: () => Promise<T>, discard?: (result: T) => void): Promise<T> {
    const { leaderEpoch, log: { startOffset } } = this;
    const isStillLeader = () => this.isLeader && this.leaderEpoch === leaderEpoch;
    try {
      const result = await read();
      if (isStillLeader()) return result;
      discard?.(result);
    } catch (error) {
      if (isStillLeader() && this.log.startOffset === startOffset) {
        if (error instanceof KafkaError) throw error;
        this.context.reportFault(error);
        throw new KafkaError(ErrorCode.KafkaStorageError, `Cannot read ${this.name}: ${messageOf(error)}`);
      }
    }
    throw notLeader(this.name); // Every client answers this by asking again.
  }
}

export function notLeader(partitionName: string): KafkaError {
  return new KafkaError(ErrorCode.NotLeaderOrFollower, `This broker does not lead ${partitionName} at the moment`);
}
