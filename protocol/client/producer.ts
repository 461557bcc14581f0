/**
 * Writes to one topic. Each partition has one batch in flight, and the next fills meanwhile, so order holds across
 * retries. With acks=all the sequence numbers let a new leader recognise a batch that it already has. They also make it
 * refuse one that is out of turn, so full batches may then follow the first without waiting for its answer.
 */
import { Listeners, sleep, whenAborted } from "../../host/async.ts";
import { Backoff, retry } from "../../host/retry.ts";
import { type Codec, readBatchHeader } from "../batch.ts";
import { ErrorCode, isRefusal, KafkaError } from "../errors.ts";
import { initProducerIdApi } from "../messages/init_producer_id.ts";
import { metadataApi } from "../messages/metadata.ts";
import { produceApi } from "../messages/produce.ts";
import { partitionForKey } from "../partitioner.ts";
import {
  BatchBuilder,
  type BatchOptions,
  encodeBatch,
  type NewRecord,
  recordsIn,
  recordSizeBound,
  sequenceAfter,
} from "../records.ts";
import { free } from "../writer.ts";
import type { BrokerConnection } from "./broker_connection.ts";
import { type Client, OUTAGE_TIMEOUT_MS, requirePartition, type TopicMetadata } from "./client.ts";
import { acceptedByLeader, Leaders } from "./leaders.ts";
import { accepted } from "./refusals.ts";

const BATCH_BYTES = 512 * 1024;
const WINDOW_BYTES = 4 * 1024 * 1024;
/** Of one partition. A broker recognises the last five. */
const MAX_BATCHES_IN_FLIGHT = 4;
const REPLICATION_TIMEOUT_MS = 10_000;
/** A leader that has lost power closes no socket. The last version that names topics is 12. */
const CALL = { timeoutMs: REPLICATION_TIMEOUT_MS + 5000, maxVersion: 12 };
/** Apache Kafka calls a topic unknown while it is creating it. */
const CREATION_MS = 5000;
const CREATION_RETRY_MS = 100;

export interface ProducerOptions<Item> {
  readonly acks: -1 | 0 | 1;
  readonly codec: Codec;
  /** For all records, in place of the one that the key gives. */
  readonly partition?: number;
  readonly batchBytes?: number;
  readonly lingerMs?: number;
  readonly deliveryTimeoutMs?: number;
  onAcknowledged?(records: readonly Item[]): void;
}

interface Batch<Item> {
  readonly builder: BatchBuilder;
  readonly baseSequence: number;
  /** Kept only for `onAcknowledged`. */
  readonly items: Item[];
  /** The sum of `recordSizeBound`. */
  bytes: number;
  encoded?: Uint8Array;
  /** Whether it was stored, if it has been sent ahead of its turn. */
  sentAhead?: Promise<boolean>;
}

interface PartitionQueue<Item> {
  readonly topic: string;
  readonly partition: number;
  /** The first few may be in flight. */
  readonly batches: Batch<Item>[];
  filling?: Batch<Item>;
  /** Ends the wait for more records. */
  lingering?: AbortController;
  /** Of the first record of the batch that is filling, or of the next batch. */
  sequence: number;
  /** Batches tend to be alike, and one that starts large enough is never moved. */
  lastBatchBytes: number;
}

export class Producer<Item extends NewRecord = NewRecord> {
  givenCount = 0;
  acknowledgedCount = 0;
  #givenBytes = 0;
  #acknowledgedBytes = 0;
  readonly #batchBytes: number;
  #failure?: unknown;
  readonly #failing = new AbortController();
  readonly #queues: PartitionQueue<Item>[];
  /** Where records without a key go, a batch to each in turn. */
  readonly #roundRobin: PartitionQueue<Item>[];
  readonly #firstTurn: number;
  readonly #busy = new Set<PartitionQueue<Item>>();
  readonly #progress = new Listeners();
  readonly #leaders: Leaders;
  /** Those that were sent something which they do not answer. */
  readonly #unconfirmed = new Set<BrokerConnection>();

  private constructor(
    private readonly client: Client,
    { name, partitions }: TopicMetadata,
    private readonly identity: { producerId: number; producerEpoch: number } | undefined,
    private readonly options: ProducerOptions<Item>,
  ) {
    this.#batchBytes = options.batchBytes ?? BATCH_BYTES;
    this.#leaders = new Leaders(client);
    this.#queues = partitions.map((_, partition) => ({
      topic: name!,
      partition,
      batches: [],
      sequence: 0,
      lastBatchBytes: 0,
    }));
    const led = this.#queues.filter(({ partition }) => partitions[partition].leaderId >= 0);
    this.#roundRobin = led.length > 0 ? led : this.#queues;
    this.#firstTurn = Math.floor(client.host.random.fraction() * this.#roundRobin.length);
  }

  /** Creates the topic if the cluster does that by itself. Disposing of the client ends the producer. */
  static async open<Item extends NewRecord>(
    client: Client,
    name: string,
    options: ProducerOptions<Item>,
  ): Promise<Producer<Item>> {
    const topic = await createdTopic(client, name);
    if (options.partition !== undefined) requirePartition(topic, options.partition);
    const identity = options.acks !== -1 ? undefined : await client.retry(async () => {
      const request = { transactionalId: null, transactionTimeoutMs: 0 };
      const { producerId, producerEpoch } = accepted(await (await client.any()).call(initProducerIdApi, request));
      return { producerId, producerEpoch };
    });
    return new Producer(client, topic, identity, options);
  }

  /** Aborts when a record cannot be delivered. No more are sent then, and `room` and `flush` throw why. */
  get failed(): AbortSignal {
    return this.#failing.signal;
  }

  get partitionCount(): number {
    return this.#queues.length;
  }

  /** Where a record with this key would go now. */
  partitionFor(key: Uint8Array | null): number {
    if (this.options.partition !== undefined) return this.options.partition;
    if (key) return this.#queues.length === 1 ? 0 : partitionForKey(key, this.#queues.length);
    const turn = this.#firstTurn + Math.floor(this.#givenBytes / this.#batchBytes);
    return this.#roundRobin[turn % this.#roundRobin.length].partition;
  }

  /** Copies the record's bytes. Call `room` every so often. */
  send(record: Item, partition = this.partitionFor(record.key)): void {
    const queue = this.#queues[partition];
    const bytes = recordSizeBound(record);
    const batch = queue.filling && queue.filling.bytes + bytes <= this.#batchBytes
      ? queue.filling
      : this.#startBatch(queue, bytes);
    batch.builder.add(record);
    if (this.options.onAcknowledged) batch.items.push(record);
    batch.bytes += bytes;
    this.#givenBytes += bytes;
    this.givenCount++;
  }

  room(): Promise<void> {
    return this.#until(() => this.#givenBytes - this.#acknowledgedBytes < WINDOW_BYTES);
  }

  async flush(): Promise<void> {
    await this.#until(() => this.#busy.size === 0);
    // Brokers answer in order, and hang up on a client whose unanswered write they refuse.
    for (const broker of this.#unconfirmed) await broker.call(metadataApi, { topics: [] });
    this.#unconfirmed.clear();
  }

  #startBatch(queue: PartitionQueue<Item>, firstBytes: number): Batch<Item> {
    queue.lingering?.abort();
    this.#closeBatch(queue);
    const builder = new BatchBuilder(Math.max(firstBytes, queue.lastBatchBytes));
    const batch = queue.filling = { builder, baseSequence: queue.sequence, items: [], bytes: 0 };
    queue.batches.push(batch);
    if (!this.#busy.has(queue)) this.#drain(queue);
    return batch;
  }

  #closeBatch(queue: PartitionQueue<Item>): void {
    if (!queue.filling) return;
    queue.sequence = sequenceAfter(queue.sequence, queue.filling.builder.count);
    queue.lastBatchBytes = Math.min(queue.filling.bytes, this.#batchBytes);
    queue.filling = undefined;
  }

  /** After a failure it waits for the batches in flight, so that `acknowledgedCount` is final. */
  async #until(condition: () => boolean): Promise<void> {
    while (this.failed.aborted ? this.#busy.size > 0 : !condition()) {
      for (const { lingering } of this.#busy) lingering?.abort(); // No record can come while the caller waits.
      const { promise, resolve } = Promise.withResolvers<void>();
      using _listener = this.#progress.add(resolve);
      await promise;
    }
    if (this.failed.aborted) throw this.#failure;
  }

  async #drain(queue: PartitionQueue<Item>): Promise<void> {
    const { lingerMs } = this.options;
    this.#busy.add(queue);
    try {
      // Even without lingering, the records that are given in one go share a batch.
      await (lingerMs ? this.#linger(queue, lingerMs) : undefined);
      // It has just stored a batch. A broker that does not know the producer takes any sequence number, even out of turn.
      let leader: BrokerConnection | undefined;
      while (queue.batches.length > 0) {
        const [batch] = queue.batches;
        if (leader && this.identity && !this.failed.aborted) this.#sendAhead(queue, leader);
        if (batch.sentAhead && await batch.sentAhead) {
          this.#acknowledge(batch.builder.count, batch.items);
        } else {
          if (batch.sentAhead) await this.#recallSentAhead(queue);
          if (this.failed.aborted) break;
          if (queue.filling === batch) this.#closeBatch(queue);
          leader = await this.#deliver(queue, this.#encoded(batch), batch.items);
        }
        free(batch.encoded!);
        this.#acknowledgedBytes += batch.bytes;
        queue.batches.shift();
        this.#progress.notify();
      }
    } catch (error) {
      this.#failure ??= error;
      this.#failing.abort();
    }
    this.#busy.delete(queue);
    this.#progress.notify();
  }

  async #linger(queue: PartitionQueue<Item>, lingerMs: number): Promise<void> {
    const lingering = queue.lingering = new AbortController();
    using _closing = whenAborted(this.client.closed, () => lingering.abort());
    await sleep(this.client.host.clock, lingerMs, lingering.signal);
  }

  /** A batch that fails here is delivered in its turn, which finds out why. */
  #sendAhead(queue: PartitionQueue<Item>, leader: BrokerConnection): void {
    for (const batch of queue.batches.slice(0, MAX_BATCHES_IN_FLIGHT)) {
      if (batch === queue.filling) return;
      batch.sentAhead ??= this.#write(leader, queue, this.#encoded(batch)).then(() => true, () => false);
    }
  }

  /** Each will be sent again, and be recognised if it was stored. */
  async #recallSentAhead({ batches }: PartitionQueue<Item>): Promise<void> {
    await Promise.all(batches.map(({ sentAhead }) => sentAhead));
    for (const batch of batches) batch.sentAhead = undefined;
  }

  #encoded(batch: Batch<Item>): Uint8Array {
    return batch.encoded ??= batch.builder.finish(this.#optionsAt(batch.baseSequence));
  }

  #optionsAt(baseSequence: number): BatchOptions {
    return { codec: this.options.codec, ...this.identity && { ...this.identity, baseSequence } };
  }

  /** Returns the connection that has stored it, unless it was too large and went in parts, as the next may have to. */
  async #deliver(
    queue: PartitionQueue<Item>,
    batch: Uint8Array,
    items: readonly Item[],
  ): Promise<BrokerConnection | undefined> {
    const { recordCount, baseSequence } = readBatchHeader(batch);
    try {
      const leader = await this.client.retry(
        () => this.#leaders.at(queue, (leader) => this.#write(leader, queue, batch).then(() => leader)),
        this.options.deliveryTimeoutMs ?? (this.acknowledgedCount > 0 ? OUTAGE_TIMEOUT_MS : undefined),
      );
      this.#acknowledge(recordCount, items);
      return leader;
    } catch (error) {
      if (!isRefusal(error, ErrorCode.MessageTooLarge, ErrorCode.RecordListTooLarge)) throw error;
      if (recordCount === 1) {
        const message = `A record of ${batch.length} bytes is more than the topic takes`;
        throw new KafkaError(ErrorCode.MessageTooLarge, message, { cause: error });
      }
    }
    const records = [...recordsIn(batch)];
    for (const [start, end] of [[0, recordCount >> 1], [recordCount >> 1, recordCount]]) {
      const half = encodeBatch(records.slice(start, end), this.#optionsAt(sequenceAfter(baseSequence, start)));
      await this.#deliver(queue, half, items.slice(start, end));
    }
  }

  #acknowledge(count: number, items: readonly Item[]): void {
    this.acknowledgedCount += count;
    this.options.onAcknowledged?.(items);
  }

  async #write(leader: BrokerConnection, queue: PartitionQueue<Item>, records: Uint8Array): Promise<void> {
    const { acks } = this.options;
    const topicData = [{ name: queue.topic, partitionData: [{ index: queue.partition, records }] }];
    const request = { acks, timeoutMs: REPLICATION_TIMEOUT_MS, topicData };
    if (acks !== 0) {
      acceptedByLeader((await leader.call(produceApi, request, CALL)).responses[0].partitionResponses[0], queue);
    } else {
      this.#unconfirmed.add(leader);
      await leader.send(produceApi, request, CALL);
    }
  }
}

function createdTopic(client: Client, name: string): Promise<TopicMetadata> {
  const policy = {
    backoff: new Backoff(CREATION_RETRY_MS),
    timeoutMs: CREATION_MS,
    signal: client.closed,
    // A topic is unknown until its creation has reached this broker. `client.retry` deals with every other error.
    isRetriable: (error: unknown) => isRefusal(error, ErrorCode.UnknownTopicOrPartition),
  };
  return retry(client.host.clock, policy, () => client.retry(() => client.topic(name, { mayCreate: true })));
}
