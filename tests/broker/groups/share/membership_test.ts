import * as fc from "fast-check";
import assert from "node:assert/strict";
import { assign } from "../../../../broker/coordinators/groups/share/assignor.ts";
import { PROTOCOL } from "../../../../broker/peers/handshake.ts";
import { ErrorCode } from "../../../../protocol/errors.ts";
import { consumerGroupHeartbeatApi } from "../../../../protocol/messages/consumer_group_heartbeat.ts";
import { createPartitionsApi } from "../../../../protocol/messages/create_partitions.ts";
import { Site } from "../../../sim/cluster/site.ts";
import { GroupClient, simulateGroups } from "../wire.ts";
import { httpOf } from "../../http/support.ts";
import { ShareMember } from "./member.ts";

const { None, GroupIdNotFound, UnknownMemberId } = ErrorCode;

async function join(sim, ...ids) {
  const members = ids.map((id) => new ShareMember(sim, id));
  for (const member of [...members, ...members]) assert.equal((await member.beat()).errorCode, None);
  return members;
}

Deno.test("members share partitions evenly, and keep them over a power cut", async () => {
  using sim = await simulateGroups();
  const members = await join(sim, "a", "b", "c", "d");
  assert.deepEqual(members.flatMap(({ partitions }) => partitions).sort(), [0, 0, 1, 1]);
  const before = await members[0].group();
  await sim.cutPowerAndRestart();
  for (const member of members) {
    const { errorCode, assignment } = await member.beat();
    assert.deepEqual([errorCode, assignment], [None, null]);
  }
  assert.deepEqual(await members[0].group(), before);
  assert.deepEqual(await members[0].listIds({ typesFilter: ["Share"] }), ["billing"]);
});

Deno.test("a member that misses responses gets its assignment, and one from the past is fenced", async () => {
  using sim = await simulateGroups();
  const [member] = await join(sim, "a");
  const firstEpoch = member.memberEpoch;
  for (const count of [3, 4]) {
    const topics = [{ name: "orders", count, assignments: null }];
    await sim.client.call(createPartitionsApi, { topics, timeoutMs: 5000, validateOnly: false });
    await member.beat({ isLost: true });
  }
  await member.beat();
  assert.deepEqual(member.partitions, [0, 1, 2, 3]);
  await join(sim, "b");
  await member.beat();
  assert.equal(member.partitions.length, 2);
  assert.equal((await member.beat({ memberEpoch: firstEpoch })).errorCode, ErrorCode.FencedMemberEpoch);
});

Deno.test("a silent member is removed, also after a restart, and an unused group expires", async () => {
  using sim = await simulateGroups({ settings: { "group.share.max.size": 2 } });
  const [stays, silent] = await join(sim, "a", "b");
  assert.equal((await new ShareMember(sim, "c").beat()).errorCode, ErrorCode.GroupMaxSizeReached);
  await sim.restart();
  for (let beats = 0; beats < 10; beats++) await sim.sleep(5000).then(() => stays.beat());
  assert.deepEqual(stays.partitions, [0, 1]);
  assert.equal((await silent.beat()).errorCode, UnknownMemberId);
  assert.equal(await stays.deleteGroup(), ErrorCode.NonEmptyGroup);
  await stays.quit();
  assert.equal((await stays.group()).groupState, "Empty");
  await sim.sleep(601_000);
  assert.equal(sim.broker.services.memory.shares.groups.usedBytes, 0);
  await sim.restart();
  assert.deepEqual(await stays.listIds(), []);
});

Deno.test("a share group and a consumer group never take each other's id, even when empty", async () => {
  using sim = await simulateGroups();
  const admin = new ShareMember(sim);
  assert.equal(await admin.reset(0), None);
  const outsider = new GroupClient(sim);
  assert.equal((await outsider.join()).errorCode, ErrorCode.InconsistentGroupProtocol);
  const request = {
    memberId: "a",
    memberEpoch: 0,
    rebalanceTimeoutMs: 1000,
    subscribedTopicNames: [],
    topicPartitions: [],
  };
  assert.equal((await outsider.call(consumerGroupHeartbeatApi, request)).errorCode, GroupIdNotFound);
  assert.equal(await outsider.commit(1), GroupIdNotFound);
  assert.equal(await outsider.deleteOffset("orders"), GroupIdNotFound);
  assert.deepEqual(await admin.starts(), { "orders-0": [0, 0] });

  assert.equal(await admin.deleteGroup(), None);
  assert.equal(await outsider.commit(1), None);
  assert.equal((await admin.beat()).errorCode, GroupIdNotFound);
  assert.equal(await admin.reset(0), GroupIdNotFound);
  assert.deepEqual(await outsider.offsets(), { "orders-0": 1 });
});

Deno.test("share groups wait until no node runs the older release", async () => {
  using restore = new DisposableStack();
  const { version } = PROTOCOL;
  restore.defer(() => PROTOCOL.version = version);
  PROTOCOL.version = 1;
  using site = await Site.form(2, { seed: 1 });
  const member = new ShareMember({ process: site.controller.process, connect: () => site.controller.connect() });
  const { errorCode, errorMessage } = await member.beat();
  assert.deepEqual([errorCode, await member.reset(0)], Array(2).fill(ErrorCode.UnsupportedVersion));
  await httpOf(site.controller.machine).post("/topics", { name: "jobs" });
  await httpOf(site.controller.machine).refuses(50301, /upgrade node/, "POST", "/groups/workers/take?topic=jobs");
  assert.match(errorMessage, /upgrade node .* first/);
});

Deno.test("as members come and go, assignments cover everything, are even, and change only with cause", () => {
  const memberSets = fc.array(fc.subarray([..."abcdefghijklm"], { minLength: 1 }), { minLength: 1 });
  fc.assert(
    fc.property(
      fc.array(fc.integer({ min: 1, max: 9 }), { minLength: 1, maxLength: 3 }),
      memberSets,
      (counts, sets) => {
        let assignments = new Map();
        for (const memberIds of sets) {
          const topics = counts.map((partitionCount, at) => ({ id: `t${at}`, partitionCount, memberIds }));
          assignments = assign(topics, assignments);
          const sizes = memberIds.map((id) => assignments.get(id).length);
          assert.ok(Math.min(...sizes) >= Math.max(1, Math.max(...sizes) - 1));
          assert.equal(new Set([...assignments.values()].flat()).size, counts.reduce((a, b) => a + b));
          assert.deepEqual(assign(topics, assignments), assignments);
        }
      },
    ),
  );
  const topics = [{ id: "x", partitionCount: 1, memberIds: ["a", "b"] }, {
    id: "y",
    partitionCount: 2,
    memberIds: ["b"],
  }];
  assert.deepEqual(Object.fromEntries(assign(topics, new Map())), { a: ["x:0"], b: ["x:0", "y:0", "y:1"] });
});
