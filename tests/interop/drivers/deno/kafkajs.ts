/** Drives kafkajs, as far as reading and transactions need. */
import { Buffer } from "node:buffer";
import process from "node:process";
import { createInterface } from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";
import kafkajs from "kafkajs";

const kafka = new kafkajs.Kafka({
  brokers: Deno.args[0].split(","),
  logLevel: kafkajs.logLevel.WARN,
  logCreator: () => ({ log }) => console.error(log),
});
const admin = kafka.admin();
const received = [];
const positions = new Map();
let member, transactor, transaction;

const toMessages = (records) =>
  records.map(({ partition, value }) => ({ partition, value: Buffer.from(value, "base64") }));

const base64 = (bytes) => bytes && bytes.toString("base64");

const toRecord = ({ partition, message: { offset, timestamp, key, value, headers } }) => ({
  partition,
  offset: Number(offset),
  timestamp: Number(timestamp),
  key: base64(key),
  value: base64(value),
  headers: Object.entries(headers).flatMap(([key, values]) =>
    [values].flat().map((it) => ({ key, value: base64(it) }))
  ),
});

async function connected(client) {
  await client.connect();
  return client;
}

const calls = {
  async createTopic({ topic, count }) {
    await admin.createTopics({ topics: [{ topic, numPartitions: count }], waitForLeaders: false });
  },

  async findOffset({ topic }) {
    return Number((await admin.fetchTopicOffsets(topic)).find(({ partition }) => partition === 0).high);
  },

  async produce({ topic, acks, records }) {
    const producer = await connected(kafka.producer());
    await producer.send({ topic, acks, messages: toMessages(records) });
    await producer.disconnect();
  },

  /** The library reads only in a group, so each read has one of its own. */
  async read({ topic, offset, count }) {
    const reader = await connected(kafka.consumer({ groupId: crypto.randomUUID(), maxWaitTimeInMs: 100 }));
    await reader.subscribe({ topic });
    const records = [];
    const enough = Promise.withResolvers();
    await reader.run({ eachMessage: (read) => records.push(toRecord(read)) === count && enough.resolve() });
    reader.seek({ topic, partition: 0, offset: `${offset}` });
    await enough.promise;
    await reader.disconnect();
    return records;
  },

  async join({ topic, group, isolation }) {
    const readUncommitted = isolation === "read_uncommitted";
    member = await connected(kafka.consumer({ groupId: group, readUncommitted, maxWaitTimeInMs: 100 }));
    await member.subscribe({ topic, fromBeginning: true });
    await member.run({
      autoCommit: false,
      eachMessage({ partition, message: { offset, value } }) {
        received.push({ partition, offset: Number(offset), value: value.toString("base64") });
        positions.set(partition, { partition, offset: `${Number(offset) + 1}` });
      },
    });
  },

  async poll() {
    await sleep(50);
    return { records: received.splice(0), assigned: [], revoked: [] };
  },

  leave: () => member.disconnect(),

  async initTransactions({ transactionalId, timeoutMs }) {
    transactor = await connected(kafka.producer({ transactionalId, transactionTimeout: timeoutMs, idempotent: true }));
    // The library asks for its producer id only as it begins a transaction.
    await (await transactor.transaction()).abort();
  },

  async beginTransaction() {
    transaction = await transactor.transaction();
  },

  async send({ topic, records }) {
    await transaction.send({ topic, messages: toMessages(records) });
  },

  sendOffsets: ({ topic, group }) =>
    transaction.sendOffsets({ consumerGroupId: group, topics: [{ topic, partitions: [...positions.values()] }] }),

  commitTransaction: () => transaction.commit(),

  abortTransaction: () => transaction.abort(),
};

await admin.connect();
for await (const line of createInterface({ input: process.stdin })) {
  const request = JSON.parse(line);
  const reply = await calls[request.call](request).then((result) => ({ result }), (error) => ({ error: `${error}` }));
  console.log(JSON.stringify(reply));
}
