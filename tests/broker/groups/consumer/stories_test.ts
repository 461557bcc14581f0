import assert from "node:assert/strict";
import { EAGER_INTERVAL_MS } from "../../../../broker/coordinators/groups/consumer/consumer_group.ts";
import { MAX_PATTERNS_PER_GROUP } from "../../../../broker/coordinators/groups/consumer/subscriptions.ts";
import { ErrorCode } from "../../../../protocol/errors.ts";
import { createPartitionsApi } from "../../../../protocol/messages/create_partitions.ts";
import { deleteTopicsApi } from "../../../../protocol/messages/delete_topics.ts";
import { findCoordinatorApi } from "../../../../protocol/messages/find_coordinator.ts";
import { initProducerIdApi } from "../../../../protocol/messages/init_producer_id.ts";
import { offsetFetchApi } from "../../../../protocol/messages/offset_fetch.ts";
import { txnOffsetCommitApi } from "../../../../protocol/messages/txn_offset_commit.ts";
import { Site } from "../../../sim/cluster/site.ts";
import { GroupClient, simulateGroups } from "../wire.ts";
import { Member, REBALANCE_MS, SESSION_MS } from "./member.ts";

const { None, UnknownMemberId, StaleMemberEpoch, FencedMemberEpoch, InvalidRequest, GroupIdNotFound } = ErrorCode;
const OFFSETS = "__consumer_offsets";

/** `a` has been told to give up partition 1 and has not said that it did. `b` waits for it. */
async function amidHandover(sim, [fieldsOfA, fieldsOfB] = []) {
  const [a, b] = [new Member(sim, "a", fieldsOfA), new Member(sim, "b", fieldsOfB)];
  assert.deepEqual(await a.beat(), [0, 1]);
  assert.deepEqual(await b.beat(), []);
  assert.deepEqual(await a.beat(), [0]);
  return [a, b];
}

async function settledPair(sim, fields?) {
  const [a, b] = await amidHandover(sim, fields);
  assert.deepEqual([await a.beat(), await b.beat()], [[0], [1]]);
  return [a, b];
}

Deno.test("a partition moves only once its owner has let go, and the member that waits asks often", async () => {
  using sim = await simulateGroups();
  const [a, b] = await amidHandover(sim);
  assert.equal((await b.send()).heartbeatIntervalMs, EAGER_INTERVAL_MS);
  await a.beat({ topicPartitions: null });
  assert.deepEqual(await b.beat(), []);
  assert.equal((await a.describeConsumers()).groupState, "Reconciling");
  assert.deepEqual([await a.beat(), await b.beat()], [[0], [1]]);
  assert.equal((await b.send()).heartbeatIntervalMs, 1000);

  const { groupState, groupEpoch, assignorName, members } = await a.describeConsumers();
  assert.deepEqual([groupState, groupEpoch, assignorName], ["Stable", 3, "uniform"]);
  assert.deepEqual(members[1].assignment.topicPartitions, [{
    topicId: sim.ordersId,
    topicName: "orders",
    partitions: [1],
  }]);
  await b.beat({ memberEpoch: -1 });
  assert.deepEqual(await a.beat(), [0, 1]);
});

Deno.test("a member that is still taking up its first partitions has not let go of any", async () => {
  using sim = await simulateGroups();
  const [a, b] = [new Member(sim, "a"), new Member(sim, "b")];
  assert.deepEqual([await a.beat(), await b.beat()], [[0, 1], []]);
  for (let i = 0; i < 2; i++) assert.deepEqual([await a.beat({ topicPartitions: [] }), await b.beat()], [[0, 1], []]);
  assert.deepEqual([await a.beat(), await b.beat()], [[0], []]);
  assert.deepEqual([await a.beat(), await b.beat()], [[0], [1]]);
});

/** `a` had partition 0 and has been given 1, which it has not reported yet and which is meant for `c` by now. */
async function amidTakingUp(sim) {
  const [a, b] = await settledPair(sim);
  const before = { topicPartitions: a.owned };
  await b.beat({ memberEpoch: -1 });
  assert.deepEqual(await a.beat(), [0, 1]);
  const c = new Member(sim, "c");
  await c.beat();
  return { a, c, before };
}

Deno.test("an old report from a member that is taking up a further partition frees nothing, also after a restart", async () => {
  using sim = await simulateGroups();
  const { a, c, before } = await amidTakingUp(sim);
  for (let i = 0; i < 3; i++) {
    assert.deepEqual([await a.beat(before), await c.beat()], [[0, 1], []]);
    await sim.cutPowerAndRestart();
  }
  assert.deepEqual([await a.beat(), await c.beat()], [[0], []]);
  assert.deepEqual([await a.beat(), await c.beat()], [[0], [1]]);
});

Deno.test("a member that never reports a partition which another waits for is expelled", async () => {
  using sim = await simulateGroups();
  const { a, c, before } = await amidTakingUp(sim);
  await a.beat(before);
  await sim.sleep(REBALANCE_MS + 1);
  assert.deepEqual([await a.beat(before), await c.beat()], [UnknownMemberId, [0, 1]]);
});

Deno.test("a power cut amid a handover neither frees the partition nor loses a member", async () => {
  using sim = await simulateGroups({ settings: { "write.caching": true } });
  const [a, b] = await amidHandover(sim);
  await sim.cutPowerAndRestart();
  assert.deepEqual(await b.beat(), []);
  assert.deepEqual([await a.beat(), await b.beat()], [[0], [1]]);
});

Deno.test("another node takes over a handover when the coordinator loses power", async () => {
  using site = await Site.form(3, { seed: 1, settings: { "offsets.topic.num.partitions": 1 } });
  await site.createTopic("orders", { partitions: 2 });
  await site.atLeader("orders", 0, (client) => client.call(findCoordinatorApi, { key: "billing" }, 0));
  await site.untilHealthy();
  const coordinator = {
    get process() {
      return site.leader(OFFSETS).process;
    },
    connect: () => site.leader(OFFSETS).connect(),
  };
  const [a, b] = await amidHandover(coordinator, [{ subscribedTopicNames: [], subscribedTopicRegex: "ord.*" }]);
  site.leader(OFFSETS).cutPower();
  await site.world.until("a successor", () => site.leader(OFFSETS)?.partition(OFFSETS)?.isLeader);
  assert.deepEqual(await b.beat(), []);
  assert.deepEqual([await a.beat(), await b.beat()], [[0], [1]]);
});

Deno.test("an assignment is not told before it is on disk, even to a repeated heartbeat", async () => {
  using sim = await simulateGroups();
  await new GroupClient(sim).commit(1);
  sim.drive.syncMs = [1000, 1000];
  const joins = [new Member(sim, "a").beat(), new Member(sim, "a").beat()];
  assert.equal(await Promise.race([...joins, sim.sleep(500)]), undefined);
  assert.deepEqual(await Promise.all(joins), [[0, 1], [0, 1]]);
});

Deno.test("an idle group writes nothing, before a restart or after", async () => {
  using sim = await simulateGroups({ settings: { "offsets.topic.num.partitions": 1 } });
  const [a, b] = await settledPair(sim, [{ subscribedTopicRegex: "o.*" }]);
  await b.beat(); // Acknowledges the partition that it was just given.
  const end = () => sim.broker.services.replicas.partition(OFFSETS, 0).log.endOffset;
  const before = end();
  await sim.client.createTopic("unrelated");
  for (let round = 0; round < 10; round++) {
    if (round === 5) await sim.restart();
    await sim.sleep(SESSION_MS / 2);
    assert.deepEqual([await a.beat(), await b.beat()], [[0], [1]]);
  }
  assert.equal(end(), before);
});

Deno.test("a member is expelled if it is silent, or keeps a partition past its rebalance timeout", async () => {
  using sim = await simulateGroups();
  const [a, b] = await amidHandover(sim);
  await sim.sleep(REBALANCE_MS - 1000);
  assert.deepEqual([await a.beat({ topicPartitions: null }), await b.beat()], [[0], []]);
  await sim.sleep(2000);
  assert.deepEqual([await a.beat(), await b.beat()], [UnknownMemberId, [0, 1]]);
  await sim.sleep(SESSION_MS + 1);
  assert.equal((await b.describeConsumers()).groupState, "Empty");
});

Deno.test("a lost reply is forgiven, and any other wrong epoch is fenced", async () => {
  using sim = await simulateGroups();
  const [a] = await amidHandover(sim);
  assert.equal((await a.send()).memberEpoch, 3);
  assert.equal(await a.beat({ topicPartitions: [{ topicId: sim.ordersId, partitions: [0, 1] }] }), FencedMemberEpoch);
  assert.equal(await a.beat({ memberEpoch: 4 }), FencedMemberEpoch);
  assert.deepEqual([await a.beat(), a.generationId], [[0], 3]);
});

Deno.test("a static member returns to its partitions without a rebalance, and has no double", async () => {
  using sim = await simulateGroups();
  const [a, b] = await settledPair(sim, [{ instanceId: "till" }]);
  const successor = new Member(sim, "c", { instanceId: "till" });
  assert.equal(await successor.beat(), ErrorCode.UnreleasedInstanceId);
  await a.send({ memberEpoch: -2 });
  await sim.cutPowerAndRestart();
  assert.deepEqual([await b.beat(), await successor.beat(), successor.generationId], [[1], [0], 3]);
  assert.equal(await a.beat(), ErrorCode.FencedInstanceId);
});

Deno.test("an admin can free the partitions of a static member that is away", async () => {
  using sim = await simulateGroups();
  const [a, b] = await settledPair(sim, [{ instanceId: "till" }]);
  await a.send({ memberEpoch: -2 });
  const admin = new GroupClient(sim, { groupInstanceId: "till" });
  assert.deepEqual([await admin.leave(), await admin.leave(), await b.beat()], [None, UnknownMemberId, [0, 1]]);
});

Deno.test("a pattern follows topics as they come, grow and go", async () => {
  using sim = await simulateGroups();
  const a = new Member(sim, "a", { subscribedTopicNames: null, subscribedTopicRegex: "till-\\d" });
  assert.deepEqual(await a.beat(), []);
  await sim.client.createTopic("till-10");
  await sim.client.createTopic("till-1");
  assert.deepEqual(await a.beat(), [0]);
  await sim.client.call(createPartitionsApi, {
    topics: [{ name: "till-1", count: 2, assignments: null }],
    timeoutMs: 5000,
  });
  assert.deepEqual(await a.beat(), [0, 1]);
  await sim.client.call(deleteTopicsApi, { topicNames: ["till-1"], timeoutMs: 5000 }, 5);
  assert.deepEqual(await a.beat(), []);
  await a.beat();
  assert.deepEqual(await a.beat({ subscribedTopicRegex: "", subscribedTopicNames: ["orders"] }), [0, 1]);
});

Deno.test("an older epoch may commit only partitions that the member has held since", async () => {
  using sim = await simulateGroups();
  const [a, b] = await settledPair(sim);
  await b.beat({ memberEpoch: -1 });
  await a.beat();
  await sim.cutPowerAndRestart();
  await sim.client.call(findCoordinatorApi, { key: "t", keyType: 1 }, 3);
  const transactionalId = "t";
  const producer = await sim.client.call(initProducerIdApi, { transactionalId, transactionTimeoutMs: 60_000 });
  const commitInTransaction = async (partitionIndex, version) => {
    const { topics } = await a.call(txnOffsetCommitApi, {
      ...producer,
      transactionalId,
      generationIdOrMemberEpoch: a.generationId,
      topics: [{ name: "orders", topicId: sim.ordersId, partitions: [{ partitionIndex, committedOffset: 1 }] }],
    }, version);
    return topics[0].partitions[0].errorCode;
  };

  a.generationId = 3;
  assert.deepEqual([await a.commit(1), await a.commit(1, { partitionIndex: 1 })], [None, StaleMemberEpoch]);
  assert.equal(await commitInTransaction(0, 5), None);
  assert.equal(await commitInTransaction(1, 5), ErrorCode.IllegalGeneration);
  assert.equal(await commitInTransaction(1, 6), StaleMemberEpoch);
  a.generationId = 5;
  assert.equal(await a.commit(1), StaleMemberEpoch);
  a.generationId = 4;
  assert.equal(await a.commit(1, { version: 8 }), ErrorCode.UnsupportedVersion);
  assert.deepEqual([await b.commit(1), await new GroupClient(sim).commit(1)], [UnknownMemberId, UnknownMemberId]);

  const fetchAs = async (memberId, memberEpoch) =>
    (await a.call(offsetFetchApi, { groups: [{ groupId: "billing", memberId, memberEpoch, topics: null }] }, 9))
      .groups[0].errorCode;
  assert.deepEqual(
    [await fetchAs("a", 4), await fetchAs("a", 3), await fetchAs("b", 4), await fetchAs(null, -1)],
    [None, StaleMemberEpoch, UnknownMemberId, None],
  );
});

Deno.test("with migration disabled only an empty group changes protocol, and it keeps its offsets", async () => {
  using sim = await simulateGroups({ settings: { "group.consumer.migration.policy": "disabled" } });
  const [classic, a] = [await new GroupClient(sim).settle(), new Member(sim, "a")];
  await classic.commit(7);
  const { errorCode, errorMessage } = await a.send();
  assert.equal(errorCode, GroupIdNotFound);
  assert.match(errorMessage, /members that use the classic protocol.*migration.policy is disabled/);
  assert.equal((await a.describeConsumers()).errorCode, GroupIdNotFound);
  await classic.leave();
  assert.deepEqual(await a.beat(), [0, 1]);
  await sim.cutPowerAndRestart();
  assert.deepEqual(await a.listIds({ typesFilter: ["Consumer"], statesFilter: ["stable"] }), ["billing"]);
  assert.equal((await new GroupClient(sim).join()).errorCode, ErrorCode.InconsistentGroupProtocol);
  assert.equal(await classic.heartbeat(), UnknownMemberId);

  await a.send({ memberEpoch: -1 });
  const next = await new GroupClient(sim).settle();
  await sim.cutPowerAndRestart();
  assert.deepEqual([await next.heartbeat(), await next.offsets()], [None, { "orders-0": 7 }]);
});

Deno.test("a group and the offsets that it reads can be deleted only once it is empty", async () => {
  using sim = await simulateGroups();
  const a = new Member(sim, "a");
  await a.beat();
  await a.commit(7);
  assert.deepEqual([(await a.describe(6)).errorCode, (await a.describe(5)).groupState], [GroupIdNotFound, "Dead"]);
  assert.equal(await a.deleteOffset("orders"), ErrorCode.GroupSubscribedToTopic);
  assert.equal(await a.deleteGroup(), ErrorCode.NonEmptyGroup);
  await a.send({ memberEpoch: -1 });
  assert.equal(await a.deleteGroup(), None);
  await sim.cutPowerAndRestart();
  assert.deepEqual([await a.listIds(), await a.offsets(), await a.beat()], [[], {}, UnknownMemberId]);
});

Deno.test("a heartbeat that is malformed or past a limit is refused, and leaves nothing behind", async () => {
  using sim = await simulateGroups({ settings: { "group.consumer.max.size": MAX_PATTERNS_PER_GROUP + 1 } });
  const a = new Member(sim, "a");
  for (
    const [fields, errorCode] of [
      [{ groupId: "" }, InvalidRequest],
      [{ memberId: "" }, InvalidRequest],
      [{ memberId: "m".repeat(256) }, InvalidRequest],
      [{ memberEpoch: -2 }, InvalidRequest],
      [{ rebalanceTimeoutMs: -1 }, InvalidRequest],
      [{ topicPartitions: null }, InvalidRequest],
      [{ subscribedTopicNames: null }, InvalidRequest],
      [{ subscribedTopicNames: Array(10_001).fill("t") }, InvalidRequest],
      [{ subscribedTopicRegex: "(" }, ErrorCode.InvalidRegularExpression],
      [{ subscribedTopicRegex: "t{1000}".repeat(11) }, ErrorCode.InvalidRegularExpression],
      [{ serverAssignor: "sticky" }, ErrorCode.UnsupportedAssignor],
    ]
  ) assert.equal(await a.beat(fields), errorCode, Object.keys(fields)[0]);
  assert.deepEqual(await a.listIds(), []);

  for (let i = 0; i < MAX_PATTERNS_PER_GROUP; i++) await a.send({ memberId: `m${i}`, subscribedTopicRegex: `t${i}` });
  assert.match((await a.send({ subscribedTopicRegex: "more" })).errorMessage, /at most 100 different patterns/);
  assert.equal((await a.send({ memberId: "m0", subscribedTopicRegex: "instead" })).errorCode, None);
  assert.equal((await a.send({ memberId: "" }, 0)).memberId.length, 22);
  assert.equal(await a.beat(), ErrorCode.GroupMaxSizeReached);
});
