/** Checks, partitions and stores the records of one request to one topic, as a Kafka producer would. */
import type { Clock, Random } from "../../host/mod.ts";
import { BATCH_HEADER_BYTES } from "../../protocol/batch.ts";
import { ErrorCode, KafkaError } from "../../protocol/errors.ts";
import { partitionForKey } from "../../protocol/partitioner.ts";
import { encodeBatch, type NewRecord, recordSizeBound } from "../../protocol/records.ts";
import { timestampProblem } from "../../protocol/validate_batch.ts";
import { type WaitingWrites } from "../base/waiting_writes.ts";
import type { TopicConfig } from "../config/mod.ts";
import { topicConfig } from "../metadata/config_layers.ts";
import type { Batcher } from "./batcher.ts";
import { checkPartition, findOrCreateTopic, type TopicAccess } from "./find_topic.ts";
import { NO_LEADER, type TopicState } from "../metadata/records.ts";
import { checkTopicName, refuseIfInternal } from "../metadata/topic_names.ts";
import { timestampBoundsOf } from "../partitions/timestamp_bounds.ts";
import type { Access } from "../security/access.ts";

interface Dependencies extends TopicAccess {
  readonly host: { readonly random: Random; readonly clock: Clock };
  readonly nodeId: number;
  readonly batcher: Batcher;
  readonly requestMemory: { readonly waitingWrites: WaitingWrites };
}

/** What the objects of a record take, besides its bytes. */
const RECORD_OVERHEAD_BYTES = 128;

/** A record without a key, for a compacted topic. */
export class MissingKeyError extends KafkaError {
  constructor(message: string) {
    super(ErrorCode.InvalidRecord, message);
  }
}

/** A topic that does not exist is created only by `open`, so that records which fail `check` create nothing. */
export class TopicWriter {
  readonly maxBatchBytes: number;
  readonly #config: TopicConfig;
  #topic?: TopicState;
  #keylessPartition?: number;
  /** Records that arrive together share a timestamp, which spares reading the clock for each. */
  #acceptedTimestamp?: number;

  constructor(private readonly dependencies: Dependencies, private readonly access: Access, readonly name: string) {
    const { config, metadata: { image }, nodeId, replicas } = dependencies;
    this.#topic = image.topics.get(name);
    if (!this.#topic) checkTopicName(name);
    refuseIfInternal(name);
    this.#config = this.#topic
      ? replicas.configOf(this.#topic)
      : topicConfig(config, image, nodeId, { name, overrides: {} });
    this.maxBatchBytes = this.#config["max.message.bytes"];
  }

  /** `what` names the record in an error. */
  check(record: NewRecord, partition: number | null | undefined, what: () => string): void {
    const { settings } = this.dependencies.config;
    if (record.key === null && this.#config["cleanup.policy"].includes("compact")) {
      throw new MissingKeyError(`${what()} has no key, which a compacted topic needs`);
    }
    if (record.timestamp !== this.#acceptedTimestamp) {
      const bounds = timestampBoundsOf(this.#config, this.dependencies.host.clock);
      const problem = bounds && timestampProblem(record.timestamp, bounds);
      if (problem) throw new KafkaError(ErrorCode.InvalidTimestamp, `${what()} ${problem}`);
      this.#acceptedTimestamp = record.timestamp;
    }
    const count = this.#topic?.partitions.length ??
      (settings["auto.create.topics.enable"] ? settings["num.partitions"] : Infinity);
    checkPartition(this.name, count, partition ?? 0);
    if (recordSizeBound(record) + BATCH_HEADER_BYTES <= this.maxBatchBytes) return;
    const { length } = encodeBatch([record]);
    if (length <= this.maxBatchBytes) return;
    throw new KafkaError(
      ErrorCode.MessageTooLarge,
      `${what()} takes ${length} bytes, over the topic's max.message.bytes of ${this.maxBatchBytes}`,
    );
  }

  get isOpen(): boolean {
    return this.#topic !== undefined;
  }

  get topicId(): string {
    return this.#topic!.id;
  }

  get partitionCount(): number {
    return this.#topic!.partitions.length;
  }

  /** Must come before `partitionFor` and `write`. Takes the records that wait for it, and their room, as `write` does. */
  async open(records: readonly NewRecord[], room?: Room): Promise<void> {
    if (this.#topic) return;
    using _held = await this.hold(undefined, records, room);
    this.#topic ??= await findOrCreateTopic(this.dependencies, this.name, this.access);
  }

  /** The keyless records of one request stay together, and so in order. */
  partitionFor({ key }: Pick<NewRecord, "key">, wanted?: number | null, count = this.partitionCount): number {
    checkPartition(this.name, count, wanted ?? 0);
    if (wanted !== undefined && wanted !== null) return wanted;
    if (key) return partitionForKey(key, count);
    return this.#keylessPartition ??= this.#anyPartitionWithLeader();
  }

  #anyPartitionWithLeader(): number {
    const { partitions } = this.#topic!;
    const first = Math.floor(this.dependencies.host.random.fraction() * partitions.length);
    for (let i = 0; i < partitions.length; i++) {
      const index = (first + i) % partitions.length;
      if (partitions[index].leader !== NO_LEADER) return index;
    }
    return first;
  }

  /**
   * Sends one batch after another and stops at a failure, so that what is stored is always the first of the records.
   * Their `room` is given back as soon as they count as a waiting write, which is before any wait for the leader.
   */
  async write(index: number, records: readonly NewRecord[], room?: Room): Promise<Written> {
    const { dependencies: { batcher }, maxBatchBytes } = this;
    const offsets: number[] = [];
    let held: Disposable | undefined;
    let sentCount = 0;
    try {
      const holding = this.hold(index, records, room);
      if (holding) held = await holding;
      for (const batch of splitToFit(records, maxBatchBytes)) {
        sentCount = batch.length;
        const baseOffset = await batcher.write({ topicId: this.#topic!.id, index }, batch, maxBatchBytes);
        for (let i = 0; i < batch.length; i++) offsets.push(baseOffset + i);
      }
      return { offsets, unconfirmedCount: 0 };
    } catch (error) {
      return { offsets, ...failureOf(error, sentCount) };
    } finally {
      held?.[Symbol.dispose]();
    }
  }

  /** Counts the records as a waiting write. Without an index, they wait for their topic to be created. */
  hold(index: number | undefined, records: readonly NewRecord[], room?: Room): Disposable | Promise<Disposable> {
    const { metadata, requestMemory: { waitingWrites } } = this.dependencies;
    const bytes = records.reduce((sum, record) => sum + heldBytesOf(record), 0);
    const small = room ? undefined : waitingWrites.trySmall(bytes);
    return small ?? waitingWrites.admit({
      target: `${this.name} ${index}`,
      bytes,
      isBorrowing: room?.isBorrowed ?? false,
      isLeaderless: () =>
        index !== undefined && metadata.image.partition({ topicId: this.#topic!.id, index })?.leader === NO_LEADER,
    }).finally(() => room?.giveBack());
  }
}

/** Where records are counted until they are a waiting write. */
export interface Room {
  /** Whether other requests may be waiting for it. */
  readonly isBorrowed: boolean;
  giveBack(): void;
}

/** What a record takes while it waits: itself, and its copy in a batch. */
export function heldBytesOf(record: NewRecord): number {
  return 2 * recordSizeBound(record) + RECORD_OVERHEAD_BYTES;
}

export interface Written {
  /** Of the records that are stored. */
  readonly offsets: readonly number[];
  /** Why the rest are not known to be stored. */
  readonly error?: KafkaError;
  /** How many of the rest may be stored all the same. */
  readonly unconfirmedCount: number;
}

/** `sentCount` is how many records were in flight. Anything but a refusal is thrown on. */
export function failureOf(error: unknown, sentCount: number): Omit<Written, "offsets"> {
  if (!(error instanceof KafkaError)) throw error;
  return { error, unconfirmedCount: error.code === ErrorCode.RequestTimedOut ? sentCount : 0 };
}

export function splitToFit(records: readonly NewRecord[], maxBatchBytes: number): (readonly NewRecord[])[] {
  if (records.length === 1) return [records];
  const batches: NewRecord[][] = [];
  let roomBytes = -1;
  for (const record of records) {
    const size = recordSizeBound(record);
    if (size > roomBytes) {
      batches.push([]);
      roomBytes = maxBatchBytes - BATCH_HEADER_BYTES;
    }
    batches.at(-1)!.push(record);
    roomBytes -= size;
  }
  return batches;
}
