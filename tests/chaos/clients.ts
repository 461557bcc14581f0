/** The kafkajs side of the power-cut tests: a load that notes every promise it is given, and a full read-back. */
import { setTimeout as sleep } from "node:timers/promises";
import kafkajs from "kafkajs";
import { fingerprint, type Ledger, type Message, PROMISE_KINDS, type PromiseKind, type Survivors } from "./ledger.ts";
import { until } from "./until.ts";

export const TOPIC = "readings";
const PARTITIONS = [0, 1, 2, 3];
const SEGMENT_BYTES = 1024 * 1024;

/** Each is a connection with one request in flight. Partitions get both kinds, so that syncs are shared. */
const PRODUCER_ACKS = ["acks=all", "acks=1", "acks=all", "acks=1"] as const;

export async function createTopic(bootstrapServers: string): Promise<void> {
  await using connections = new AsyncDisposableStack();
  const admin = await connect(connections, client(bootstrapServers).admin());
  const configEntries = [{ name: "segment.bytes", value: `${SEGMENT_BYTES}` }];
  await admin.createTopics({ topics: [{ topic: TOPIC, numPartitions: PARTITIONS.length, configEntries }] });
}

/** Producers, and a consumer that tails them and commits. They keep going until the broker dies or this is disposed. */
export class Load implements AsyncDisposable {
  readonly #kafka: kafkajs.Kafka;
  readonly #ledger: Ledger;
  readonly #name: string;
  readonly #connections = new AsyncDisposableStack();
  readonly #workers: Promise<void>[];
  readonly #kindsSeen = new Set<PromiseKind>();
  #afterPromise?: (kind: PromiseKind) => void;
  #failure: unknown;
  #believing = true;
  #stopping = false;
  #sentRecords = 0;

  /** `name` is the consumer's group, and makes this load's records unlike any other's. */
  constructor(bootstrapServers: string, ledger: Ledger, name: string, startOffsets: number[]) {
    this.#kafka = client(bootstrapServers);
    this.#ledger = ledger;
    this.#name = name;
    this.#workers = [this.#tail(startOffsets), ...PRODUCER_ACKS.map((acks, index) => this.#produce(acks, index))]
      .map((worker) => worker.catch((error) => void (this.#failure ??= error)));
  }

  /** Waits until every kind of promise has been made, and then for `durationMs`. */
  async runFor(durationMs: number): Promise<void> {
    await this.#until("every kind of promise", () => this.#kindsSeen.size === PROMISE_KINDS.length);
    await sleep(durationMs);
  }

  /**
   * Calls `cutPower` the instant that the next promise of this kind arrives, when one made too early would still be
   * unsynced. The load goes on, but answers no longer reach the ledger: a machine without power sends none.
   */
  async cutAtNext(trigger: PromiseKind, cutPower: () => void): Promise<void> {
    this.#afterPromise = (kind) => {
      if (kind !== trigger) return;
      cutPower();
      this.#believing = false;
    };
    await this.#until(`the next ${trigger} promise`, () => !this.#believing);
  }

  async [Symbol.asyncDispose](): Promise<void> {
    this.#stopping = true;
    await Promise.all(this.#workers);
    await this.#connections.disposeAsync();
  }

  async #produce(witness: "acks=all" | "acks=1", firstTurn: number): Promise<void> {
    const producer = await connect(this.#connections, this.#kafka.producer());
    const acks = witness === "acks=all" ? -1 : 1;
    for (let turn = firstTurn; !this.#stopping; turn++) {
      const partition = turn % PARTITIONS.length;
      const messages = Array.from({ length: 1 + turn % 7 }, () => ({ ...this.#nextMessage(), partition }));
      const [{ baseOffset }] = await producer.send({ topic: TOPIC, acks, messages });
      this.#receive(witness, () => {
        for (const [index, message] of messages.entries()) {
          this.#ledger.noteRecord(witness, partition, Number(baseOffset) + index, fingerprint(message));
        }
      });
    }
  }

  /** Sizes vary so that batches end anywhere in a disk block, and many span two. */
  #nextMessage(): Message {
    const key = `${this.#name}:${this.#sentRecords++}`;
    return { key: Buffer.from(key), value: Buffer.alloc(this.#sentRecords * 37 % 1500, key) };
  }

  async #tail(startOffsets: number[]): Promise<void> {
    const consumer = await subscribe(this.#connections, this.#kafka, this.#name, (error) => this.#failure ??= error);
    await consumer.run({
      autoCommit: false,
      eachBatch: async ({ batch }) => {
        const { partition, messages } = batch;
        this.#receive("consumer", () => {
          for (const message of messages) {
            this.#ledger.noteRecord("consumer", partition, Number(message.offset), fingerprint(message));
          }
        });
        const offset = Number(batch.lastOffset()) + 1;
        await consumer.commitOffsets([{ topic: TOPIC, partition, offset: `${offset}` }]);
        this.#receive("commit", () => this.#ledger.noteCommit(this.#name, partition, offset));
      },
    });
    for (const partition of PARTITIONS) {
      consumer.seek({ topic: TOPIC, partition, offset: `${startOffsets[partition] ?? 0}` });
    }
  }

  #receive(kind: PromiseKind, note: () => void): void {
    if (!this.#believing) return;
    this.#afterPromise?.(kind);
    this.#kindsSeen.add(kind);
    note();
  }

  /** No client may fail while the power is on. */
  async #until(goal: string, reached: () => boolean): Promise<void> {
    await until(goal, () => this.#failure || reached());
    if (this.#failure && this.#believing) throw this.#failure;
  }
}

/** Reads every record of the topic, as the new group `name`, and the committed offsets of `groups`. */
export async function readSurvivors(bootstrapServers: string, name: string, groups: string[]): Promise<Survivors> {
  await using connections = new AsyncDisposableStack();
  const kafka = client(bootstrapServers);
  const admin = await connect(connections, kafka.admin());

  const committedOffsets = new Map<string, number[]>();
  for (const groupId of groups) {
    const [{ partitions }] = await admin.fetchOffsets({ groupId, topics: [TOPIC] });
    committedOffsets.set(groupId, byPartition(partitions));
  }

  const endOffsets = byPartition(await admin.fetchTopicOffsets(TOPIC));
  const fingerprints = PARTITIONS.map((): string[] => []);
  let failure: unknown;
  const consumer = await subscribe(connections, kafka, name, (error) => failure = error);
  await consumer.run({
    autoCommit: false,
    eachBatch: ({ batch: { partition, messages } }) => {
      for (const message of messages) fingerprints[partition][Number(message.offset)] = fingerprint(message);
      return Promise.resolve();
    },
  });
  const atEnd = () => endOffsets.every((endOffset, partition) => fingerprints[partition].length >= endOffset);
  await until(`the records up to offsets ${endOffsets}`, () => failure || atEnd());
  if (failure) throw failure;
  return { fingerprints, committedOffsets };
}

function client(bootstrapServers: string): kafkajs.Kafka {
  // Enough retries for a new topic or coordinator, and few enough to give up on a dead broker soon.
  const retry = { retries: 5, initialRetryTime: 20, maxRetryTime: 200 };
  return new kafkajs.Kafka({ brokers: [bootstrapServers], retry, logLevel: kafkajs.logLevel.NOTHING });
}

async function connect<Client extends kafkajs.Admin | kafkajs.Producer | kafkajs.Consumer>(
  connections: AsyncDisposableStack,
  client: Client,
): Promise<Client> {
  connections.defer(() => client.disconnect());
  await client.connect();
  return client;
}

async function subscribe(
  connections: AsyncDisposableStack,
  kafka: kafkajs.Kafka,
  groupId: string,
  onFailure: (error: Error) => void,
): Promise<kafkajs.Consumer> {
  const retry = { restartOnFailure: () => Promise.resolve(false) };
  const consumer = await connect(connections, kafka.consumer({ groupId, maxWaitTimeInMs: 100, retry }));
  consumer.on(consumer.events.CRASH, ({ payload }) => onFailure(payload.error));
  await consumer.subscribe({ topic: TOPIC, fromBeginning: true });
  return consumer;
}

function byPartition(entries: { partition: number; offset: string }[]): number[] {
  return entries.toSorted((a, b) => a.partition - b.partition).map(({ offset }) => Number(offset));
}
