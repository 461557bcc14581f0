import assert from "node:assert/strict";
import { UNUSED_GROUP_LIFETIME_MS } from "../../../broker/coordinators/groups/shard.ts";
import { ErrorCode } from "../../../protocol/errors.ts";
import { findCoordinatorApi } from "../../../protocol/messages/find_coordinator.ts";
import { simulateBroker } from "../../support/simulated_broker.ts";
import { GroupClient, SESSION_MS, simulateGroups } from "./wire.ts";

const { None, RebalanceInProgress, UnknownMemberId } = ErrorCode;

async function settlePair(sim, firstOptions?, secondOptions?) {
  const a = await new GroupClient(sim, firstOptions).settle();
  const b = new GroupClient(sim, secondOptions);
  const joining = b.join();
  await sim.world.until("a rebalance", async () => await a.heartbeat() === RebalanceInProgress);
  await Promise.all([a.join(), joining]);
  assert.deepEqual(await Promise.all([b.sync(), a.sync([[a, "first"], [b, "second"]])]), ["second", "first"]);
  return [a, b];
}

Deno.test("the first lookups create the offsets topic, and are themselves answered", async () => {
  using sim = await simulateBroker({ settings: { "offsets.topic.num.partitions": 5 } });
  assert.deepEqual(await new GroupClient(sim).listIds(), []);
  assert.equal(await new GroupClient(sim).heartbeat(), ErrorCode.NotCoordinator);
  const clients = [sim.client, await sim.connect()];
  for (const found of await Promise.all(clients.map((client) => client.call(findCoordinatorApi, { key: "g" }, 3)))) {
    assert.deepEqual([found.errorCode, found.nodeId, found.host], [None, sim.broker.nodeId, sim.machine.ip]);
  }
  await new GroupClient(sim).settle();
  assert.equal((await sim.client.describeTopic("__consumer_offsets")).partitions.length, 5);
});

Deno.test("lookups for share groups are refused for good, and create nothing", async () => {
  using sim = await simulateBroker();
  const { coordinators } = await sim.client.call(findCoordinatorApi, { coordinatorKeys: ["s"], keyType: 2 });
  assert.equal(coordinators[0].errorCode, ErrorCode.InvalidRequest);
  assert.equal((await sim.client.describeTopic("__consumer_offsets")).errorCode, ErrorCode.UnknownTopicOrPartition);
});

for (const interruption of ["restart", "killAndRestart", "cutPowerAndRestart"]) {
  Deno.test(`a stable group carries on without a rebalance after ${interruption}`, async () => {
    using sim = await simulateGroups();
    const [a, b] = await settlePair(sim);
    const before = await a.describe();
    await sim[interruption]();
    assert.deepEqual([await a.heartbeat(), await b.heartbeat(), await b.commit(7)], [None, None, None]);
    assert.deepEqual(await a.describe(), before);
  });
}

Deno.test("a member that died with the broker expires after the restart", async () => {
  using sim = await simulateGroups();
  const [a] = await settlePair(sim);
  await sim.cutPowerAndRestart();
  const restartedMs = sim.world.nowMs;
  await sim.world.until("a rebalance", async () => await a.heartbeat() === RebalanceInProgress);
  assert.ok(Math.abs(sim.world.nowMs - restartedMs - SESSION_MS) < 100);
  assert.equal((await a.join()).members.length, 1);
});

Deno.test("the last member's leaving survives a power cut", async () => {
  using sim = await simulateGroups();
  const member = await new GroupClient(sim).settle();
  sim.drive.syncMs = [50, 50];
  assert.equal(await member.leave(), None);
  await sim.cutPowerAndRestart();
  assert.equal((await member.describe()).groupState, "Empty");
});

Deno.test("a static member restarts without a rebalance, and its old self stays fenced after a power cut", async () => {
  using sim = await simulateGroups();
  const till = { groupInstanceId: "till" };
  const [old, other] = await settlePair(sim, till, { groupInstanceId: "scale" });
  const restarted = new GroupClient(sim, till);
  const { skipAssignment, generationId, leader } = await restarted.join();
  assert.deepEqual([skipAssignment, generationId, leader], [true, old.generationId, restarted.memberId]);
  await sim.cutPowerAndRestart();
  assert.equal(await restarted.sync(), "first");
  assert.equal(await other.heartbeat(), None);
  assert.equal(await old.commit(1), ErrorCode.FencedInstanceId);
});

Deno.test("an idle group that sends heartbeats and repeats its commit writes nothing", async () => {
  using sim = await simulateGroups();
  const member = await new GroupClient(sim).settle();
  const idle = async (durationMs) => {
    for (const endMs = sim.world.nowMs + durationMs; sim.world.nowMs < endMs; await sim.sleep(3000)) {
      assert.deepEqual([await member.heartbeat(), await member.commit(42)], [None, None]);
    }
  };
  await idle(60_000); // Until the recovery point has caught up.
  const { writtenBytes } = sim.drive;
  await idle(2 * UNUSED_GROUP_LIFETIME_MS);
  assert.equal(sim.drive.writtenBytes, writtenBytes);
});

Deno.test("a newcomer that hangs up while it waits is not given partitions", async () => {
  using sim = await simulateGroups();
  const member = await new GroupClient(sim).settle();
  const impatient = new GroupClient(sim);
  const joining = assert.rejects(impatient.join({}, 3));
  await sim.world.until("the newcomer", async () => (await member.describe()).members.length === 2);
  await impatient.hangUp();
  await joining;
  await sim.sleep(100);
  assert.equal((await member.join()).members.length, 1);
});

Deno.test("a group without members or offsets vanishes for good, and one with offsets stays", async () => {
  using sim = await simulateGroups();
  await new GroupClient(sim, { groupId: "passing" }).settle();
  const billing = await new GroupClient(sim).settle();
  await billing.commit(1);
  await sim.sleep(SESSION_MS + 1000);
  assert.deepEqual(await billing.listIds({ statesFilter: ["Empty"] }), ["billing", "passing"]);
  await sim.sleep(UNUSED_GROUP_LIFETIME_MS);
  assert.deepEqual(await new GroupClient(sim).listIds(), ["billing"]);
  await sim.cutPowerAndRestart();
  assert.deepEqual(await new GroupClient(sim).listIds(), ["billing"]);
});

Deno.test("refused requests leave no group behind", async () => {
  using sim = await simulateGroups();
  const client = new GroupClient(sim);
  const refusalOf = async (fields) => (await client.join(fields)).errorCode;
  assert.equal(await refusalOf({ groupId: "" }), ErrorCode.InvalidGroupId);
  assert.equal(await refusalOf({ sessionTimeoutMs: 1 }), ErrorCode.InvalidSessionTimeout);
  assert.equal(await refusalOf({ sessionTimeoutMs: 2 ** 31 - 1 }), ErrorCode.InvalidSessionTimeout);
  assert.equal(await refusalOf({ protocols: [] }), ErrorCode.InconsistentGroupProtocol);
  assert.equal(await refusalOf({ memberId: "stranger" }), UnknownMemberId);
  assert.deepEqual(
    [await client.sync(), await client.heartbeat(), await client.leave()],
    Array(3).fill(UnknownMemberId),
  );
  assert.deepEqual(await client.listIds(), []);
});

Deno.test("group.max.size and group.initial.rebalance.delay.ms are honoured", async () => {
  using sim = await simulateGroups({ settings: { "group.max.size": 2, "group.initial.rebalance.delay.ms": 3000 } });
  const joins = await Promise.all([1, 2, 3].map(() => new GroupClient(sim).join()));
  assert.deepEqual(joins.map((join) => join.errorCode || join.generationId).sort(), [
    1,
    1,
    ErrorCode.GroupMaxSizeReached,
  ]);
});

Deno.test("past the limit on groups a new one is refused, until unused ones have vanished", async () => {
  using sim = await simulateGroups({ settings: { "memory.max.bytes": 96 * 2 ** 20 } });
  const client = new GroupClient(sim);
  const joins = Array.from({ length: 2000 }, (_, at) => client.join({ groupId: `g${at}`, memberId: "" }, 3));
  const codes = (await Promise.all(joins)).map((join) => join.errorCode);
  assert.deepEqual([...new Set(codes)], [None, ErrorCode.PolicyViolation]);
  assert.ok(codes.lastIndexOf(None) > 1000);
  const late = new GroupClient(sim);
  assert.equal((await late.join()).errorCode, ErrorCode.PolicyViolation);
  assert.equal(await late.commit(1), ErrorCode.PolicyViolation);
  assert.ok(sim.logged(/Cannot store more for group.*raise memory\.max\.bytes/).length > 0);
  await sim.sleep(SESSION_MS + UNUSED_GROUP_LIFETIME_MS + 1000);
  assert.equal(sim.broker.services.memory.shares.groups.usedBytes, 0);
  await new GroupClient(sim).settle();
});

Deno.test("an assignment too large for the log is refused with a line that says what to raise", async () => {
  using sim = await simulateGroups({ settings: { "message.max.bytes": 2000 } });
  const member = new GroupClient(sim);
  await member.join();
  assert.equal(await member.sync([[member, "x".repeat(2000)]]), ErrorCode.UnknownServerError);
  assert.equal(sim.logged(/Cannot store group "billing".*max\.message\.bytes/).length, 1);
  await member.settle();
});

Deno.test("groups are listed by state and type, in any letter case", async () => {
  using sim = await simulateGroups();
  const client = await new GroupClient(sim, { groupId: "stable" }).settle();
  await new GroupClient(sim, { groupId: "completing" }).join();
  await new GroupClient(sim, { groupId: "empty" }).commit(1);
  assert.deepEqual(await client.listIds({ statesFilter: ["STABLE", "empty"] }), ["empty", "stable"]);
  assert.deepEqual(await client.listIds({ statesFilter: ["CompletingRebalance"] }), ["completing"]);
  assert.deepEqual(await client.listIds({ typesFilter: ["Classic"] }), ["completing", "empty", "stable"]);
  assert.deepEqual(await client.listIds({ typesFilter: ["consumer"] }), []);
});
