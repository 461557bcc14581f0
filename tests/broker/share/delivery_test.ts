import assert from "node:assert/strict";
import { Verdict } from "../../../broker/access/share/in_flight.ts";
import { ErrorCode } from "../../../protocol/errors.ts";
import { alterShareGroupOffsetsApi } from "../../../protocol/messages/alter_share_group_offsets.ts";
import { deleteRecordsApi } from "../../../protocol/messages/delete_records.ts";
import { findCoordinatorApi } from "../../../protocol/messages/find_coordinator.ts";
import { incrementalAlterConfigsApi } from "../../../protocol/messages/incremental_alter_configs.ts";
import { shareGroupHeartbeatApi } from "../../../protocol/messages/share_group_heartbeat.ts";
import { ShareSession } from "../../support/share_member.ts";
import { simulateBroker } from "../../support/simulated_broker.ts";
import { TransactionalRequests } from "../../support/transactions.ts";
import { httpOf } from "../http/support.ts";
import { assertWithin, secondsFor, setQuota } from "../quotas/support.ts";
import { aclOf, securedBroker } from "../security/support.ts";

const { Accept, Release, Reject, Renew } = Verdict;
const GROUP_RESOURCE = 32;
const RECORD_LIMIT = { shareAcquireMode: 1 };
const numbers = (count) => Array.from({ length: count }, (_, i) => `${i}`);

/** A broker with the topic `jobs`, which the share group `workers` reads from its start. */
async function workshop({ group = {}, topic = {}, settings = {} } = {}) {
  const sim = await simulateBroker({ settings });
  const { topicId } = await sim.client.createTopic("jobs", { configs: topic });
  const configs = Object.entries({ "share.auto.offset.reset": "earliest", ...group })
    .map(([name, value]) => ({ name, value: String(value) }));
  const resources = [{ resourceType: GROUP_RESOURCE, resourceName: "workers", configs }];
  assert.equal((await sim.client.call(incrementalAlterConfigsApi, { resources })).responses[0].errorCode, 0);
  const heartbeat = (request) =>
    sim.client.call(shareGroupHeartbeatApi, { groupId: "workers", memberId: "m", ...request });
  await sim.client.call(findCoordinatorApi, { key: "workers", keyType: 0 }, 3);
  await sim.sleep(1000);
  assert.equal((await heartbeat({ memberEpoch: 0, subscribedTopicNames: ["jobs"] })).errorCode, ErrorCode.None);
  return Object.assign(sim, {
    heartbeat,
    write: (values) => sim.client.produce("jobs", values),
    member: async (id) => new ShareSession(await sim.connect(), "workers", id, topicId),
  });
}

Deno.test("members share a partition by batch, or by record if they ask for that", async () => {
  using sim = await workshop();
  for (let i = 0; i < 3; i++) await sim.write(numbers(10));
  const [a, b] = [await sim.member("a"), await sim.member("b")];
  const first = await a.fetch({ maxRecords: 4 });
  assert.deepEqual([first.ranges, first.values], [[[0, 9, 1]], numbers(10)]);
  const second = await b.fetch({ maxRecords: 4, ...RECORD_LIMIT });
  assert.deepEqual([second.ranges, second.records.length], [[[10, 13, 1]], first.records.length]);
  assert.deepEqual((await a.fetch()).ranges, [[14, 29, 1]]);
  assert.deepEqual((await b.fetch()).ranges, []);
});

Deno.test("what was acknowledged survives a power cut, and the rest comes again", async () => {
  using sim = await workshop();
  await sim.write(numbers(5));
  const a = await sim.member("a");
  await a.fetch();
  assert.equal((await a.acknowledge([[0, 3, Accept, Release, Reject, Accept]])).errorCode, ErrorCode.None);
  await sim.cutPowerAndRestart();
  assert.deepEqual((await (await sim.member("b")).fetch()).ranges, [[1, 1, 2], [4, 4, 1]]);
});

Deno.test("a lock lapses unless it is renewed, and its holder is then refused whole", async () => {
  using sim = await workshop();
  await sim.write(numbers(3));
  const [a, b] = [await sim.member("a"), await sim.member("b")];
  await a.fetch();
  await sim.sleep(20_000);
  assert.equal((await a.acknowledge([[1, 1, Renew]], { isRenewAck: true })).errorCode, ErrorCode.None);
  assert.deepEqual((await b.fetch({ maxWaitMs: 15_000 })).ranges, [[0, 0, 2], [2, 2, 2]]);
  assert.equal((await a.acknowledge([[1, 2, Accept]])).errorCode, ErrorCode.InvalidRecordState);
  assert.deepEqual((await b.fetch({ maxWaitMs: 25_000 })).ranges, [[1, 1, 2]]);
});

Deno.test("a group can forbid renewal", async () => {
  using sim = await workshop({ group: { "share.renew.acknowledge.enable": false } });
  await sim.write(["x"]);
  const a = await sim.member("a");
  await a.fetch();
  assert.equal((await a.acknowledge([[0, 0, Renew]], { isRenewAck: true })).errorCode, ErrorCode.InvalidRecordState);
});

Deno.test("closing a session or its connection releases its records, up to the limit of deliveries", async () => {
  using sim = await workshop({ group: { "share.delivery.count.limit": 2 } });
  await sim.write(["x"]);
  const [a, b, c] = [await sim.member("a"), await sim.member("b"), await sim.member("c")];
  await a.fetch();
  const waiting = b.fetch({ maxWaitMs: 5000 });
  await sim.sleep(100);
  a.client.close();
  assert.deepEqual((await waiting).ranges, [[0, 0, 2]]);
  await b.acknowledge([], { shareSessionEpoch: -1 });
  await sim.write(["y"]);
  assert.deepEqual((await c.fetch()).values, ["y"]);
});

Deno.test("the oldest unfinished record holds back those that are too far ahead", async () => {
  using sim = await workshop({ group: { "share.partition.max.record.locks": 100 } });
  await sim.write(numbers(300));
  const a = await sim.member("a");
  assert.deepEqual((await a.fetch(RECORD_LIMIT)).ranges, [[0, 99, 1]]);
  assert.deepEqual((await a.fetch({ acknowledge: [[1, 99, Accept]], ...RECORD_LIMIT })).ranges, []);
  assert.deepEqual((await a.fetch({ acknowledge: [[0, 0, Accept]], ...RECORD_LIMIT })).ranges, [[100, 199, 1]]);
});

Deno.test("the place where a group starts is chosen once", async () => {
  using sim = await workshop({ group: { "share.auto.offset.reset": "latest" } });
  await sim.write(["before"]);
  assert.deepEqual((await (await sim.member("a")).fetch()).values, []);
  await sim.write(["after"]);
  await sim.cutPowerAndRestart();
  assert.deepEqual((await (await sim.member("a")).fetch()).values, ["after"]);
});

Deno.test("a group can start some time back", async () => {
  using sim = await workshop({ group: { "share.auto.offset.reset": "by_duration:PT1H" } });
  const nowMs = sim.process.host.clock.wallMs();
  await sim.write(
    [90, 30].map((minutes) => ({ value: `${minutes}`, timestamp: Math.round(nowMs - minutes * 60_000) })),
  );
  assert.deepEqual((await (await sim.member("a")).fetch()).values, ["30"]);
});

for (const [level, expected] of [["read_committed", ["kept"]], ["read_uncommitted", ["aborted", "kept", "open"]]]) {
  Deno.test(`${level} delivers ${expected}, and no marker`, async () => {
    using sim = await workshop({ group: { "share.isolation.level": level } });
    await sim.client.call(findCoordinatorApi, { key: "till", keyType: 1 }, 3);
    const requests = new TransactionalRequests("till");
    const send = async (request) => {
      for (let tries = 1;; tries++) {
        const reply = await request(sim.client);
        if (!reply.errorCode) return reply;
        assert(tries < 50, ErrorCode[reply.errorCode]);
        await sim.sleep(100);
      }
    };
    requests.adopt(await send(requests.init()));
    for (const value of ["aborted", "kept", "open"]) {
      await send(requests.produce("jobs", [value]));
      if (value !== "open") requests.adopt(await send(requests.end(value === "kept")));
    }
    const { values, ranges } = await (await sim.member("a")).fetch();
    assert.deepEqual([values, ranges.length], [expected, expected.length]);

    // Over HTTP there is only what has been committed.
    const http = httpOf(sim.machine);
    const take = async () => (await http.post("/groups/scripts/take?topic=jobs")).records;
    const [job] = await take();
    assert.deepEqual([job.value, job.delivery_count, await take()], ["kept", 1, []]);
    await http.post(`/groups/scripts/acknowledge?receipt=${job.receipt}`);
    assert.equal((await http.get("/groups/scripts")).partitions[0].offset, 4);
  });
}

Deno.test("a group follows the log's start, and passes over what compaction has removed", async () => {
  const topic = {
    "cleanup.policy": "compact,delete",
    "segment.bytes": 1024,
    "retention.ms": -1,
    "min.cleanable.dirty.ratio": 0,
  };
  using sim = await workshop({ topic, group: { "share.partition.max.record.locks": 100 } });
  await sim.write([{ key: "first", value: "deleted" }]);
  const a = await sim.member("a");
  await a.fetch();
  for (let i = 0; i < 6; i++) await sim.write(numbers(200).map(() => ({ key: "k", value: `${i}` })));
  await sim.sleep(120_000);
  const topics = [{ name: "jobs", partitions: [{ partitionIndex: 0, offset: 1 }] }];
  await sim.client.call(deleteRecordsApi, { topics, timeoutMs: 1000 });
  const [stored, values] = [await sim.client.readAll("jobs"), []];
  assert(stored.length < 300);
  for (let acknowledge = [];;) {
    const reply = await a.fetch({ acknowledge, maxWaitMs: 500 });
    if (reply.ranges.length === 0) break;
    values.push(...reply.values);
    acknowledge = reply.ranges.map(([first, last]) => [first, last, Accept]);
  }
  assert.deepEqual(values, stored);
});

Deno.test("a fetch waits for its minimum of bytes, and locks nothing meanwhile", async () => {
  using sim = await workshop();
  await sim.write(["small"]);
  const waiting = (await sim.member("a")).fetch({ minBytes: 1000, maxWaitMs: 20_000 });
  await sim.sleep(1000);
  assert.deepEqual((await (await sim.member("b")).fetch()).values, ["small"]);
  await sim.write(["x".repeat(1000)]);
  assert.deepEqual((await waiting).ranges, [[1, 1, 1]]);
});

Deno.test("a reset takes effect although a session has outlasted its member", async () => {
  using sim = await workshop();
  await sim.write(["x"]);
  const a = await sim.member("a");
  await a.fetch();
  await a.fetch({ acknowledge: [[0, 0, Accept]] });
  await sim.heartbeat({ memberEpoch: -1 });
  const topics = [{ topicName: "jobs", partitions: [{ partitionIndex: 0, startOffset: 0 }] }];
  assert.equal((await sim.client.call(alterShareGroupOffsetsApi, { groupId: "workers", topics })).errorCode, 0);
  assert.deepEqual((await (await sim.member("b")).fetch()).ranges, [[0, 0, 1]]);
});

Deno.test("a group whose state has outgrown its coordinator's memory gets on, and so shrinks it", async () => {
  using sim = await workshop();
  const { groups, memory: { shares: { groups: { limitBytes } } } } = sim.broker.services;
  await sim.write(numbers(200));
  const a = await sim.member("a");
  await a.fetch();
  await groups.withShard("workers", ({ memory }) => {
    memory.charge("stored", Math.ceil(limitBytes * 7 / 8));
    while (!memory.refusalOf("workers", "stored", 100)) memory.charge("stored", 100);
  }, assert.fail);
  const verdicts = numbers(200).map((i) => i % 2 ? Accept : Release);
  assert.equal((await a.acknowledge([[0, 199, ...verdicts]])).errorCode, ErrorCode.KafkaStorageError);
  const { ranges } = await a.fetch();
  assert.equal(ranges.length, 100);
  assert.equal((await a.acknowledge(ranges.map(([first, last]) => [first, last, Accept]))).errorCode, ErrorCode.None);
});

Deno.test("a late reply to a write does not hide a reset that came after the write", async () => {
  using sim = await workshop();
  await sim.write(["x"]);
  const [a, b] = [await sim.member("a"), await sim.member("b")];
  await a.fetch();
  const { groups } = sim.broker.services;
  const reply = Promise.withResolvers();
  groups.withShard = (...args) => {
    delete groups.withShard;
    return groups.withShard(...args).finally(() => reply.promise);
  };
  const acknowledged = a.acknowledge([[0, 0, Accept]]);
  await sim.sleep(100);
  await sim.heartbeat({ memberEpoch: -1 });
  const topics = [{ topicName: "jobs", partitions: [{ partitionIndex: 0, startOffset: 0 }] }];
  assert.equal((await sim.client.call(alterShareGroupOffsetsApi, { groupId: "workers", topics })).errorCode, 0);
  const waiting = b.fetch({ maxWaitMs: 5000 });
  await sim.sleep(100);
  reply.resolve();
  await acknowledged;
  assert.deepEqual((await waiting).ranges, [[0, 0, 1]]);
});

Deno.test("records that reach the limit of deliveries are counted, and logged with their offsets", async () => {
  using sim = await workshop({ group: { "share.delivery.count.limit": 2 } });
  await sim.write(numbers(4));
  const a = await sim.member("a");
  await a.fetch();
  await a.fetch({ acknowledge: [[0, 3, Release]] });
  await a.acknowledge([[0, 1, Reject, Release]]);
  await sim.sleep(31_000);
  const logged = sim.logged(/"workers" gives up .* of jobs-0/).map((line) => line.match(/offsets? [\d-]+/)[0]);
  assert.deepEqual(logged, ["offset 1", "offsets 2-3"]);
  assert.equal(sim.broker.services.meters.counts.shareRecordsGivenUp, 3);
  const { problemDetails } = await httpOf(sim.machine).get("/cluster");
  assert.deepEqual(problemDetails.map(({ kind, loss }) => [kind, loss.records]), [["given-up-records", 3]]);
});

Deno.test("a fetch that a member has left behind on a dead connection takes no records", async () => {
  using sim = await workshop();
  const abandoned = (await sim.member("a")).fetch({ maxWaitMs: 5000 });
  await sim.sleep(100);
  const waiting = (await sim.member("a")).fetch({ maxWaitMs: 5000 });
  await sim.sleep(100);
  await sim.write(["x"]);
  assert.deepEqual([(await abandoned).ranges, (await waiting).ranges], [[], [[0, 0, 1]]]);
});

Deno.test("a read from the middle of a batch passes over a compacted batch that follows", async () => {
  const topic = { "cleanup.policy": "compact", "segment.ms": 60_000, "min.cleanable.dirty.ratio": 0 };
  using sim = await workshop({ topic });
  await sim.write(numbers(10).map((key) => ({ key, value: key })));
  for (const value of ["old", "new"]) await sim.write([{ key: "k", value }]);
  await sim.sleep(120_000);
  await sim.write([{ key: "last", value: "last" }]);
  await sim.sleep(120_000);
  assert(!(await sim.client.readAll("jobs")).includes("old"));
  const a = await sim.member("a");
  await a.fetch({ maxRecords: 9, ...RECORD_LIMIT });
  assert.deepEqual((await a.fetch()).ranges.map(([first]) => first), [9, 11]);
});

Deno.test("idle members cause no writes, even if they pause or are new", async () => {
  using sim = await workshop();
  const a = await sim.member("a");
  await a.fetch();
  const written = () => sim.broker.services.replicas.all().map(({ log }) => log.endOffset);
  const before = written();
  for (let i = 0; i < 4; i++) await a.fetch({ maxWaitMs: 5000 });
  await sim.sleep(5000);
  await a.fetch();
  await (await sim.member("b")).fetch();
  assert.deepEqual(written(), before);
});

Deno.test("sessions are limited, deliveries shrink while memory is short, and all of it is given back", async () => {
  using sim = await workshop({ settings: { "group.share.max.share.sessions": 1 } });
  const { groups } = sim.broker.services.memory.shares;
  await sim.write(numbers(500));
  const [a, b] = [await sim.member("a"), await sim.member("b")];
  await a.fetch({ maxRecords: 1, ...RECORD_LIMIT });
  await a.acknowledge([[0, 0, Accept]], { shareSessionEpoch: -1 });
  const { usedBytes } = groups;
  const filling = groups.limitBytes - usedBytes - 20_000;
  groups.take(filling);
  assert.deepEqual((await b.fetch()).ranges, [[1, 32, 1]]);
  assert.equal((await a.fetch({ shareSessionEpoch: 0 })).errorCode, ErrorCode.ShareSessionLimitReached);
  await b.acknowledge([[1, 32, Accept]], { shareSessionEpoch: -1 });
  assert.equal(groups.usedBytes - filling, usedBytes);
});

Deno.test("a forgotten partition can still be acknowledged, and then costs no memory", async () => {
  using sim = await workshop();
  const { groups } = sim.broker.services.memory.shares;
  await sim.write(["x"]);
  const a = await sim.member("a");
  const forget = () => a.fetch({ topics: [], forgottenTopicsData: [{ topicId: a.topicId, partitions: [0] }] });
  await a.fetch();
  await forget();
  assert.equal((await a.acknowledge([[0, 0, Accept]])).errorCode, ErrorCode.None);
  const { usedBytes } = groups;
  await forget();
  assert(groups.usedBytes < usedBytes - 2000);
  await sim.write(["y"]);
  assert.deepEqual((await a.fetch()).values, ["y"]);
});

Deno.test("a member is held to its consumer_byte_rate", async () => {
  using sim = await workshop();
  for (let i = 0; i < 50; i++) await sim.write(["x".repeat(4000)]);
  await setQuota(sim.client, { user: "ANONYMOUS" }, { consumer_byte_rate: 10_000 });
  const a = await sim.member("a");
  const seconds = await secondsFor(sim.clientHost, async () => {
    for (let i = 0; i < 25; i++) assert.equal((await a.fetch()).values.length, 2);
  });
  assertWithin(seconds, 9, 11);
});

Deno.test("fetching and acknowledging need Read on the group and on the topic", async () => {
  using sim = await securedBroker();
  const { topicId } = await sim.client.describeTopic("orders");
  const a = new ShareSession(await sim.user("till"), "workers", "a", topicId);
  const codes = async () => [(await a.fetch()).errorCode, (await a.acknowledge([[0, 0, Accept]])).errorCode];
  assert.deepEqual(await codes(), Array(2).fill(ErrorCode.GroupAuthorizationFailed));
  await sim.grant(aclOf("till", "Read", "group", "workers"));
  assert.deepEqual(await codes(), Array(2).fill(ErrorCode.TopicAuthorizationFailed));
});
