/** Clients that we did not write, over real sockets. Their groups are tested with the groups. */
import assert from "node:assert/strict";
import { Buffer } from "node:buffer";
import { Admin, Consumer, Producer } from "@platformatic/kafka";
import kafkajs from "kafkajs";
import { realBroker } from "../support/real.ts";

const SENT = [
  { key: Buffer.from("k"), value: Buffer.from([0, 255]), headers: { trace: Buffer.from("1") } },
  { key: null, value: Buffer.from("x".repeat(200_000)), headers: {} },
  { key: Buffer.from("gone"), value: null, headers: {} },
];

function kafkajsFor(broker) {
  return new kafkajs.Kafka({ brokers: [broker.bootstrapServers], logLevel: kafkajs.logLevel.NOTHING });
}

async function connected(stack, client) {
  await client.connect();
  return stack.adopt(client, () => client.disconnect());
}

Deno.test("kafkajs administers topics, and reads back what it produced", async () => {
  await using stack = new AsyncDisposableStack();
  const kafka = kafkajsFor(stack.use(await realBroker()));
  const admin = await connected(stack, kafka.admin());
  await admin.createTopics({
    topics: [{ topic: "orders", configEntries: [{ name: "retention.ms", value: "60000" }] }],
  });
  const producer = await connected(stack, kafka.producer({ idempotent: true }));
  for (const compression of [kafkajs.CompressionTypes.None, kafkajs.CompressionTypes.GZIP]) {
    await producer.send({ topic: "orders", compression, messages: SENT });
  }

  const consumer = await connected(stack, kafka.consumer({ groupId: "billing", maxWaitTimeInMs: 50 }));
  await consumer.subscribe({ topic: "orders", fromBeginning: true });
  const received = [];
  await new Promise((resolve) =>
    consumer.run({
      eachMessage: ({ message: { key, value, headers } }) => received.push({ key, value, headers }) === 6 && resolve(),
    })
  );
  assert.deepEqual(received, [...SENT, ...SENT]);
  assert.equal((await admin.fetchTopicOffsets("orders"))[0].high, "6");

  await admin.createPartitions({ topicPartitions: [{ topic: "orders", count: 3 }] });
  assert.equal((await admin.fetchTopicMetadata({ topics: ["orders"] })).topics[0].partitions.length, 3);
  await consumer.disconnect();
  await admin.deleteTopics({ topics: ["orders"] });
  assert(!(await admin.listTopics()).includes("orders"));
});

Deno.test("@platformatic/kafka reads back what it produced, in every codec", async () => {
  await using stack = new AsyncDisposableStack();
  const options = { clientId: "test", bootstrapBrokers: [stack.use(await realBroker()).bootstrapServers] };
  const opened = (client) => stack.adopt(client, () => client.close(true));
  const admin = stack.adopt(new Admin(options), (admin) => admin.close());
  await admin.createTopics({ topics: ["orders"], partitions: 1, replicas: 1 });
  const producer = opened(new Producer({ ...options, idempotent: true }));
  const codecs = ["none", "gzip", "snappy", "lz4", "zstd"];
  for (const compression of codecs) {
    await producer.send({
      compression,
      messages: [{ topic: "orders", value: Buffer.from(compression.repeat(30_000)) }],
    });
  }

  const consumer = opened(new Consumer({ ...options, groupId: "billing" }));
  const received = [];
  for await (const { value } of await consumer.consume({ topics: ["orders"], mode: "earliest", maxWaitTime: 50 })) {
    if (received.push(value.toString()) === codecs.length) break;
  }
  assert.deepEqual(received, codecs.map((codec) => codec.repeat(30_000)));
});

Deno.test("a record of 100 MB is stored and read once message.max.bytes and memory.max.bytes allow it", async () => {
  const MIB = 1024 * 1024;
  await using broker = await realBroker({ "message.max.bytes": `${100 * MIB}`, "memory.max.bytes": `${512 * MIB}` });
  const client = await broker.connect();
  await client.createTopic("video");
  const value = "0123456789".repeat(10_480_000);
  assert.equal((await client.produce("video", [value])).errorCode, 0);
  assert((await client.fetch("video", 0)).values[0] === value);
});
