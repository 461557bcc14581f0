import assert from "node:assert/strict";
import { randomBytes } from "node:crypto";
import kafkajs from "kafkajs";
import { startRivuletCluster } from "../../../scripts/harness/processes.ts";

const COUNT = 100;

Deno.test("records cross between HTTP and a Kafka client byte for byte, while their leader is killed", async () => {
  await using cluster = await startRivuletCluster();
  await using clients = new AsyncDisposableStack();
  const call = async (node, path, init?) => {
    const response = await fetch(node.httpUrl + path, init);
    assert(response.ok, `${path}: ${response.ok || await response.text()}`);
    return await response.json();
  };
  const { partitions } = await call(cluster.nodes[0], "/topics", { method: "POST", body: '{"name":"orders"}' });
  const { true: [leader], false: [follower] } = Object.groupBy(
    cluster.nodes,
    ({ nodeId }) => nodeId === partitions[0].leader,
  );

  const kafka = new kafkajs.Kafka({ brokers: [follower.bootstrapServers], retry: { retries: 20 }, logLevel: 0 });
  const producer = clients.adopt(kafka.producer({ idempotent: true }), (it) => it.disconnect());
  await producer.connect();
  const sent = new Map();
  const writeAll = (side, write) =>
    Array.fromAsync({ length: COUNT }, (_, n) => {
      const value = randomBytes(n * 53);
      sent.set(`${side}-${n}`, value.toString("base64"));
      if (side === "http" && n === COUNT / 2) leader.signal("SIGKILL");
      return write(`${side}-${n}`, value);
    });
  await Promise.all([
    writeAll("http", (key, body) => {
      const headers = body.length % 2 ? { "idempotency-key": key } : {};
      return call(follower, `/topics/orders/records?key=${key}`, { method: "POST", body, headers });
    }),
    writeAll("kafka", (key, value) => producer.send({ topic: "orders", messages: [{ key, value }] })),
  ]);

  const overHttp = [];
  for (let query = ""; overHttp.length < sent.size;) {
    const { records, cursor } = await call(follower, `/topics/orders/records?format=binary&timeout=30000${query}`);
    assert(records.length > 0);
    overHttp.push(...records.map(({ key, value }) => [atob(key), value]));
    query = `&cursor=${cursor}`;
  }
  assert.deepEqual(overHttp.toSorted(), [...sent].sort());

  const consumer = clients.adopt(kafka.consumer({ groupId: "check", maxWaitTimeInMs: 100 }), (it) => it.disconnect());
  await consumer.subscribe({ topic: "orders", fromBeginning: true });
  const overKafka = [];
  await new Promise((resolve, reject) => {
    const eachMessage = ({ message: { key, value } }) =>
      Promise.resolve(overKafka.push([`${key}`, value.toString("base64")]) === sent.size && resolve());
    consumer.run({ eachMessage }).catch(reject);
  });
  assert.deepEqual(overKafka, overHttp);
});
