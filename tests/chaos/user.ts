import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import kafkajs from "kafkajs";
import { until } from "./until.ts";

/** An application on kafkajs. Its producer does not retry, so that a test sees each refusal. */
export class User {
  #kafka;
  #producer;

  static async connect({ bootstrapServers }) {
    const user = new User(bootstrapServers);
    await Promise.all([user.admin.connect(), user.#producer.connect()]);
    return user;
  }

  constructor(bootstrapServers) {
    const retry = { retries: 5, initialRetryTime: 20, maxRetryTime: 200 };
    this.#kafka = new kafkajs.Kafka({ brokers: [bootstrapServers], retry, logLevel: kafkajs.logLevel.NOTHING });
    this.admin = this.#kafka.admin();
    this.#producer = this.#kafka.producer({ retry: { retries: 0 } });
  }

  async createTopic(topic, config = {}) {
    const configEntries = Object.entries(config).map(([name, value]) => ({ name, value: `${value}` }));
    await this.admin.createTopics({ topics: [{ topic, numPartitions: 1, configEntries }] });
  }

  /** Returns the records with the offsets that they were given. */
  async send(topic, records) {
    const [{ baseOffset }] = await this.#producer.send({ topic, acks: -1, messages: records });
    return records.map(({ key, value }, index) => ({ offset: Number(baseOffset) + index, key, value }));
  }

  /** Retries for as long as the error says that it may. */
  async insist(topic, records) {
    let sent;
    const retry = (error) => assert.ok((error.cause ?? error).retriable, error);
    await until(`a write to ${topic}`, async () => sent = await this.send(topic, records).catch(retry), 20);
    return sent;
  }

  /** Every record that the topic holds. */
  async read(topic) {
    const [{ low, high }] = await this.admin.fetchTopicOffsets(topic);
    const records = [];
    if (low === high) return records;

    await using cleanup = new AsyncDisposableStack();
    const retry = { restartOnFailure: () => Promise.resolve(false) };
    const consumer = this.#kafka.consumer({ groupId: randomUUID(), maxWaitTimeInMs: 50, retry });
    cleanup.defer(() => consumer.disconnect());
    let failure;
    consumer.on(consumer.events.CRASH, ({ payload }) => failure = payload.error);
    await consumer.subscribe({ topic, fromBeginning: true });
    await consumer.run({
      autoCommit: false,
      eachBatch: ({ batch }) => {
        for (const { offset, key, value } of batch.messages) {
          records.push({ offset: Number(offset), key: `${key}`, value: value && `${value}` });
        }
      },
    });
    await until(`offset ${high - 1} of ${topic}`, () => failure || records.at(-1)?.offset >= high - 1);
    if (failure) throw failure;
    return records;
  }

  async commit(groupId, topic, offset) {
    await using cleanup = new AsyncDisposableStack();
    const consumer = this.#kafka.consumer({ groupId, maxWaitTimeInMs: 50 });
    cleanup.defer(() => consumer.disconnect());
    await consumer.subscribe({ topic });
    await consumer.run({ autoCommit: false, eachBatch() {} });
    await consumer.commitOffsets([{ topic, partition: 0, offset: `${offset}` }]);
  }

  async committed(groupId, topic) {
    const [{ partitions }] = await this.admin.fetchOffsets({ groupId, topics: [topic] });
    return Number(partitions[0].offset);
  }

  async [Symbol.asyncDispose]() {
    await Promise.all([this.admin.disconnect(), this.#producer.disconnect()]);
  }
}

/** Records that are unlike any others. */
export function freshRecords(count, valueBytes) {
  return Array.from({ length: count }, () => randomUUID()).map((key) => ({ key, value: key.padEnd(valueBytes, key) }));
}

/** Names the first difference, where `deepEqual` would print megabytes. */
export function assertSameRecords(actual, expected) {
  for (const [index, record] of expected.entries()) assert.deepEqual(actual[index], record);
  assert.equal(actual.length, expected.length);
}
