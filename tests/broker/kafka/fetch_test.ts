import assert from "node:assert/strict";
import { batchesIn, hasValidCrc, readBatchHeader } from "../../../protocol/batch.ts";
import { ErrorCode } from "../../../protocol/errors.ts";
import { deleteRecordsApi } from "../../../protocol/messages/delete_records.ts";
import { fetchApi } from "../../../protocol/messages/fetch.ts";
import { listOffsetsApi } from "../../../protocol/messages/list_offsets.ts";
import { offsetForLeaderEpochApi } from "../../../protocol/messages/offset_for_leader_epoch.ts";
import { LONG_MAX } from "../../../protocol/schema.ts";
import { rawBatch, rawRecord, varint } from "../../protocol/raw_batch.ts";
import { recordsOf } from "../../support/records.ts";
import { simulateBroker } from "../../support/simulated_broker.ts";

Deno.test("every version of Fetch returns the whole batch that holds the offset", async () => {
  using sim = await simulateBroker();
  const { topicId } = await sim.client.createTopic("orders");
  for (const values of [["a"], ["b", "c"], ["d"]]) await sim.client.produce("orders", values);
  for (let version = fetchApi.minVersion; version <= fetchApi.maxVersion; version++) {
    const { values, highWatermark, lastStableOffset } = await sim.client.fetch("orders", 2, { version, topicId });
    assert.deepEqual([values, highWatermark, lastStableOffset], [["b", "c", "d"], 4, 4]);
  }
});

Deno.test("a long poll is woken by the commit, waits for min bytes, and otherwise ends on time", async () => {
  using sim = await simulateBroker();
  await sim.client.createTopic("orders");
  const consumer = await sim.connect();
  const timed = async (offset, options) => {
    const startMs = sim.world.nowMs;
    const { values } = await consumer.fetch("orders", offset, { maxWaitMs: 5000, ...options });
    return [values, Math.round((sim.world.nowMs - startMs) / 1000)];
  };
  sim.sleep(1000).then(() => sim.client.produce("orders", ["a"]));
  assert.deepEqual(await timed(0), [["a"], 1]);
  assert.deepEqual(await timed(1), [[], 5]);
  assert.deepEqual(await timed(0, { minBytes: 1000 }), [["a"], 5]);
  assert.deepEqual(await timed(2), [[], 0]);
});

Deno.test("an unsynced record is neither shown nor out of range", async () => {
  using sim = await simulateBroker();
  await sim.client.createTopic("orders");
  const consumer = await sim.connect();
  sim.drive.syncMs = [1000, 1000];
  sim.client.produce("orders", ["a"]);
  await sim.sleep(10);
  for (const offset of [0, 1]) {
    const { errorCode, values, highWatermark } = await consumer.fetch("orders", offset);
    assert.deepEqual([errorCode, values, highWatermark], [0, [], 0]);
  }
  assert.equal((await consumer.listOffset("orders", 0)).offset, -1);
  assert.equal((await consumer.listOffset("orders", -3)).offset, -1);
  for (const offset of [-1, 2, LONG_MAX]) {
    assert.equal((await consumer.fetch("orders", offset)).errorCode, ErrorCode.OffsetOutOfRange);
  }
});

Deno.test("only the first partition with data may exceed the byte limits, and idle ones are listed", async () => {
  using sim = await simulateBroker();
  await sim.client.createTopic("orders", { partitions: 3 });
  for (const partition of [1, 1, 2]) await sim.client.produce("orders", ["x".repeat(500)], { partition });
  const counts = async (maxBytes, partitionMaxBytes) => {
    const partitions = [0, 1, 2].map((partition) => ({ partition, partitionMaxBytes }));
    const { responses } = await sim.client.call(fetchApi, { maxBytes, topics: [{ topic: "orders", partitions }] }, 12);
    return responses[0].partitions.map(({ records }) => recordsOf(records).length);
  };
  assert.deepEqual(await counts(1, 10_000), [0, 1, 0]);
  assert.deepEqual(await counts(10_000, 1), [0, 1, 0]);
  assert.deepEqual(await counts(10_000, 600), [0, 1, 1]);
  assert.deepEqual(await counts(1200, 10_000), [0, 2, 0]);
});

Deno.test("a long poll for no partition at all is answered at once", async () => {
  using sim = await simulateBroker();
  const startMs = sim.world.nowMs;
  const { errorCode, responses } = await sim.client.call(fetchApi, { minBytes: 1, maxWaitMs: 60_000, topics: [] });
  assert.deepEqual([errorCode, responses], [ErrorCode.None, []]);
  assert(sim.world.nowMs - startMs < 1000);
});

Deno.test("a batch that was sent without its max timestamp is stored with it, and found by time", async () => {
  using sim = await simulateBroker();
  await sim.client.createTopic("orders");
  const records = [5, 9].map((delta, i) => rawRecord({ timestampDelta: varint(delta), offsetDelta: varint(i) }));
  await sim.client.produce("orders", rawBatch({ records, baseTimestamp: 1000n, maxTimestamp: -1n }));
  await sim.cutPowerAndRestart();
  const { offset, timestamp } = await sim.client.listOffset("orders", 1006);
  assert.deepEqual([offset, timestamp], [1, 1009]);
  const topics = [{ topic: "orders", partitions: [{ partitionMaxBytes: 1000 }] }];
  const [stored] = (await sim.client.call(fetchApi, { topics }, 12)).responses[0].partitions;
  assert.deepEqual([readBatchHeader(stored.records).maxTimestamp, hasValidCrc(stored.records)], [1009, true]);
});

Deno.test("deleting a topic answers the fetch that waits on it", async () => {
  using sim = await simulateBroker();
  await sim.client.createTopic("orders");
  const fetched = (await sim.connect()).fetch("orders", 0, { maxWaitMs: 2 ** 31 - 1 });
  await sim.sleep(100);
  await sim.client.deleteTopic("orders");
  assert.equal((await fetched).errorCode, ErrorCode.UnknownTopicOrPartition);
  assert(sim.world.nowMs < 1000);
});

Deno.test("offsets are found by time, each with its own epoch, and every start is a new epoch", async () => {
  using sim = await simulateBroker();
  await sim.client.createTopic("orders");
  await sim.client.produce("orders", [{ value: "a", timestamp: 10 }, { value: "b", timestamp: 50 }]);
  await sim.restart();
  await sim.restart();
  await sim.client.produce("orders", [{ value: "c", timestamp: 20 }, { value: "d", timestamp: 90 }, {
    value: "e",
    timestamp: 90,
  }]);
  const lookUp = async (time, version?) => {
    const { errorCode, offset, timestamp, leaderEpoch } = await sim.client.listOffset("orders", time, { version });
    return errorCode || [offset, timestamp, leaderEpoch];
  };
  assert.deepEqual(await lookUp(-2), [0, -1, 0]);
  assert.deepEqual(await lookUp(-1), [5, -1, 2]);
  assert.deepEqual(await lookUp(-3), [3, 90, 2]);
  assert.deepEqual(await lookUp(51), [3, 90, 2]);
  assert.deepEqual(await lookUp(LONG_MAX), [-1, -1, -1]);
  assert.equal(await lookUp(-3, 6), ErrorCode.UnsupportedVersion);
  for (let version = 1; version <= listOffsetsApi.maxVersion; version++) {
    assert.deepEqual(await lookUp(20, version), [1, 50, version >= 4 ? 0 : -1]);
  }

  const endOf = async (leaderEpoch) => {
    const topics = [{ topic: "orders", partitions: [{ leaderEpoch }] }];
    const [result] = (await sim.client.call(offsetForLeaderEpochApi, { topics })).topics[0].partitions;
    return [result.leaderEpoch, result.endOffset];
  };
  assert.deepEqual([await endOf(0), await endOf(1), await endOf(2), await endOf(3)], [[0, 2], [0, 2], [2, 5], [
    -1,
    -1,
  ]]);
  assert.equal((await sim.client.fetch("orders", 0, { currentLeaderEpoch: 1 })).errorCode, ErrorCode.FencedLeaderEpoch);
  assert.equal(
    (await sim.client.fetch("orders", 0, { currentLeaderEpoch: 3 })).errorCode,
    ErrorCode.UnknownLeaderEpoch,
  );
});

Deno.test("a reader whose last epoch does not match the log is told at once where they part", async () => {
  using sim = await simulateBroker();
  await sim.client.createTopic("orders");
  await sim.client.produce("orders", ["a", "b"]);
  await sim.restart();
  await sim.restart();
  for (const value of ["c", "d"]) await sim.client.produce("orders", [value]);
  const from = async (offset, lastFetchedEpoch) => {
    const fetched = await sim.client.fetch("orders", offset, { lastFetchedEpoch, maxWaitMs: 60_000 });
    const { errorCode, values, divergingEpoch: { epoch, endOffset } } = fetched;
    return errorCode || (epoch < 0 ? values : { epoch, endOffset, values });
  };
  const startMs = sim.world.nowMs;
  assert.deepEqual([await from(2, 0), await from(3, 2), await from(3, -1)], [["c", "d"], ["d"], ["d"]]);
  assert.deepEqual(await from(3, 0), { epoch: 0, endOffset: 2, values: [] });
  assert.deepEqual(await from(1, 1), { epoch: 0, endOffset: 2, values: [] });
  assert.deepEqual(await from(LONG_MAX, 2), { epoch: 2, endOffset: 4, values: [] });
  assert.equal(await from(2, 3), ErrorCode.OffsetOutOfRange);

  const topics = [{ name: "orders", partitions: [{ partitionIndex: 0, offset: 3 }] }];
  await sim.client.call(deleteRecordsApi, { topics, timeoutMs: 1000 });
  assert.equal(await from(2, 1), ErrorCode.OffsetOutOfRange);
  assert.deepEqual(await from(3, 0), ["d"]);
  assert.deepEqual(await from(4, 0), { epoch: 0, endOffset: 3, values: [] });
  assert(sim.world.nowMs - startMs < 5000);
});

Deno.test("a partition that a request names twice is read once", async () => {
  using sim = await simulateBroker();
  await sim.client.createTopic("orders");
  await sim.client.produce("orders", ["a"]);
  const partitions = Array(2).fill({ partitionMaxBytes: 1000 });
  const fetched = await sim.client.call(fetchApi, { topics: [{ topic: "orders", partitions }] }, 12);
  assert.deepEqual(fetched.responses[0].partitions.map(({ records }) => recordsOf(records).length), [1, 0]);
  const listed = await sim.client.call(listOffsetsApi, { topics: [{ name: "orders", partitions }] });
  assert.deepEqual(listed.topics[0].partitions.map(({ errorCode }) => errorCode), [ErrorCode.InvalidRequest]);
});

Deno.test("a fetch that repeats a partition does not wait, and one with more than a cluster can have is refused", async () => {
  using sim = await simulateBroker();
  await sim.client.createTopic("orders");
  const fetchTimes = (count) =>
    sim.client.call(fetchApi, {
      minBytes: 1,
      maxWaitMs: 60_000,
      topics: [{ topic: "orders", partitions: Array(count).fill({}) }],
    }, 12);
  const startMs = sim.world.nowMs;
  assert.equal((await fetchTimes(2)).responses[0].partitions.length, 2);
  assert(sim.world.nowMs - startMs < 1000);
  await assert.rejects(fetchTimes(20_001));
  assert.equal(sim.logged(/more partitions than a cluster can have/).length, 1);
});

Deno.test("an idle or refused partition has empty records, not null, and points at no other broker", async () => {
  using sim = await simulateBroker();
  const { topicId } = await sim.client.createTopic("orders");
  const topics = [{ topic: "orders", topicId, partitions: [{ partition: 0 }, { partition: 1 }] }];
  for (let version = fetchApi.minVersion; version <= fetchApi.maxVersion; version++) {
    const [idle, refused] = (await sim.client.call(fetchApi, { topics }, version)).responses[0].partitions;
    assert.deepEqual([idle.errorCode, refused.errorCode], [ErrorCode.None, ErrorCode.UnknownTopicOrPartition]);
    assert.deepEqual([refused.highWatermark, refused.lastStableOffset, refused.logStartOffset], [-1, -1, -1]);
    for (const { records, preferredReadReplica, currentLeader, divergingEpoch } of [idle, refused]) {
      assert.equal(records?.length, 0);
      assert.deepEqual([preferredReadReplica, currentLeader.leaderId, divergingEpoch.epoch], [-1, -1, -1]);
    }
  }
});

Deno.test("fetch.max.bytes caps a fetch that asks for more, but for its first batch", async () => {
  using sim = await simulateBroker({ settings: { "fetch.max.bytes": 2500 } });
  await sim.client.createTopic("orders");
  for (const length of [1000, 1000, 1000, 5000, 10]) await sim.client.produce("orders", ["x".repeat(length)]);
  const lengthsFrom = async (offset) => (await sim.client.fetch("orders", offset)).values.map(({ length }) => length);
  assert.deepEqual([await lengthsFrom(0), await lengthsFrom(3)], [[1000, 1000], [5000]]);
});

Deno.test("one partition's error ends a long poll at once, though another is idle", async () => {
  using sim = await simulateBroker();
  await sim.client.createTopic("orders", { partitions: 2 });
  const topics = [{ topic: "orders", partitions: [{ partition: 0 }, { partition: 1, fetchOffset: 9 }] }];
  const startMs = sim.world.nowMs;
  const { responses } = await sim.client.call(fetchApi, { minBytes: 1, maxWaitMs: 60_000, topics }, 12);
  assert.deepEqual(responses[0].partitions.map(({ errorCode }) => errorCode), [0, ErrorCode.OffsetOutOfRange]);
  assert(sim.world.nowMs - startMs < 1000);
});

Deno.test("a batch carries the leader epoch that Metadata gave when it was written", async () => {
  using sim = await simulateBroker();
  await sim.client.createTopic("orders");
  const epochs = [];
  for (const value of ["a", "b"]) {
    epochs.push((await sim.client.describeTopic("orders")).partitions[0].leaderEpoch);
    await sim.client.produce("orders", [value]);
    await sim.restart();
  }
  const topics = [{ topic: "orders", partitions: [{ currentLeaderEpoch: -1, partitionMaxBytes: 1000 }] }];
  const [{ records }] = (await sim.client.call(fetchApi, { topics }, 12)).responses[0].partitions;
  assert.deepEqual(Array.from(batchesIn(records), (batch) => readBatchHeader(batch).leaderEpoch), epochs);
  assert(0 <= epochs[0] && epochs[0] < epochs[1]);
});
