/** The share of memory for groups: what fits, what is refused, and what gives memory back. */
import * as fc from "fast-check";
import assert from "node:assert/strict";
import { GroupMemory, ShardMemory } from "../../../broker/coordinators/groups/memory.ts";
import { Offsets } from "../../../broker/coordinators/groups/offsets.ts";
import { MAX_UNNAMED_OFFSETS } from "../../../broker/kafka/handlers/offset_fetch.ts";
import { MemoryShare } from "../../../host/memory_share.ts";
import { ErrorCode } from "../../../protocol/errors.ts";
import { deleteGroupsApi } from "../../../protocol/messages/delete_groups.ts";
import { joinGroupApi } from "../../../protocol/messages/join_group.ts";
import { offsetCommitApi } from "../../../protocol/messages/offset_commit.ts";
import { offsetFetchApi } from "../../../protocol/messages/offset_fetch.ts";
import { httpOf } from "../http/support.ts";
import { GroupClient, simulateGroups } from "./wire.ts";

const { None, PolicyViolation } = ErrorCode;
const MIB = 2 ** 20;
const shareOf = (sim) => sim.broker.services.memory.shares.groups;
const range = (length: number) => Array.from({ length }, (_, at) => at);

async function simulateWide(settings = {}) {
  const sim = await simulateGroups({ settings: { "memory.max.bytes": 96 * MIB, ...settings } });
  await sim.client.createTopic("wide", { partitions: 100 });
  const commit = async (groupId, committedOffset = 0, committedMetadata = "") => {
    const partitions = range(100).map((partitionIndex) => ({ partitionIndex, committedOffset, committedMetadata }));
    const request = { groupId, generationIdOrMemberEpoch: -1, topics: [{ name: "wide", partitions }] };
    return (await sim.client.call(offsetCommitApi, request, 9)).topics[0].partitions[0].errorCode;
  };
  /** Commits under fresh ids until one is refused, and gives the others. */
  const fill = async (metadata = "") => {
    const ids = [];
    while (await commit(`run-${ids.length}`, 0, metadata) === None) ids.push(`run-${ids.length}`);
    return ids;
  };
  return Object.assign(sim, { commit, fill, http: httpOf(sim.machine) });
}

Deno.test("10,000 groups of 100 partitions fit the default share", async () => {
  using sim = await simulateWide({ "memory.max.bytes": 256 * MIB });
  const commitAll = async (from) => {
    for (const at of range(50)) assert.equal(await sim.commit(`console-consumer-${from + at}`.padEnd(40, "x")), None);
    return shareOf(sim).usedBytes;
  };
  const first = await commitAll(0);
  const bytesPerGroup = (await commitAll(50) - first) / 50;
  assert.ok(new GroupMemory(shareOf(sim)).admits("newGroup", 9900 * bytesPerGroup));
});

Deno.test("at the limit fresh group ids are refused, others carry on, and all can be listed and deleted", async () => {
  using sim = await simulateWide();
  await sim.client.produce("wide", ["a", "b", "c"], { partition: 99 });
  const ids = await sim.fill();
  assert.ok(ids.length > 1200);
  assert.equal(await sim.commit("late"), PolicyViolation);
  assert.ok((await sim.http.get("/cluster")).problemDetails.some(({ kind }) => kind === "memory-full"));
  assert.equal(await sim.commit("run-0", 1), None);
  const existing = await new GroupClient(sim, { groupId: "run-1" }).settle();
  assert.equal(await existing.commit(0), None, "even to a further partition");
  await existing.leave();

  const { groups } = await sim.http.get("/groups");
  assert.equal(groups.length, ids.length);
  assert.deepEqual(
    [groups.at(-1), groups.find(({ group }) => group === "run-1")].map((
      { lag, topics, partitions },
    ) => [lag, topics, partitions]),
    [[2, ["wide"], null], [3, ["orders", "wide"], null]],
  );
  assert.equal((await sim.http.get("/groups/run-0")).partitions.length, 100);
  const metrics = await (await sim.http.send("GET", "/metrics")).text();
  assert.equal(metrics.match(/^rivulet_group_lag_records.* 3$/gm).length, 1000);
  assert.ok(metrics.includes(`rivulet_omitted_series{of="group"} ${ids.length + 1 - 1000}\n`));

  const everything = { groups: ids.slice(2).map((groupId) => ({ groupId, topics: null })) };
  const codes = (await sim.client.call(offsetFetchApi, everything, 9)).groups.map(({ errorCode }) => errorCode);
  assert.equal(codes.indexOf(ErrorCode.CoordinatorLoadInProgress), MAX_UNNAMED_OFFSETS / 100);

  const { results } = await sim.client.call(deleteGroupsApi, { groupsNames: ids });
  assert.ok(results.every(({ errorCode }) => errorCode === None));
  assert.equal(shareOf(sim).usedBytes, 0);
  assert.equal(await sim.commit("late"), None);
});

Deno.test("offsets that are over the share still load, and their groups go on committing", async () => {
  using sim = await simulateWide({ "memory.max.bytes": 128 * MIB });
  const metadata = "m".repeat(1000);
  const ids = await sim.fill(metadata);
  await sim.restart({ "memory.max.bytes": 96 * MIB });
  for (const id of ids) assert.equal(await sim.commit(id, 7, metadata), None);
  assert.ok(shareOf(sim).usedBytes > shareOf(sim).limitBytes);
  assert.equal(await sim.commit("late"), PolicyViolation);
  const member = await new GroupClient(sim, { groupId: ids[0] }).settle();
  assert.equal(await member.commit(1), None);
  assert.equal((await member.offsets())["wide-99"], 7);
  assert.equal(await sim.commit(ids[1], 8, "m".repeat(4000)), PolicyViolation, "but they cannot grow without bound");
  await sim.http.refuses(40001, /raise memory\.max\.bytes/, "POST", "/consumers/late", { name: "a" });
});

for (
  const [cause, act] of Object.entries({
    "expiry": (sim) => sim.sleep(61 * 60_000),
    "the deletion of a topic": (sim) => sim.client.deleteTopic("wide").then(() => sim.sleep(11 * 60_000)),
  })
) {
  Deno.test(`${cause} gives the memory back`, async () => {
    using sim = await simulateWide({ "offsets.retention.minutes": 60, "offsets.topic.num.partitions": 1 });
    for (const at of range(120)) assert.equal(await sim.commit(`run-${at}`), None);
    await act(sim);
    assert.equal(shareOf(sim).usedBytes, 0);
  });
}

Deno.test("a group that is deleted with a pending member gives its memory back", async () => {
  using sim = await simulateGroups();
  const client = new GroupClient(sim);
  await client.commit(1);
  const request = { sessionTimeoutMs: 10_000, protocolType: "consumer", protocols: [{ name: "range" }] };
  assert.equal((await client.call(joinGroupApi, request)).errorCode, ErrorCode.MemberIdRequired);
  assert.equal(await client.deleteGroup(), None);
  assert.equal(shareOf(sim).usedBytes, 0);
});

Deno.test("packed offsets read as a plain map would, both at the log's end and at the high watermark", () => {
  const key = fc.record({
    group: fc.constantFrom("a", "b"),
    topic: fc.constantFrom("x", "y"),
    partition: fc.nat(11),
  }, { noNullPrototype: true });
  const value = fc.record({
    offset: fc.maxSafeInteger(),
    leaderEpoch: fc.integer(),
    metadata: fc.constantFrom("", "note"),
    commitTimestamp: fc.constant(0),
    topicId: fc.constantFrom("old", "new"),
  }, { noNullPrototype: true });
  const step = fc.record({ key, value: fc.option(value, { freq: 3 }), commitCount: fc.nat(2) });
  const nameOf = ({ group, topic, partition }) => `${group} ${topic} ${partition}`;
  const write = (model, { key, value }) => value ? model.set(nameOf(key), value) : model.delete(nameOf(key));
  const contentsOf = (table) =>
    new Map(["a", "b"].flatMap((group) => table.entriesOf(group)).map(({ key, value }) => [nameOf(key), value]));

  fc.assert(
    fc.property(fc.array(step, { maxLength: 100, size: "max" }), (steps) => {
      const share = new MemoryShare("groups", MIB, () => 0);
      const offsets = new Offsets({}, new ShardMemory(new GroupMemory(share), () => {}));
      const [appended, committed, inFlight] = [new Map(), new Map(), []];
      const deletions = steps.map(({ key }) => ({ key, value: null, commitCount: 2 }));
      for (const { key, value, commitCount } of [...steps, ...deletions]) {
        const record = { kind: "offset", key, value };
        offsets.appended.apply({ record });
        write(appended, record);
        inFlight.push(record);
        for (const record of inFlight.splice(0, commitCount)) {
          offsets.committed.apply({ record });
          write(committed, record);
        }
        assert.deepEqual(offsets.committed.get(key), committed.get(nameOf(key)));
        if (commitCount === 0) {
          assert.deepEqual([contentsOf(offsets.appended), contentsOf(offsets.committed)], [appended, committed]);
        }
      }
      assert.deepEqual([offsets.count, share.usedBytes], [0, 0]);
    }),
    { seed: 1, numRuns: 40 },
  );
});
