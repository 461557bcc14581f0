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

interface Lane<Item> {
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
  readonly #lanes: Lane<Item>[];
  /** Where records without a key go, a batch to each in turn. */
  readonly #rota: Lane<Item>[];
  readonly #firstTurn: number;
  readonly #busy = new Set<Lane<Item>>();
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
    this.#lanes = partitions.map((_, partition) => ({ topic: name!, partition, batches: [], sequence: 0 }));
    const led = this.#lanes.filter(({ partition }) => partitions[partition].leaderId >= 0);
    this.#rota = led.length > 0 ? led : this.#lanes;
    this.#firstTurn = Math.floor(client.host.random.fraction() * this.#rota.length);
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
    const lane = this.#laneFor(record);
    const bytes = recordSizeBound(record);
    if (!lane.filling || lane.filling.bytes + bytes > this.#batchBytes) {
      lane.lingering?.abort();
      lane.batches.push(lane.filling = { records: [], mark: this.#givenBytes, bytes: 0 });
    }
    lane.filling.records.push(record);
    lane.filling.bytes += bytes;
    this.#givenBytes += bytes;
    this.givenCount++;
    if (!this.#busy.has(lane)) this.#drain(lane);
  }

  /** Counts all that came after the oldest record which waits, since a record may be a view that keeps more alive. */
  room(): Promise<void> {
    return this.#until(() =>
      this.#busy.values().every((lane) => this.#givenBytes - lane.batches[0].mark < WINDOW_BYTES)
    );
  }

  async flush(): Promise<void> {
    await this.#until(() => this.#busy.size === 0);
    // Brokers answer in order, and hang up on a client whose unanswered write they refuse.
    for (const broker of this.#unconfirmed) await broker.call(metadataApi, { topics: [] });
    this.#unconfirmed.clear();
  }

  #laneFor({ key }: Item): Lane<Item> {
    if (this.options.partition !== undefined) return this.#lanes[this.options.partition];
    if (key) return this.#lanes[partitionForKey(key, this.#lanes.length)];
    return this.#rota[(this.#firstTurn + Math.floor(this.#givenBytes / this.#batchBytes)) % this.#rota.length];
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

  async #drain(lane: Lane<Item>): Promise<void> {
    const { lingerMs } = this.options;
    this.#busy.add(lane);
    try {
      // Even without lingering, the records that are given in one go share a batch.
      await (lingerMs ? this.#linger(lane, lingerMs) : undefined);
      while (lane.batches.length > 0 && !this.failed.aborted) {
        const [batch] = lane.batches;
        if (lane.filling === batch) lane.filling = undefined;
        await this.#deliver(lane, batch.records);
        lane.batches.shift();
        this.#progress.notify();
      }
    } catch (error) {
      this.#failure ??= error;
      this.#failing.abort();
    }
    this.#busy.delete(lane);
    this.#progress.notify();
  }

  async #linger(lane: Lane<Item>, lingerMs: number): Promise<void> {
    const lingering = lane.lingering = new AbortController();
    using _closing = whenAborted(this.client.closed, () => lingering.abort());
    await sleep(this.client.host.clock, lingerMs, lingering.signal);
  }

  async #deliver(lane: Lane<Item>, records: readonly Item[]): Promise<void> {
    const { codec, deliveryTimeoutMs, onAcknowledged } = this.options;
    const batch = encodeBatch(records, {
      codec,
      ...this.identity && { ...this.identity, baseSequence: lane.sequence },
    });
    try {
      await this.client.retry(
        () => this.#leaders.at(lane, (leader) => this.#write(leader, lane, batch)),
        deliveryTimeoutMs ?? (this.acknowledgedCount > 0 ? OUTAGE_TIMEOUT_MS : undefined),
      );
    } catch (error) {
      if (!isRefusal(error, ErrorCode.MessageTooLarge, ErrorCode.RecordListTooLarge)) throw error;
      if (records.length === 1) {
        const message = `A record of ${batch.length} bytes is more than the topic takes`;
        throw new KafkaError(ErrorCode.MessageTooLarge, message, { cause: error });
      }
      const half = records.length >> 1;
      await this.#deliver(lane, records.slice(0, half));
      return await this.#deliver(lane, records.slice(half));
    }
    lane.sequence = sequenceAfter(lane.sequence, records.length);
    this.acknowledgedCount += records.length;
    onAcknowledged?.(records);
  }

  async #write(leader: BrokerConnection, lane: Lane<Item>, records: Uint8Array): Promise<void> {
    const { acks } = this.options;
    const topicData = [{ name: lane.topic, partitionData: [{ index: lane.partition, records }] }];
    const request = { acks, timeoutMs: REPLICATION_TIMEOUT_MS, topicData };
    if (acks !== 0) {
      acceptedByLeader((await leader.call(produceApi, request, CALL)).responses[0].partitionResponses[0], lane);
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
