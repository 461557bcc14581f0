/**
 * Writes to one topic. Each partition has one batch in flight, and the next fills meanwhile. So order holds across
 * retries, and with acks=all the sequence numbers let a new leader recognise a batch that it already has.
 */
import { Listeners, sleep, whenAborted } from "../../host/async.ts";
import { Backoff, retry } from "../../host/retry.ts";
import type { Codec } from "../batch.ts";
import { ErrorCode, isRefusal, KafkaError } from "../errors.ts";
import { initProducerIdApi } from "../messages/init_producer_id.ts";
import { metadataApi } from "../messages/metadata.ts";
import { produceApi } from "../messages/produce.ts";
import { partitionForKey } from "../partitioner.ts";
import { encodeBatch, type NewRecord, recordSizeBound, sequenceAfter } from "../records.ts";
import type { BrokerConnection } from "./broker_connection.ts";
import { type Client, OUTAGE_TIMEOUT_MS, requirePartition, type TopicMetadata } from "./client.ts";
import { acceptedByLeader, Leaders } from "./leaders.ts";
import { accepted } from "./refusals.ts";

const BATCH_BYTES = 512 * 1024;
const WINDOW_BYTES = 4 * 1024 * 1024;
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
  readonly records: Item[];
  /** How many bytes the producer had been given before the first of them. */
  readonly mark: number;
  bytes: number;
}

interface PartitionQueue<Item> {
  readonly topic: string;
  readonly partition: number;
  /** The first may be in flight. */
  readonly batches: Batch<Item>[];
  filling?: Batch<Item>;
  /** Ends the wait for more records. */
  lingering?: AbortController;
  sequence: number;
}

export class Producer<Item extends NewRecord = NewRecord> {
  givenCount = 0;
  acknowledgedCount = 0;
  #givenBytes = 0;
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
    this.#queues = partitions.map((_, partition) => ({ topic: name!, partition, batches: [], sequence: 0 }));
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

  /** The record's bytes must stay as they are. Call `room` every so often. */
  send(record: Item): void {
    const queue = this.#queueFor(record);
    const bytes = recordSizeBound(record);
    if (!queue.filling || queue.filling.bytes + bytes > this.#batchBytes) {
      queue.lingering?.abort();
      queue.batches.push(queue.filling = { records: [], mark: this.#givenBytes, bytes: 0 });
    }
    queue.filling.records.push(record);
    queue.filling.bytes += bytes;
    this.#givenBytes += bytes;
    this.givenCount++;
    if (!this.#busy.has(queue)) this.#drain(queue);
  }

  /** Counts all that came after the oldest record which waits, since a record may be a view that keeps more alive. */
  room(): Promise<void> {
    return this.#until(() =>
      this.#busy.values().every((queue) => this.#givenBytes - queue.batches[0].mark < WINDOW_BYTES)
    );
  }

  async flush(): Promise<void> {
    await this.#until(() => this.#busy.size === 0);
    // Brokers answer in order, and hang up on a client whose unanswered write they refuse.
    for (const broker of this.#unconfirmed) await broker.call(metadataApi, { topics: [] });
    this.#unconfirmed.clear();
  }

  #queueFor({ key }: Item): PartitionQueue<Item> {
    if (this.options.partition !== undefined) return this.#queues[this.options.partition];
    if (key) return this.#queues[partitionForKey(key, this.#queues.length)];
    return this
      .#roundRobin[(this.#firstTurn + Math.floor(this.#givenBytes / this.#batchBytes)) % this.#roundRobin.length];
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
      while (queue.batches.length > 0 && !this.failed.aborted) {
        const [batch] = queue.batches;
        if (queue.filling === batch) queue.filling = undefined;
        await this.#deliver(queue, batch.records);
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

  async #deliver(queue: PartitionQueue<Item>, records: readonly Item[]): Promise<void> {
    const { codec, deliveryTimeoutMs, onAcknowledged } = this.options;
    const batch = encodeBatch(records, {
      codec,
      ...this.identity && { ...this.identity, baseSequence: queue.sequence },
    });
    try {
      await this.client.retry(
        () => this.#leaders.at(queue, (leader) => this.#write(leader, queue, batch)),
        deliveryTimeoutMs ?? (this.acknowledgedCount > 0 ? OUTAGE_TIMEOUT_MS : undefined),
      );
    } catch (error) {
      if (!isRefusal(error, ErrorCode.MessageTooLarge, ErrorCode.RecordListTooLarge)) throw error;
      if (records.length === 1) {
        const message = `A record of ${batch.length} bytes is more than the topic takes`;
        throw new KafkaError(ErrorCode.MessageTooLarge, message, { cause: error });
      }
      const half = records.length >> 1;
      await this.#deliver(queue, records.slice(0, half));
      return await this.#deliver(queue, records.slice(half));
    }
    queue.sequence = sequenceAfter(queue.sequence, records.length);
    this.acknowledgedCount += records.length;
    onAcknowledged?.(records);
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
