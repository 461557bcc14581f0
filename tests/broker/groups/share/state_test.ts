import * as fc from "fast-check";
import assert from "node:assert/strict";
import { DeliveryState, packBatches, unpackBatches } from "../../../../broker/coordinators/groups/share/state.ts";
import { ErrorCode } from "../../../../protocol/errors.ts";
import { deleteTopicsApi } from "../../../../protocol/messages/delete_topics.ts";
import { httpOf } from "../../http/support.ts";
import { assertHas, metricsOf } from "../../status/support.ts";
import { simulateGroups } from "../wire.ts";
import { batch, openState, ShareMember } from "./member.ts";

const { None, FencedStateEpoch, NonEmptyGroup, PolicyViolation } = ErrorCode;
const { Available, Acknowledged, Archived } = DeliveryState;
const range = (length) => Array.from({ length }, (_, at) => at);
const usedBytes = (sim) => sim.broker.services.memory.shares.groups.usedBytes;

async function simulateShareGroup(settings = {}) {
  const sim = await simulateGroups({ settings });
  await sim.client.produce("orders", range(10).map(String), { partition: 0 });
  const member = new ShareMember(sim);
  await member.beat();
  return Object.assign(sim, { member, open: (...args) => openState(sim.broker.services, ...args) });
}

Deno.test("a state survives a power cut and any idle time, and its lag leaves out what is settled", async () => {
  using sim = await simulateShareGroup({ "offsets.retention.minutes": 1 });
  const state = await sim.open();
  assert.deepEqual([state.startOffset, state.batches], [-1, []]);
  assert.deepEqual(await sim.member.starts(), { "orders-0": [-1, -1], "orders-1": [-1, -1] });
  const batches = [batch(2, 2, Available, 3), batch(3, 4, Acknowledged), batch(6, 6, Archived, 5)];
  await state.write(2, batches);
  await sim.cutPowerAndRestart();
  await sim.sleep(700_000);
  assert.deepEqual(await sim.member.starts(), { "orders-0": [2, 5] });
  assert.deepEqual((await sim.open()).batches, batches);
});

Deno.test("HTTP and the metrics show a share group's lag, and HTTP resets and deletes it but does not read in it", async () => {
  using sim = await simulateShareGroup();
  const http = httpOf(sim.machine);
  await sim.open(1);
  await (await sim.open()).write(2, [batch(3, 4, Acknowledged)]);
  const [{ type, lag, members, partitions }] = (await http.get("/groups")).groups;
  assert.deepEqual([type, lag, members.length], ["share", 6, 1]);
  assert.deepEqual(partitions, [{ topic: "orders", partition: 0, offset: 2, end_offset: 10, lag: 6 }]);
  assertHas(await metricsOf(sim), { 'group_lag_records{group="billing",topic="orders"}': 6 });
  const reset = ["/groups/billing/reset", { topic: "orders", to: "earliest" }];
  assert.equal((await http.call("POST", ...reset)).status, 409);

  await sim.member.quit();
  const { status, body } = await http.call("GET", "/topics/orders/records?group=billing");
  assert.deepEqual([status, /is a share group/.test(body.message)], [409, true]);
  assert.equal((await http.post(...reset)).lag, 10);
  await http.delete("/groups/billing");
  assert.deepEqual(await sim.member.listIds(), []);
});

Deno.test("only the latest reader writes, and a late repeat undoes nothing", async () => {
  using sim = await simulateShareGroup();
  const [old, state] = [await sim.open(), await sim.open()];
  await assert.rejects(old.write(9), { code: FencedStateEpoch });
  await Promise.all([state.write(1), state.write(5), state.write(1, [], 1)]);
  await assert.rejects(state.write(6, [batch(5, 5, Acknowledged)]), { code: ErrorCode.InvalidRequest });
  await assert.rejects(sim.open(0, { leaderEpoch: -1 }), { code: ErrorCode.FencedLeaderEpoch });
  await assert.rejects(sim.open(0, { groupId: "missing" }), { code: ErrorCode.GroupIdNotFound });
  assert.deepEqual(await sim.member.starts(), { "orders-0": [5, 5], "orders-1": [-1, -1] });
});

for (
  const [name, change, startOffset] of [
    ["a reset", (member) => member.reset(3), 3],
    ["deleting offsets", (member) => member.forget(), -1],
    ["deleting the group", (member) => member.deleteGroup(), -1],
  ]
) {
  Deno.test(`${name} needs an empty group, fences the writer, and lasts`, async () => {
    using sim = await simulateShareGroup();
    const state = await sim.open();
    await state.write(5, [batch(6, 7, Acknowledged)]);
    assert.equal(await change(sim.member), NonEmptyGroup);
    await sim.member.quit();
    assert.equal(await change(sim.member), None);
    await sim.member.beat();
    await assert.rejects(state.write(8), { code: FencedStateEpoch });
    await sim.cutPowerAndRestart();
    const after = await sim.open();
    assert.deepEqual([after.startOffset, after.batches], [startOffset, []]);
    assert.ok(after.stateEpoch > state.stateEpoch);
  });
}

Deno.test("a group that only ever had offsets can be joined once they are deleted", async () => {
  using sim = await simulateGroups();
  const member = new ShareMember(sim);
  assert.deepEqual([await member.reset(1), await member.forget()], [None, None]);
  await member.beat();
  await (await openState(sim.broker.services)).write(0);
  assert.equal((await member.group()).groupState, "Stable");
  assert.deepEqual((await member.starts())["orders-0"], [0, 0]);
});

Deno.test("states go with their topic, and give their memory back", async () => {
  using sim = await simulateShareGroup();
  await sim.member.quit();
  const before = usedBytes(sim);
  const state = await sim.open();
  await state.write(5);
  assert.ok(usedBytes(sim) > before);
  await sim.client.call(deleteTopicsApi, { topicNames: ["orders"], timeoutMs: 5000 }, 5);
  await assert.rejects(state.write(6), { code: ErrorCode.UnknownTopicId });
  assert.equal(usedBytes(sim), before);
  await sim.restart();
  assert.deepEqual([await sim.member.starts(), usedBytes(sim)], [{}, before]);
});

Deno.test("writes that come together share a batch, and compaction keeps the last of each", async () => {
  using sim = await simulateShareGroup({ "offsets.topic.num.partitions": 1, "offsets.topic.segment.bytes": 1 << 20 });
  await sim.client.createTopic("wide", { partitions: 20 });
  const states = await Promise.all(range(20).map((index) => sim.open(index, { topic: "wide" })));
  await (await sim.open()).write(7);
  const { log } = sim.broker.services.replicas.partition("__consumer_offsets", 0);
  const from = log.endOffset;
  const ragged = (start) => range(1000).map((at) => batch(start + 2 * at, start + 2 * at, Acknowledged));
  for (const start of range(40)) await Promise.all(states.map((state) => state.write(start, ragged(start))));
  assert.equal((await Array.fromAsync(log.batches(from, log.endOffset))).length, 40);
  await sim.sleep(600_000);
  assert.ok(log.size < 40 * 20 * 3000 / 2);
  await sim.restart();
  assert.deepEqual((await sim.open(19, { topic: "wide" })).batches, ragged(39));
  assert.equal((await sim.open()).startOffset, 7);
});

Deno.test("at the limit of memory new share groups are refused, and those that exist go on", async () => {
  using sim = await simulateShareGroup({ "memory.max.bytes": 96 * 2 ** 20 });
  await sim.client.createTopic("wide", { partitions: 100 });
  const state = await sim.open();
  const admin = new ShareMember(sim);
  let errorCode = None;
  for (let count = 0; !errorCode; count++) {
    admin.groupId = `run-${count}`;
    errorCode = await admin.reset(0, "wide", range(100));
  }
  assert.equal(errorCode, PolicyViolation);
  assert.ok(usedBytes(sim) <= sim.broker.services.memory.shares.groups.limitBytes);
  await state.write(1, [batch(2, 3, Acknowledged)]);
  assert.equal((await new ShareMember(sim, "second").beat()).errorCode, None);
});

Deno.test("packing keeps any batches, and joins those that are alike", () => {
  const distance = fc.oneof(fc.nat(300), fc.integer({ min: 0, max: 2 ** 20 }).map((number) => number * 2 ** 20));
  const run = fc.tuple(distance, distance, fc.constantFrom(Available, Acknowledged, Archived));
  fc.assert(fc.property(distance, fc.array(run), (startOffset, runs) => {
    let next = startOffset;
    const batches = runs.map(([gap, length, state], at) =>
      batch(next + gap, (next += gap + length + 1) - 1, state, at)
    );
    assert.deepEqual(unpackBatches({ startOffset, batches: packBatches(startOffset, batches) }), batches);
  }));
  const batches = packBatches(4, [batch(5, 5, Acknowledged), batch(6, 9, Acknowledged)]);
  assert.deepEqual([batches.length, unpackBatches({ startOffset: 4, batches })], [3, [batch(5, 9, Acknowledged)]]);
});
