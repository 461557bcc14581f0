import assert from "node:assert/strict";
import { ErrorCode } from "../../../protocol/errors.ts";
import { createPartitionsApi } from "../../../protocol/messages/create_partitions.ts";
import { createTopicsApi } from "../../../protocol/messages/create_topics.ts";
import { deleteTopicsApi } from "../../../protocol/messages/delete_topics.ts";
import { describeClusterApi } from "../../../protocol/messages/describe_cluster.ts";
import { describeTopicPartitionsApi } from "../../../protocol/messages/describe_topic_partitions.ts";
import { metadataApi } from "../../../protocol/messages/metadata.ts";
import { simulateBroker } from "../../support/simulated_broker.ts";

const topicNames = async (sim, topics = null, version?) =>
  (await sim.client.call(metadataApi, { topics }, version)).topics.map(({ name }) => name);

Deno.test("an empty list of topics means all in Metadata 0, and none after", async () => {
  using sim = await simulateBroker();
  await sim.client.createTopic("orders");
  assert.deepEqual(await topicNames(sim, [], 0), ["orders"]);
  for (let version = 1; version <= metadataApi.maxVersion; version++) {
    assert.deepEqual([await topicNames(sim, [], version), await topicNames(sim, null, version)], [[], ["orders"]]);
  }
});

Deno.test("the broker advertises the address that the client reached, unless told another", async () => {
  using sim = await simulateBroker();
  const { brokers, clusterId, controllerId } = await sim.client.call(metadataApi, { topics: [] });
  assert.deepEqual([brokers, controllerId], [[{ nodeId: 1, host: sim.machine.ip, port: 9092, rack: null }], 1]);
  await sim.restart({ "advertised.listeners": "PLAINTEXT://till.example:19092" });
  const cluster = await sim.client.call(describeClusterApi, {});
  assert.deepEqual([cluster.brokers[0].host, cluster.brokers[0].port, cluster.clusterId], [
    "till.example",
    19092,
    clusterId,
  ]);
});

Deno.test("a topic is created on first use only if both the broker and the request allow it", async () => {
  using sim = await simulateBroker({ settings: { "num.partitions": 3 } });
  const ask = async (name, allowAutoTopicCreation = true) =>
    (await sim.client.call(metadataApi, { topics: [{ name }], allowAutoTopicCreation })).topics[0];
  assert.equal((await ask("a", false)).errorCode, ErrorCode.UnknownTopicOrPartition);
  assert.equal((await ask("a")).partitions.length, 3);
  assert.equal((await sim.client.produce("a", ["x"], { partition: 2 })).errorCode, 0);
  assert.equal((await ask("../a")).errorCode, ErrorCode.InvalidTopicException);
  await sim.restart({ "auto.create.topics.enable": false });
  assert.equal((await ask("b")).errorCode, ErrorCode.UnknownTopicOrPartition);
});

Deno.test("CreateTopics answers each topic with Kafka's code", async () => {
  using sim = await simulateBroker();
  await sim.client.createTopic("a.b");
  const assigned = (partitionIndex, brokerIds) => ({
    numPartitions: -1,
    replicationFactor: -1,
    assignments: [{ partitionIndex, brokerIds }],
  });
  for (
    const [code, topic] of [
      [ErrorCode.TopicAlreadyExists, { name: "a.b" }],
      ...["a_b", "", "..", "a/b", "é", "x".repeat(250), "__consumer_offsets"].map((
        name,
      ) => [ErrorCode.InvalidTopicException, { name }]),
      [ErrorCode.InvalidPartitions, { numPartitions: 0 }],
      [ErrorCode.PolicyViolation, { numPartitions: 2 ** 31 - 1 }],
      [ErrorCode.InvalidReplicationFactor, { replicationFactor: 0 }],
      [ErrorCode.InvalidReplicationFactor, { replicationFactor: 2 }],
      [ErrorCode.InvalidConfig, { configs: [{ name: "retention.ms", value: "soon" }] }],
      [ErrorCode.InvalidReplicaAssignment, assigned(1, [1])],
      [ErrorCode.InvalidReplicaAssignment, assigned(0, [2])],
      [ErrorCode.InvalidReplicaAssignment, assigned(0, [])],
      [ErrorCode.None, assigned(0, [1])],
      [ErrorCode.None, { name: "x".repeat(249) }],
    ]
  ) {
    const topics = [{ name: "t", numPartitions: 1, replicationFactor: 1, ...topic }];
    const [{ errorCode }] = (await sim.client.call(createTopicsApi, { topics })).topics;
    assert.equal(ErrorCode[errorCode], ErrorCode[code], JSON.stringify(topic));
  }
});

Deno.test("validateOnly changes nothing, and partitions can only be added", async () => {
  using sim = await simulateBroker();
  const topics = [{ name: "a", numPartitions: 2, replicationFactor: -1 }];
  assert.equal((await sim.client.call(createTopicsApi, { topics, validateOnly: true })).topics[0].numPartitions, 2);
  assert.deepEqual(await topicNames(sim), []);
  await sim.client.createTopic("a", { partitions: 2 });
  const grow = async (count, validateOnly = false) =>
    (await sim.client.call(createPartitionsApi, { topics: [{ name: "a", count, assignments: null }], validateOnly }))
      .results[0].errorCode;
  assert.deepEqual([await grow(2), await grow(9, true), await grow(4)], [ErrorCode.InvalidPartitions, 0, 0]);
  assert.equal((await sim.client.produce("a", ["x"], { partition: 3 })).errorCode, 0);
  await sim.cutPowerAndRestart();
  assert.equal((await sim.client.describeTopic("a")).partitions.length, 4);
});

Deno.test("a topic that is deleted and made again has a new id and none of the old records, whenever the power goes", async () => {
  for (let seed = 1; seed <= 40; seed++) {
    using sim = await simulateBroker({ seed });
    const old = await sim.client.createTopic("orders");
    await sim.client.produce("orders", ["old"]);
    await sim.client.deleteTopic("orders");
    sim.client.tryCreateTopic("orders").catch(() => {});
    await sim.sleep(sim.world.random.between(0, 15));
    await sim.cutPowerAndRestart();
    await sim.client.tryCreateTopic("orders");
    assert.notEqual((await sim.client.describeTopic("orders")).topicId, old.topicId);
    assert.deepEqual(await sim.client.readAll("orders"), []);
  }
});

Deno.test("deletion frees the disk, works by id, and obeys delete.topic.enable", async () => {
  using sim = await simulateBroker({ settings: { "log.journal.max.bytes": 0 } });
  const { topicId } = await sim.client.createTopic("a");
  await sim.client.createTopic("b");
  await sim.client.produce("a", ["x".repeat(100_000)]);
  const [response] = (await sim.client.call(deleteTopicsApi, { topics: [{ topicId }] })).responses;
  assert.deepEqual([response.errorCode, response.name], [0, "a"]);
  await sim.world.until("the directory to go", () => sim.drive.contentBytes < 50_000);
  assert.equal((await sim.client.deleteTopic("a")).errorCode, ErrorCode.UnknownTopicOrPartition);
  await sim.restart({ "delete.topic.enable": false });
  assert.equal((await sim.client.deleteTopic("b")).errorCode, ErrorCode.TopicDeletionDisabled);
  assert.deepEqual(await topicNames(sim), ["b"]);
});

Deno.test("DescribeTopicPartitions pages through every partition once", async () => {
  using sim = await simulateBroker();
  for (const [name, partitions] of [["c", 1], ["a", 3], ["b", 3]]) await sim.client.createTopic(name, { partitions });
  const seen = [];
  let cursor = null;
  do {
    const page = await sim.client.call(describeTopicPartitionsApi, { responsePartitionLimit: 2, cursor });
    seen.push(page.topics.flatMap(({ name, partitions }) => partitions.map((p) => name + p.partitionIndex)).join());
    cursor = page.nextCursor;
  } while (cursor);
  assert.deepEqual(seen, ["a0,a1", "a2,b0", "b1,b2", "c0"]);
});

Deno.test("each topic of an admin request gets its own result, whatever becomes of the others", async () => {
  using sim = await simulateBroker();
  await sim.client.createTopic("old");
  const outcomes = (results) => results.map(({ name, errorCode }) => `${name} ${ErrorCode[errorCode]}`);
  const created = await sim.client.call(createTopicsApi, {
    topics: ["old", "new"].map((name) => ({ name, numPartitions: 1, replicationFactor: 1 })),
  });
  assert.deepEqual(outcomes(created.topics), ["old TopicAlreadyExists", "new None"]);
  const topics = ["missing", "new"].map((name) => ({ name, count: 2, assignments: null }));
  const expected = ["missing UnknownTopicOrPartition", "new None"];
  assert.deepEqual(outcomes((await sim.client.call(createPartitionsApi, { topics })).results), expected);
  assert.deepEqual(outcomes((await sim.client.call(deleteTopicsApi, { topics })).responses), expected);
});
