import assert from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";
import { Admin, Consumer, stringDeserializers } from "@platformatic/kafka";
import kafkajs from "kafkajs";
import { startBroker } from "../../../mod.ts";
import { realBroker, temporaryDirectory } from "../../support/real.ts";

async function until(goal, isReached) {
  for (const deadlineMs = performance.now() + 60_000; !await isReached(); await sleep(20)) {
    assert.ok(performance.now() < deadlineMs, `Waited in vain for ${goal}`);
  }
}

/** Creates the topic `orders` with two partitions. `send` writes one value to each. */
async function openOrders(bootstrapServers, cleanup) {
  const kafka = new kafkajs.Kafka({ brokers: [bootstrapServers], logLevel: kafkajs.logLevel.NOTHING });
  const connect = async (client) => {
    await cleanup.adopt(client, () => client.disconnect()).connect();
    return client;
  };
  const admin = await connect(kafka.admin());
  await admin.createTopics({ topics: [{ topic: "orders", numPartitions: 2 }] });
  const producer = await connect(kafka.producer());
  return {
    admin,
    send: (...values) =>
      producer.send({ topic: "orders", messages: values.map((value, partition) => ({ value, partition })) }),
    async committed() {
      const [{ partitions }] = await admin.fetchOffsets({ groupId: "billing", topics: ["orders"] });
      return partitions.sort((a, b) => a.partition - b.partition).map(({ offset }) => offset).join();
    },
    async startKafkajsMember() {
      const consumer = await connect(
        kafka.consumer({ groupId: "billing", heartbeatInterval: 100, maxWaitTimeInMs: 100 }),
      );
      const member = { consumer, values: [], joins: [] };
      consumer.on(consumer.events.GROUP_JOIN, ({ payload }) => member.joins.push(payload.memberAssignment.orders));
      await consumer.subscribe({ topic: "orders", fromBeginning: true });
      await consumer.run({ eachMessage: ({ message }) => void member.values.push(String(message.value)) });
      return member;
    },
    async startPlatformaticMember(options) {
      const consumer = new Consumer({
        clientId: "platformatic",
        groupId: "billing",
        bootstrapBrokers: [bootstrapServers],
        deserializers: stringDeserializers,
        heartbeatInterval: 100,
        maxWaitTime: 100,
        ...options,
      });
      cleanup.defer(() => consumer.close(true));
      const stream = await consumer.consume({ topics: ["orders"], mode: "committed", fallbackMode: "earliest" });
      const member = { consumer, values: [], partitions: () => consumer.assignments?.[0]?.partitions ?? [] };
      stream.on("data", ({ value }) => member.values.push(value));
      return member;
    },
  };
}

Deno.test("kafkajs members share a topic, hand over without repeats, and are managed by its admin client", async () => {
  await using broker = await realBroker();
  await using cleanup = new AsyncDisposableStack();
  const { admin, send, committed, startKafkajsMember } = await openOrders(broker.bootstrapServers, cleanup);
  const [first, second] = [await startKafkajsMember(), await startKafkajsMember()];
  await until("a partition each", () => [first, second].every(({ joins }) => joins.at(-1)?.length === 1));
  await send("a", "b");
  await until("both commits", async () => await committed() === "1,1");
  assert.deepEqual([first.values.length, second.values.length], [1, 1]);
  const [{ state, members }] = (await admin.describeGroups(["billing"])).groups;
  assert.deepEqual([state, members.length], ["Stable", 2]);
  await assert.rejects(admin.deleteGroups(["billing"]));

  await first.consumer.disconnect();
  await send("c", "d");
  await until("the survivor's commits", async () => await committed() === "2,2");
  assert.deepEqual([...first.values, ...second.values].sort(), ["a", "b", "c", "d"]);

  await second.consumer.disconnect();
  assert.deepEqual((await admin.listGroups()).groups, [{ groupId: "billing", protocolType: "consumer" }]);
  await admin.deleteGroups(["billing"]);
  assert.equal(await committed(), "-1,-1");
});

Deno.test("a kafkajs member reads on from its offsets after the broker restarts", async () => {
  using directory = temporaryDirectory();
  await using brokers = new AsyncDisposableStack();
  const broker = brokers.use(await startBroker({ dataDir: directory.path, port: 0 }));
  await using cleanup = new AsyncDisposableStack();
  const { send, committed, startKafkajsMember } = await openOrders(broker.bootstrapServers, cleanup);
  const member = await startKafkajsMember();
  await send("a", "b");
  await until("both commits", async () => await committed() === "1,1");

  await broker.stop();
  const port = Number(broker.bootstrapServers.split(":")[1]);
  brokers.use(await startBroker({ dataDir: directory.path, port, httpPort: 0 }));
  await send("c", "d");
  await until("both commits", async () => await committed() === "2,2");
  assert.deepEqual(member.values.sort(), ["a", "b", "c", "d"]);
});

Deno.test("@platformatic/kafka members, one of them static, share a topic and hand it over", async () => {
  await using broker = await realBroker();
  await using cleanup = new AsyncDisposableStack();
  const { send, committed, startPlatformaticMember } = await openOrders(broker.bootstrapServers, cleanup);
  const till = await startPlatformaticMember({ groupInstanceId: "till" });
  const other = await startPlatformaticMember();
  await until("a partition each", () => [till, other].every((member) => member.partitions().length === 1));
  await send("a", "b");
  await until("both commits", async () => await committed() === "1,1");

  const admin = new Admin({ clientId: "admin", bootstrapBrokers: [broker.bootstrapServers] });
  cleanup.defer(() => admin.close());
  const { members } = (await admin.describeGroups({ groups: ["billing"] })).get("billing");
  assert.deepEqual([...members.values()].map((member) => member.groupInstanceId), ["till", null]);

  await other.consumer.close(true);
  await until("the handover", () => till.partitions().length === 2);
  await send("c", "d");
  await until("the survivor's commits", async () => await committed() === "2,2");
  assert.deepEqual([...new Set([...till.values, ...other.values])].sort(), ["a", "b", "c", "d"]);
});
