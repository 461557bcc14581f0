import assert from "node:assert/strict";
import { ErrorCode } from "../../../protocol/errors.ts";
import { offsetCommitApi } from "../../../protocol/messages/offset_commit.ts";
import { LONG_MAX } from "../../../protocol/schema.ts";
import { GroupClient, simulateGroups } from "./wire.ts";

const { None, GroupIdNotFound } = ErrorCode;
const UNKNOWN_ID = "AQIDBAUGBwgJCgsMDQ4PEA";

Deno.test("a power cut amid commits takes back nothing that was acknowledged or read", async () => {
  for (let seed = 1; seed <= 25; seed++) {
    using sim = await simulateGroups({ seed, settings: { "write.caching": true } });
    const [writer, reader] = [new GroupClient(sim), new GroupClient(sim)];
    let [sent, promised] = [0, 0];
    for (let cut = 0; cut < 3; cut++) {
      const { process } = sim;
      const repeat = async (action) => {
        while (process.isAlive) promised = Math.max(await action().catch(() => 0), promised);
      };
      assert.equal(await writer.commit(promised = ++sent), None);
      repeat(async () => {
        const offset = ++sent;
        return await writer.commit(offset) === None ? offset : 0;
      });
      repeat(async () => (await reader.offsets())["orders-0"]);
      await sim.sleep(sim.world.random.between(5, 40));
      await sim.cutPowerAndRestart();
      const survivor = (await new GroupClient(sim).offsets())["orders-0"];
      assert.ok(survivor >= promised && survivor <= sent, `seed ${seed}: ${survivor} is not in ${promised}..${sent}`);
    }
  }
});

Deno.test("a commit is neither acknowledged nor visible before it is on disk, and nor is a repeat of it", async () => {
  using sim = await simulateGroups();
  const [first, second, reader] = [1, 2, 3].map(() => new GroupClient(sim));
  await first.commit(1);
  sim.drive.syncMs = [1000, 1000];
  const commits = [first.commit(2), second.commit(2)];
  assert.equal(await Promise.race([...commits, sim.sleep(500)]), undefined);
  assert.deepEqual(await reader.offsets(), { "orders-0": 1 });
  assert.deepEqual(await Promise.all(commits), [None, None]);
  assert.deepEqual(await reader.offsets(), { "orders-0": 2 });
});

Deno.test("going back to the committed offset overrides a commit in flight", async () => {
  using sim = await simulateGroups();
  const [first, second] = [new GroupClient(sim), new GroupClient(sim)];
  await first.commit(1);
  sim.drive.syncMs = [1000, 1000];
  const forward = first.commit(2);
  await sim.sleep(100);
  assert.deepEqual([await second.commit(1), await forward], [None, None]);
  assert.deepEqual(await first.offsets(), { "orders-0": 1 });
  await sim.restart();
  assert.deepEqual(await first.offsets(), { "orders-0": 1 });
});

Deno.test("a commit that timed out shows once it reaches the disk after all", async () => {
  using sim = await simulateGroups();
  const client = new GroupClient(sim);
  await client.commit(1);
  sim.drive.syncMs = [8000, 8000];
  assert.equal(await client.commit(2), ErrorCode.CoordinatorNotAvailable);
  assert.deepEqual(await client.offsets(), { "orders-0": 1 });
  await sim.world.until("the commit", async () => (await client.offsets())["orders-0"] === 2);
});

Deno.test("a commit to a full disk fails with an error that clients retry, and changes nothing", async () => {
  using sim = await simulateGroups();
  const client = new GroupClient(sim);
  await client.commit(1);
  sim.drive.fill();
  assert.equal(await client.commit(2), ErrorCode.NotCoordinator);
  assert.deepEqual(await client.offsets(), { "orders-0": 1 });
  sim.drive.free();
  assert.equal(await client.commit(2), None);
  await sim.cutPowerAndRestart();
  assert.deepEqual(await client.offsets(), { "orders-0": 2 });
});

Deno.test("a change of metadata or epoch alone is a change, and the largest offset comes back", async () => {
  using sim = await simulateGroups();
  const client = new GroupClient(sim);
  await client.commit(LONG_MAX);
  await client.commit(LONG_MAX, { committedMetadata: "note" });
  await client.commit(LONG_MAX, { committedMetadata: "note", committedLeaderEpoch: 4 });
  await sim.restart();
  assert.deepEqual((await client.fetch(null)).topics[0].partitions, [
    { partitionIndex: 0, committedOffset: LONG_MAX, committedLeaderEpoch: 4, metadata: "note", errorCode: None },
  ]);
});

Deno.test("each partition of a commit is judged alone, and of repeats the last wins", async () => {
  using sim = await simulateGroups({ settings: { "offset.metadata.max.bytes": 4 } });
  const client = new GroupClient(sim);
  const partitions = [[0, 5, "four"], [1, 5, "fifth"], [2, 5, null], [-1, 5, null], [0, 6, null]].map((
    [partitionIndex, committedOffset, committedMetadata],
  ) => ({ partitionIndex, committedOffset, committedMetadata }));
  const { topics } = await client.call(offsetCommitApi, { topics: [{ name: "orders", partitions }] }, 9);
  const { OffsetMetadataTooLarge: tooLarge, UnknownTopicOrPartition: unknown } = ErrorCode;
  assert.deepEqual(topics[0].partitions.map((partition) => partition.errorCode), [
    None,
    tooLarge,
    unknown,
    unknown,
    None,
  ]);
  assert.deepEqual(await client.offsets(), { "orders-0": 6 });
  assert.equal(await client.commit(1, { name: "missing" }), unknown);
});

Deno.test("an unknown topic id is an error, but an unknown name merely has no offsets", async () => {
  using sim = await simulateGroups();
  const client = new GroupClient(sim);
  assert.equal(await client.commit(1, { topicId: UNKNOWN_ID, version: 10 }), ErrorCode.UnknownTopicId);
  for (const [version, errorCode] of [[9, None], [10, ErrorCode.UnknownTopicId]]) {
    const { topics } = await client.fetch([{ name: "missing", topicId: UNKNOWN_ID, partitionIndexes: [0] }], version);
    assert.deepEqual([topics[0].partitions[0].committedOffset, topics[0].partitions[0].errorCode], [-1, errorCode]);
  }
});

Deno.test("a partition that is asked for many times is answered once", async () => {
  using sim = await simulateGroups();
  const wanted = { name: "orders", partitionIndexes: [0, 0, 1] };
  const { topics } = await new GroupClient(sim).fetch([wanted, wanted]);
  assert.deepEqual(topics.map((topic) => topic.partitions.map((partition) => partition.partitionIndex)), [[0, 1]]);
});

Deno.test("offsets go with their topic, and do not come back with another of its name", async () => {
  using sim = await simulateGroups();
  const client = new GroupClient(sim);
  await sim.client.createTopic("returns");
  await client.commit(5);
  await client.commit(6, { name: "returns" });
  await sim.client.deleteTopic("orders");
  assert.deepEqual(await client.offsets(), { "returns-0": 6 });
  await sim.client.createTopic("orders");
  await sim.cutPowerAndRestart();
  assert.deepEqual(await client.offsets(), { "returns-0": 6 });
  await client.commit(5);
  assert.deepEqual(await client.offsets(), { "returns-0": 6, "orders-0": 5 });
});

Deno.test("offsets can be deleted except where the group is reading, or may be", async () => {
  using sim = await simulateGroups();
  await sim.client.createTopic("returns");
  const member = new GroupClient(sim);
  assert.equal(await member.deleteOffset("orders"), GroupIdNotFound);
  await member.settle();
  await member.commit(5);
  await member.commit(6, { name: "returns" });
  assert.equal(await member.deleteOffset("orders"), ErrorCode.GroupSubscribedToTopic);
  assert.equal(await member.deleteOffset("returns", 1), ErrorCode.UnknownTopicOrPartition);
  assert.equal(await member.deleteOffset("returns"), None);
  await sim.cutPowerAndRestart();
  assert.deepEqual(await member.offsets(), { "orders-0": 5 });
  await member.leave();
  assert.equal(await member.deleteOffset("orders"), None);
  assert.deepEqual(await member.offsets(), {});

  const worker = await new GroupClient(sim, { groupId: "workers", protocolType: "connect" }).settle();
  assert.equal(await worker.deleteOffset("returns"), ErrorCode.NonEmptyGroup);
  const protocols = [{ name: "range", metadata: Uint8Array.of(1) }];
  const garbled = await new GroupClient(sim, { groupId: "garbled" }).settle({ protocols });
  assert.equal(await garbled.deleteOffset("returns"), ErrorCode.GroupSubscribedToTopic);
});

Deno.test("only an empty group can be deleted, and its offsets go too, even those in flight", async () => {
  using sim = await simulateGroups();
  const member = await new GroupClient(sim).settle();
  await member.commit(5);
  assert.equal(await member.deleteGroup(), ErrorCode.NonEmptyGroup);
  await member.leave();
  sim.drive.syncMs = [200, 200];
  const inFlight = new GroupClient(sim).commit(6, { partitionIndex: 1 });
  await sim.sleep(50);
  assert.deepEqual([await member.deleteGroup(), await inFlight], [None, None]);
  assert.deepEqual(await member.offsets(), {});
  await sim.cutPowerAndRestart();
  assert.deepEqual([await member.offsets(), await member.deleteGroup()], [{}, GroupIdNotFound]);
});

Deno.test("a commit must fit one batch, but a group that outgrew one can still be deleted", async () => {
  using sim = await simulateGroups({ settings: { "message.max.bytes": 500 } });
  await sim.client.createTopic("wide", { partitions: 50 });
  const client = new GroupClient(sim);
  assert.equal(await client.commit(1, { committedMetadata: "x".repeat(500) }), ErrorCode.InvalidCommitOffsetSize);
  for (let partitionIndex = 0; partitionIndex < 50; partitionIndex++) {
    assert.equal(await client.commit(1, { name: "wide", partitionIndex }), None);
  }
  assert.equal(await client.deleteGroup(), None);
  await sim.cutPowerAndRestart();
  assert.deepEqual(await client.offsets(), {});
});
