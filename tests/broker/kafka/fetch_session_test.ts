import assert from "node:assert/strict";
import { ErrorCode } from "../../../protocol/errors.ts";
import { deleteRecordsApi } from "../../../protocol/messages/delete_records.ts";
import { fetchApi } from "../../../protocol/messages/fetch.ts";
import { recordsOf } from "../../support/records.ts";
import { simulateBroker } from "../../support/simulated_broker.ts";

/** Keeps a session on the topic "orders". */
class Consumer {
  sessionId = 0;
  sessionEpoch = 0;

  constructor(client, { version = 12, topic = "orders", topicId } = {}) {
    Object.assign(this, { client, version, named: { topic, topicId } });
  }

  /** Takes offsets by partition. Returns the request's error, or each listed partition with its error or its values. */
  async poll(offsets = {}, { forget = [], ...rest } = {}) {
    const { sessionId, sessionEpoch, named } = this;
    const partitions = Object.entries(offsets)
      .map(([partition, fetchOffset]) => ({ partition: Number(partition), fetchOffset, partitionMaxBytes: 1000 }));
    const topics = partitions.length > 0 ? [{ ...named, partitions }] : [];
    const forgottenTopicsData = [{ ...named, partitions: forget }];
    const request = { sessionId, sessionEpoch, minBytes: 1, topics, forgottenTopicsData, ...rest };
    const response = await this.client.call(fetchApi, request, this.version);
    if (response.errorCode) return response.errorCode;
    this.sessionId = response.sessionId;
    this.sessionEpoch = response.sessionId === 0 ? 0 : request.sessionEpoch + 1;
    this.listed = response.responses.flatMap(({ partitions }) => partitions);
    return this.listed.map(({ partitionIndex, errorCode, records }) =>
      `${partitionIndex}:${errorCode ? ErrorCode[errorCode] : recordsOf(records).map(({ value }) => value).join("")}`
    );
  }
}

/** A broker, and a consumer that has opened a session on three empty partitions. */
async function withSession(version = 12) {
  const sim = await simulateBroker();
  const { topicId } = await sim.client.createTopic("orders", { partitions: 3 });
  await sim.sleep(1000); // Until the metadata is still.
  const consumer = new Consumer(await sim.connect(), { version, topicId });
  assert.deepEqual(await consumer.poll({ 0: 0, 1: 0, 2: 0 }), ["0:", "1:", "2:"]);
  assert.notEqual(consumer.sessionId, 0);
  const produce = (partition, value) => sim.client.produce("orders", [value], { partition });
  return Object.assign(sim, { consumer, produce });
}

for (const version of [7, 12, fetchApi.maxVersion]) {
  Deno.test(`a session of version ${version} lists only news, and repeats records until the offset moves`, async () => {
    using sim = await withSession(version);
    const { consumer } = sim;
    assert.deepEqual(await consumer.poll(), []);
    await sim.produce(1, "a");
    assert.deepEqual([await consumer.poll(), await consumer.poll()], [["1:a"], ["1:a"]]);
    assert.deepEqual(await consumer.poll({ 1: 1 }), []);
    assert.deepEqual(await consumer.poll({ 1: 0 }), ["1:a"]);
    await sim.produce(2, "b");
    assert.deepEqual(await consumer.poll({}, { forget: [1, 2] }), []);
    assert.deepEqual(await consumer.poll({ 2: 1 }), ["2:"]);
  });
}

Deno.test("an idle session waits without looking at its partitions, until one has a record", async () => {
  using sim = await withSession();
  const { replicas } = sim.broker.services;
  const leader = replicas.leader.bind(replicas);
  const lookedAt = new Set();
  replicas.leader = (topic, index, epoch) => (lookedAt.add(index), leader(topic, index, epoch));
  const startMs = sim.world.nowMs;
  assert.deepEqual(await sim.consumer.poll({}, { maxWaitMs: 1000 }), []);
  sim.sleep(1000).then(() => sim.produce(2, "a"));
  assert.deepEqual(await sim.consumer.poll({}, { maxWaitMs: 9000 }), ["2:a"]);
  assert.deepEqual([Math.round((sim.world.nowMs - startMs) / 1000), [...lookedAt]], [2, [2]]);
});

Deno.test("a session gathers min bytes from partitions that were idle", async () => {
  using sim = await withSession();
  const polled = sim.consumer.poll({}, { maxWaitMs: 9000, minBytes: 100 });
  for (const partition of [2, 0, 1]) await sim.sleep(100).then(() => sim.produce(partition, "a"));
  assert.deepEqual(await polled, ["2:a", "0:a"]);
});

Deno.test("under a byte limit, a session's partitions take turns", async () => {
  using sim = await withSession();
  for (const partition of [0, 1, 2]) await sim.produce(partition, "a");
  const poll = () => sim.consumer.poll({}, { maxBytes: 1 });
  assert.deepEqual(await poll(), ["0:a", "1:", "2:"]);
  assert.deepEqual([await poll(), await poll(), await poll()], [["1:a"], ["2:a"], ["0:a"]]);
});

Deno.test("a session reports a new log start, and an error for as long as it lasts", async () => {
  using sim = await withSession();
  const { consumer } = sim;
  await sim.produce(0, "a");
  assert.deepEqual([await consumer.poll({ 0: 1 }), await consumer.poll()], [["0:"], []]);
  const topics = [{ name: "orders", partitions: [{ partitionIndex: 0, offset: 1 }] }];
  await sim.client.call(deleteRecordsApi, { topics, timeoutMs: 1000 });
  assert.deepEqual([await consumer.poll(), consumer.listed[0].logStartOffset], [["0:"], 1]);
  const refused = ["0:OffsetOutOfRange"];
  assert.deepEqual([await consumer.poll({ 0: 0 }), await consumer.poll()], [refused, refused]);
  assert.deepEqual([await consumer.poll({ 0: 1 }), await consumer.poll()], [["0:"], []]);
});

Deno.test("a session follows a topic that is deleted and made again", async () => {
  using sim = await withSession();
  const { consumer } = sim;
  await consumer.poll({}, { forget: [1, 2] });
  sim.sleep(100).then(() => sim.client.deleteTopic("orders"));
  assert.deepEqual(await consumer.poll({}, { maxWaitMs: 2 ** 31 - 1 }), ["0:UnknownTopicOrPartition"]);
  await sim.sleep(100);
  await sim.client.createTopic("orders");
  assert.deepEqual([await consumer.poll(), await consumer.poll()], [["0:"], []]);
  await sim.produce(0, "a");
  assert.deepEqual(await consumer.poll(), ["0:a"]);
});

Deno.test("a wrong id, epoch or kind of topic name is refused, and leaves the session as it was", async () => {
  using sim = await withSession();
  const { consumer } = sim;
  assert.equal(await consumer.poll({}, { sessionId: consumer.sessionId + 1 }), ErrorCode.FetchSessionIdNotFound);
  for (const sessionEpoch of [2, -2]) {
    assert.equal(await consumer.poll({}, { sessionEpoch }), ErrorCode.InvalidFetchSessionEpoch);
  }
  consumer.version = 13;
  assert.equal(await consumer.poll(), ErrorCode.FetchSessionTopicIdError);
  assert.deepEqual(await Object.assign(consumer, { version: 12 }).poll(), []);
});

Deno.test("a session ends by its last epoch, with its last partition, or when another replaces it", async () => {
  for (const ending of [{ sessionEpoch: -1 }, { forget: [0, 1, 2] }, { sessionEpoch: 0 }]) {
    using sim = await withSession();
    const { consumer, consumer: { sessionId } } = sim;
    assert.deepEqual(await consumer.poll({}, { ...ending, maxWaitMs: 2 ** 31 - 1 }), []);
    assert.equal(consumer.sessionId !== 0, ending.sessionEpoch === 0);
    assert(sim.world.nowMs < 10_000);
    assert.equal(await consumer.poll({}, { sessionId, sessionEpoch: 1 }), ErrorCode.FetchSessionIdNotFound);
  }
});

Deno.test("another connection can neither use nor close a session", async () => {
  using sim = await withSession();
  const { sessionId } = sim.consumer;
  const other = new Consumer(sim.client);
  assert.equal(await other.poll({}, { sessionId, sessionEpoch: 1 }), ErrorCode.FetchSessionIdNotFound);
  for (const sessionEpoch of [-1, 0]) await other.poll({}, { sessionId, sessionEpoch });
  assert.deepEqual(await sim.consumer.poll(), []);
});

Deno.test("when memory is short, a session is declined until another has closed or gone unused", async () => {
  using sim = await simulateBroker();
  // With such a name, 50 partitions take more than half of the memory.
  const connect = async () => new Consumer(await sim.connect(), { topic: "x".repeat(30_000) });
  const offsets = (from) => Object.fromEntries(Array.from({ length: 50 }, (_, i) => [from + i, 0]));
  const isGranted = async (consumer) => {
    assert.equal((await consumer.poll(offsets(0))).length, 50);
    return consumer.sessionId !== 0;
  };
  const [first, second, third] = [await connect(), await connect(), await connect()];
  assert.deepEqual([await isGranted(first), await isGranted(second)], [true, false]);
  await sim.sleep(121_000);
  assert.deepEqual([await isGranted(second), await first.poll()], [true, ErrorCode.FetchSessionIdNotFound]);
  second.client.close();
  await sim.sleep(100);
  assert(await isGranted(third));
  assert.equal(await third.poll(offsets(50)), ErrorCode.FetchSessionIdNotFound);
});
