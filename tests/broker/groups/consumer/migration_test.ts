import assert from "node:assert/strict";
import { PROTOCOL } from "../../../../broker/peers/handshake.ts";
import { decodeSubscription, encodeSubscription } from "../../../../protocol/consumer_protocol.ts";
import { ErrorCode } from "../../../../protocol/errors.ts";
import { findCoordinatorApi } from "../../../../protocol/messages/find_coordinator.ts";
import { listGroupsApi } from "../../../../protocol/messages/list_groups.ts";
import { syncGroupApi } from "../../../../protocol/messages/sync_group.ts";
import { Site } from "../../../sim/cluster/site.ts";
import { GroupClient, SESSION_MS, simulateGroups } from "../wire.ts";
import { ClassicMember } from "./classic_member.ts";
import { Member } from "./member.ts";

const { None, RebalanceInProgress, UnknownMemberId, IllegalGeneration, FencedInstanceId, GroupIdNotFound } = ErrorCode;
const { InconsistentGroupProtocol } = ErrorCode;
const OFFSETS = "__consumer_offsets";

const typeOf = async (client) => (await client.call(listGroupsApi, {})).groups[0].groupType;
const withPolicy = (policy) => simulateGroups({ settings: { "group.consumer.migration.policy": policy } });

async function siteWithOrders(seed, partitions) {
  const site = await Site.form(3, { seed, settings: { "offsets.topic.num.partitions": 1 } });
  await site.createTopic("orders", { partitions });
  await site.atLeader("orders", 0, (client) => client.call(findCoordinatorApi, { key: "billing" }, 0));
  await site.untilHealthy();
  return site;
}

/** An eager classic member with partition 0, and one under the consumer protocol with partition 1. */
async function mixedPair(sim, identity?, fields?) {
  const [old, fresh] = [new ClassicMember(sim, identity), new Member(sim, "fresh", fields)];
  assert.deepEqual(await old.rebalance(), [0, 1]);
  assert.deepEqual(await fresh.beat(), []);
  assert.equal(await old.heartbeat(), RebalanceInProgress);
  assert.deepEqual([await old.rebalance(), await fresh.beat(), await fresh.beat()], [[0], [1], [1]]);
  return [old, fresh];
}

Deno.test("a group goes to the consumer protocol and back, and its classic member can commit throughout", async () => {
  using sim = await simulateGroups();
  const [old, fresh] = await mixedPair(sim);
  await sim.cutPowerAndRestart();
  const { groupState, members } = await fresh.describeConsumers();
  assert.deepEqual([groupState, members.map(({ memberType }) => memberType)], ["Stable", [0, 1]]);
  assert.deepEqual([await old.heartbeat(), await old.commit(7, { version: 2 })], [None, None]);

  await fresh.send({ memberEpoch: -1 });
  await sim.cutPowerAndRestart();
  assert.deepEqual([await typeOf(old), await old.heartbeat()], ["classic", RebalanceInProgress]);
  assert.equal(await old.commit(8), None);
  assert.deepEqual([await old.rebalance(), await old.offsets()], [[0, 1], { "orders-0": 8 }]);
});

Deno.test("a partition that a cooperative member is revoking at the upgrade waits for its next join", async () => {
  using sim = await simulateGroups();
  const [a, b] = ["a", "b"].map((groupInstanceId) => new ClassicMember(sim, { isCooperative: true, groupInstanceId }));
  await a.rebalance();
  const joining = b.rebalance();
  await sim.sleep(100);
  await a.enter();
  assert.deepEqual([await a.learn(), await joining], [[0], []]);

  const fresh = new Member(sim, "fresh");
  assert.deepEqual([await fresh.beat(), await b.rebalance(), await fresh.beat()], [[], [], []]);
  a.take([0]);
  assert.deepEqual(await a.rebalance(), [0]);
  assert.deepEqual([await b.heartbeat(), await b.rebalance()], [RebalanceInProgress, [1]]);
});

Deno.test("members that wait for a classic rebalance are sent on to the upgraded group", async () => {
  using sim = await simulateGroups();
  const [a, b, fresh] = [new ClassicMember(sim), new ClassicMember(sim), new Member(sim, "fresh")];
  await a.rebalance();
  const joining = b.enter();
  await sim.sleep(100);
  assert.deepEqual([await fresh.beat(), await joining], [[], RebalanceInProgress]);
  assert.equal(await a.commit(7), None);
  assert.deepEqual([await a.rebalance(), await fresh.beat()], [[0], [1]]);
});

Deno.test("a static member comes back under the other protocol to its own partitions", async () => {
  using sim = await simulateGroups();
  const [old, fresh] = await mixedPair(sim, { groupInstanceId: "a" }, { instanceId: "b" });
  const successor = new Member(sim, "successor", { instanceId: "a" });
  assert.deepEqual([await successor.beat(), successor.generationId], [[0], fresh.generationId]);
  assert.deepEqual([await old.heartbeat(), await old.commit(1), await old.enter()], Array(3).fill(FencedInstanceId));

  await successor.send({ memberEpoch: -2 });
  const back = new ClassicMember(sim, { groupInstanceId: "a" });
  assert.deepEqual([await back.rebalance(), back.generationId], [[0], fresh.generationId]);
  await fresh.send({ memberEpoch: -2 });
  assert.equal(await typeOf(back), "consumer");
  await new ClassicMember(sim, { groupInstanceId: "b" }).enter();
  assert.equal(await typeOf(back), "classic");
});

Deno.test("a classic member that is silent, or does not join when told, is evicted and cannot slip back in", async () => {
  for (const sendsHeartbeats of [false, true]) {
    using sim = await simulateGroups();
    const [old, fresh] = [new ClassicMember(sim, { isCooperative: true }), new Member(sim, "fresh")];
    await old.rebalance({ rebalanceTimeoutMs: SESSION_MS * 1.5 });
    await fresh.beat();
    for (let beat = 0; beat < (sendsHeartbeats ? 4 : 2); beat++) {
      assert.deepEqual(await fresh.beat(), beat < 3 ? [] : [0, 1]);
      if (sendsHeartbeats) await old.heartbeat();
      await sim.sleep(SESSION_MS * 0.55);
    }
    assert.deepEqual([await fresh.beat(), await old.commit(1)], [[0, 1], UnknownMemberId]);
    assert.equal(await old.enter(), UnknownMemberId);
  }
});

Deno.test("a classic member is told of a new topic, and of a wrong generation or protocol", async () => {
  using sim = await simulateGroups();
  const [old] = await mixedPair(sim);
  const metadata = encodeSubscription(["orders", "later"]);
  await old.rebalance({ protocols: [{ name: "range", metadata }] });
  assert.equal(await old.heartbeat(), None);
  await sim.client.createTopic("later");
  assert.equal(await old.heartbeat(), RebalanceInProgress);
  await old.rebalance();
  for (
    const fields of [
      { protocolType: "connect" },
      { protocols: [{ name: "sticky", metadata }] },
      { protocols: [{ name: "range", metadata: Uint8Array.of(1) }] },
      { protocols: [] },
    ]
  ) assert.equal(await new ClassicMember(sim).enter(fields), InconsistentGroupProtocol);
  old.generationId++;
  assert.deepEqual([await old.heartbeat(), await old.learn(), await old.commit(1)], Array(3).fill(IllegalGeneration));
});

Deno.test("a subscription is read even if it lacks the fields of the version that it names", () => {
  assert.deepEqual(decodeSubscription(encodeSubscription(["orders"]).with(1, 1)).topics, ["orders"]);
});

Deno.test("a group whose assignments only its own members understand is not upgraded", async () => {
  const withUserData = Uint8Array.of(0, 0, 0, 0, 0, 0, 0, 0, 0, 1, 42);
  for (
    const [protocolType, assignment, reason] of [
      ["connect", withUserData, /not consumers/],
      ["consumer", withUserData, /data of its own/],
      ["consumer", Uint8Array.of(1), /not a consumer's/],
    ]
  ) {
    using sim = await simulateGroups();
    const old = new GroupClient(sim, { protocolType });
    const { memberId } = await old.join();
    await old.call(syncGroupApi, { assignments: [{ memberId, assignment }] }, 3);
    const { errorCode, errorMessage } = await new Member(sim, "fresh").send();
    assert.deepEqual([errorCode, await old.heartbeat()], [GroupIdNotFound, None]);
    assert.match(errorMessage, reason);
  }
});

Deno.test("the policy allows each direction on its own", async () => {
  using upward = await withPolicy("upgrade");
  const [old, fresh] = await mixedPair(upward);
  await fresh.send({ memberEpoch: -1 });
  assert.deepEqual([await old.rebalance(), await typeOf(old)], [[0, 1], "consumer"]);

  using downward = await withPolicy("downgrade");
  const [first, second] = [new Member(downward, "first"), new ClassicMember(downward)];
  await first.beat();
  assert.deepEqual(await second.rebalance(), []);
  await first.send({ memberEpoch: -1 });
  assert.deepEqual([await typeOf(second), await new Member(downward, "third").beat()], ["classic", GroupIdNotFound]);
});

Deno.test("once migration is disabled, a mixed group takes no further classic member", async () => {
  using sim = await simulateGroups();
  const [old] = await mixedPair(sim);
  await sim.restart({ "group.consumer.migration.policy": "disabled" });
  assert.equal(await new ClassicMember(sim).enter(), InconsistentGroupProtocol);
  assert.deepEqual(await old.rebalance(), [0]);
});

Deno.test("a group that has changed protocol both ways gives back all its memory", async () => {
  using sim = await simulateGroups();
  const [old, fresh] = await mixedPair(sim);
  await new GroupClient(sim).join({ protocols: [] });
  await fresh.send({ memberEpoch: -1 });
  await old.leave();
  assert.equal(await old.deleteGroup(), None);
  assert.equal(sim.broker.services.memory.shares.groups.usedBytes, 0);
});

Deno.test("a group has one protocol at a time while a node runs the older release", async () => {
  using restore = new DisposableStack();
  const { version } = PROTOCOL;
  restore.defer(() => PROTOCOL.version = version);
  PROTOCOL.version = 1;
  using site = await siteWithOrders(1, 2);
  const coordinator = site.leader(OFFSETS);
  const [old, fresh] = [new ClassicMember(coordinator), new Member(coordinator, "fresh")];
  await old.rebalance();
  const { errorCode, errorMessage } = await fresh.send();
  assert.equal(errorCode, ErrorCode.CoordinatorLoadInProgress);
  assert.match(errorMessage, /upgrade node .* first/);
  await old.leave();
  assert.deepEqual([await fresh.beat(), await new ClassicMember(coordinator).enter()], [
    [0, 1],
    InconsistentGroupProtocol,
  ]);
});

/** Members that are restarted one by one under either protocol, and that each commit as they work and hand over. */
class RollingGroup {
  members = [];
  committed = new Map();
  #nextOffset = 0;
  #nextId = 0;
  #stopping = new Set();

  constructor(coordinator, world, draw, kind) {
    Object.assign(this, { coordinator, world, draw, kind });
  }

  start(slot, isClassic) {
    const instanceId = this.kind.isStatic && slot > 0 ? `box-${slot}` : null;
    const member = isClassic
      ? new ClassicMember(this.coordinator, { ...this.kind, groupInstanceId: instanceId })
      : new Member(this.coordinator, `member-${this.#nextId++}`, { instanceId });
    member.running = this.#run(member, isClassic);
    this.members[slot] = member;
  }

  async stop(slot) {
    this.#stopping.add(this.members[slot]);
    await this.members[slot].running;
  }

  get owned() {
    return this.members.flatMap(({ partitions }) => partitions).sort();
  }

  async #run(member, isClassic) {
    // A request fails when the coordinator loses its power.
    const rethrowAssertion = (error) => {
      if (error instanceof assert.AssertionError) throw error;
    };
    while (!this.#stopping.has(member)) {
      await (isClassic ? this.#classicTurn(member) : this.#consumerTurn(member)).catch(rethrowAssertion);
      await this.#pause();
    }
    Object.assign(member, isClassic ? { partitions: [] } : { owned: [] });
    if (isClassic && member.groupInstanceId !== null) return;
    const leave = () => isClassic ? member.leave() : member.beat({ memberEpoch: member.fields.instanceId ? -2 : -1 });
    await leave().catch(rethrowAssertion);
  }

  async #consumerTurn(member) {
    await this.#commit(member);
    const outcome = await member.beat();
    assert.notEqual(outcome, GroupIdNotFound);
    if (member.generationId > 0) assert(![UnknownMemberId, ErrorCode.FencedMemberEpoch].includes(outcome), "Fenced");
    this.#assertNoneOwnedTwice();
  }

  async #classicTurn(member) {
    let outcome = member.mustJoin ? RebalanceInProgress : await member.heartbeat();
    if (outcome === None || outcome === RebalanceInProgress) await this.#commit(member);
    if (outcome === RebalanceInProgress) {
      member.mustJoin = true;
      outcome = await member.enter();
      await this.#pause();
      outcome ||= await member.learn();
      await this.#pause();
    }
    assert(![InconsistentGroupProtocol, FencedInstanceId].includes(outcome), `Fatal: ${ErrorCode[outcome]}`);
    if (typeof outcome !== "number") member.take(outcome);
    if (outcome === UnknownMemberId) member.memberId = "";
    if (outcome === UnknownMemberId || outcome === IllegalGeneration) {
      Object.assign(member, { partitions: [], mustJoin: true });
    }
    this.#assertNoneOwnedTwice();
  }

  async #commit(member) {
    const [partitionIndex] = member.partitions;
    if (partitionIndex === undefined) return;
    const offset = ++this.#nextOffset;
    if (await member.commit(offset, { partitionIndex }) === None) this.committed.set(partitionIndex, offset);
  }

  #assertNoneOwnedTwice() {
    assert.deepEqual(this.owned, [...new Set(this.owned)]);
  }

  #pause() {
    return this.world.sleep(this.draw(300));
  }
}

for (let seed = 1; seed <= 8; seed++) {
  const kind = { isCooperative: seed % 2 === 0, isStatic: seed % 4 >= 2, partitionCount: 6 };
  Deno.test(`rolling both ways across failovers shares no partition and loses no offset (seed ${seed})`, async () => {
    using site = await siteWithOrders(seed, kind.partitionCount);
    const { world } = site;
    let node = site.leader(OFFSETS);
    let powerCut = Promise.withResolvers();
    const coordinator = {
      get process() {
        return (node = site.leader(OFFSETS) ?? node).process;
      },
      // A node without power never answers, and a client would give up in time.
      async connect() {
        const lost = powerCut.promise.then(() => Promise.reject(new Error("The coordinator is gone")));
        const connection = await Promise.race([node.connect(), lost]);
        return { call: (...request) => Promise.race([connection.call(...request), lost]) };
      },
    };
    let state = seed;
    const draw = (bound) => (state = state * 48271 % 0x7fffffff) % bound;
    const group = new RollingGroup(coordinator, world, draw, kind);
    const failOver = async () => {
      const former = site.leader(OFFSETS);
      former.cutPower();
      await world.until("a successor", () => site.leader(OFFSETS)?.partition(OFFSETS)?.isLeader);
      powerCut.resolve();
      powerCut = Promise.withResolvers();
      await former.start();
      await site.untilHealthy();
    };

    const slots = [0, 1, 2];
    for (const slot of slots) group.start(slot, true);
    for (const isClassic of [false, true]) {
      const unluckySlot = draw(slots.length);
      for (const slot of slots) {
        await world.sleep(draw(4000));
        await group.stop(slot);
        group.start(slot, isClassic);
        await world.sleep(draw(600));
        if (slot === unluckySlot) await failOver();
      }
      await world.sleep(15_000);
      assert.deepEqual(group.owned, [0, 1, 2, 3, 4, 5]);
      assert.equal(await typeOf(new GroupClient(coordinator)), isClassic ? "classic" : "consumer");
    }
    for (const slot of slots) await group.stop(slot);
    const offsets = await new GroupClient(coordinator).offsets();
    assert(group.committed.size > 0);
    for (const [partition, offset] of group.committed) assert(offsets[`orders-${partition}`] >= offset);
  });
}
