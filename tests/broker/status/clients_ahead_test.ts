/** A box that is reverted whole learns of it only from its clients. */
import assert from "node:assert/strict";
import { offsetCommitApi } from "../../../protocol/messages/offset_commit.ts";
import { offsetForLeaderEpochApi } from "../../../protocol/messages/offset_for_leader_epoch.ts";
import { simulateBroker } from "../../support/simulated_broker.ts";

const problemsOf = ({ broker: { services: { problems, metadata } } }) =>
  [...problems.conditions, ...metadata.image.losses.open].map(({ kind, topic }) => `${kind} ${topic}`);

const commit = ({ client }, committedOffset, committedLeaderEpoch) =>
  client.call(offsetCommitApi, {
    groupId: "billing",
    generationIdOrMemberEpoch: -1,
    topics: [{ name: "orders", partitions: [{ partitionIndex: 0, committedOffset, committedLeaderEpoch }] }],
  }, 8);

/** Its clients have seen offset 3 in epoch 0, and epoch 2. It has one record, and is in epoch 1. */
async function revertedBox() {
  const sim = await simulateBroker();
  await sim.client.createTopic("orders");
  await sim.client.produce("orders", ["kept"]);
  const snapshot = sim.drive.clone();
  await sim.client.produce("orders", ["lost", "lost"]);
  await sim.restart();
  await sim.restart();
  sim.machine.cutPower();
  for (const name of sim.drive.list("/")) sim.drive.restore(`/${name}`, snapshot);
  await sim.start();
  assert.deepEqual(await sim.client.readAll("orders"), ["kept"]);
  assert.deepEqual(problemsOf(sim), []);
  return sim;
}

const EVIDENCE = {
  "a commit": (sim) => commit(sim, 3, 0),
  "a fetch's current epoch": ({ client }) => client.fetch("orders", 0, { currentLeaderEpoch: 2 }),
  "a fetch's last epoch": ({ client }) => client.fetch("orders", 3, { lastFetchedEpoch: 0 }),
  "a check for truncation": ({ client }) =>
    client.call(offsetForLeaderEpochApi, {
      topics: [{ topic: "orders", partitions: [{ partition: 0, leaderEpoch: 2 }] }],
    }),
};

for (const [name, send] of Object.entries(EVIDENCE)) {
  Deno.test(`${name} shows a reverted box in the status, also once its offsets are used again`, async () => {
    using sim = await revertedBox();
    await send(sim);
    await sim.client.produce("orders", [..."abcde"]);
    assert.deepEqual(problemsOf(sim), []);
    await sim.sleep(31_000);
    assert.deepEqual(problemsOf(sim), ["client-ahead orders"]);
    if (name !== "a commit") return;
    await sim.sleep(3_600_000);
    assert.deepEqual(problemsOf(sim), []);
  });
}

Deno.test("a seek past the end, a commit under an old epoch and early news of an epoch raise nothing", async () => {
  using sim = await simulateBroker();
  await sim.client.createTopic("orders");
  await sim.client.produce("orders", ["a"]);
  await sim.restart();
  await sim.client.produce("orders", ["b"]);
  await sim.client.fetch("orders", 500, { currentLeaderEpoch: 1 });
  await commit(sim, 500, -1);
  await commit(sim, 2, 0);
  await sim.client.fetch("orders", 0, { currentLeaderEpoch: 2 });
  await sim.sleep(20_000);
  assert.deepEqual(problemsOf(sim), []);
  // As when the metadata arrives that the client had already seen.
  const partition = sim.broker.services.replicas.partition("orders", 0);
  partition.update({ ...partition.state, leaderEpoch: 2 }, partition.config);
  await sim.sleep(20_000);
  assert.deepEqual(problemsOf(sim), []);
});

Deno.test("nor does a commit under an old epoch that reaches a follower which is behind, and later leads", async () => {
  using sim = await simulateBroker();
  await sim.client.createTopic("orders");
  await sim.client.produce("orders", ["a"]);
  await sim.restart();
  const partition = sim.broker.services.replicas.partition("orders", 0);
  const { state, config } = partition;
  partition.update({ ...state, leader: state.leader + 1, leaderEpoch: 2 }, config);
  await commit(sim, 2, 0);
  partition.update({ ...state, leaderEpoch: 3 }, config);
  await sim.client.produce("orders", ["b"]);
  await sim.sleep(31_000);
  assert(partition.isLeader);
  assert.deepEqual(problemsOf(sim), []);
});
