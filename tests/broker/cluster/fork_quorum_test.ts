/** Two histories of the metadata meet while a voter is dead, so that the node which brings the other is needed for a majority. */
import assert from "node:assert/strict";
import { ErrorCode } from "../../../protocol/errors.ts";
import { Site } from "../../sim/cluster/site.ts";

const write = (site, topic, value) =>
  site.world.until("a write", async () => !(await site.produce(topic, [value])).errorCode);

/** Each attempt looks for the leader anew, since the preferred one may be about to take over. */
function read(site, topic) {
  const attempt = async (client) =>
    !(await client.listOffset(topic, -1)).errorCode &&
    await client.readAll(topic).catch((error) => assert.equal(error.actual, ErrorCode.NotLeaderOrFollower, error));
  return site.world.until("a read", () => site.atLeader(topic, 0, attempt));
}

/** Leaves `late` off, with a history that the running boxes lack. Each history creates a topic and writes to it. */
async function fork(site, { isCopyOfStopped = false, topics = ["refunds", "stock"] } = {}) {
  await site.createTopic("orders", { replicationFactor: site.boxes.length });
  await write(site, "orders", "shared");
  const [restored, ...others] = site.boxes;
  const [late, stale] = [others.slice(0, others.length / 2), others.slice(others.length / 2)];
  for (const box of stale) await box.stop();
  if (isCopyOfStopped) await restored.stop();
  const copy = restored.machine.drive.clone();
  if (isCopyOfStopped) await restored.start();
  const diverge = async (topic, value) => {
    await write(site, "orders", value);
    await site.createTopic(topic);
    await write(site, topic, value);
    await site.sleep(10_000);
  };
  await diverge(topics[0], "first");
  for (const box of site.running) box.kill();
  restored.machine.drive = copy;
  for (const box of [restored, ...stale]) box.start();
  await diverge(topics[1], "second");
  return { restored, late: late[0], stale: stale[0] };
}

async function assertMerged(site) {
  await site.world.until("every running box to serve", () => site.running.every(({ services }) => services));
  await site.sleep(20_000);
  await write(site, "stock", "third");
  assert.deepEqual(await read(site, "refunds"), ["first"]);
  assert.deepEqual(await read(site, "stock"), ["second", "third"]);
}

/** A partition's two histories are joined only once it has enough replicas in sync to commit the records that move. */
async function assertWhole(site) {
  await site.untilHealthy();
  assert.deepEqual(await read(site, "orders"), ["shared", "second", "first"]);
}

for (const isCopyOfStopped of [false, true]) {
  for (const victim of ["restored", "stale"]) {
    const source = isCopyOfStopped ? "stopped" : "running";
    Deno.test(`two voters merge their histories while the ${victim} one is dead, after a copy of a ${source} node`, async () => {
      using site = await Site.form(3);
      const boxes = await fork(site, { isCopyOfStopped });
      boxes[victim].kill();
      await site.sleep(10_000);
      boxes.late.start();
      await assertMerged(site);
      for (const box of site.running) assert.equal((await box.http("/readyz")).status, 200);

      boxes[victim].start();
      await assertWhole(site);
    });
  }
}

Deno.test("a blank box can replace the voter that died before two histories met", async () => {
  using site = await Site.form(3, { settings: { "node.replacement.delay.ms": 5000 } });
  const { late, stale } = await fork(site);
  stale.kill();
  late.start();
  site.addBox().start();
  await assertWhole(site);
});

Deno.test("three of five voters merge their histories", async () => {
  using site = await Site.form(5);
  const { late, stale } = await fork(site);
  stale.kill();
  late.start();
  await assertMerged(site);
});

for (const victim of ["late", "restored"]) {
  for (const stage of ["proposed", "adopted"]) {
    Deno.test(`a merge is completed though the ${victim} node loses power as it is ${stage}`, async () => {
      using site = await Site.form(3);
      const boxes = await fork(site);
      boxes.stale.kill();
      await site.sleep(10_000);
      boxes.late.start();
      const { raft } = boxes.restored.services.metadata.quorum;
      const isReached = {
        proposed: () => raft.log.slice(raft.commitOffset).some(({ isEarly }) => isEarly),
        adopted: () => site.logged(/has now merged it/).length > 0,
      }[stage];
      // It takes less than a step of `until`.
      for (const endMs = site.world.nowMs + 5000; !isReached(); await site.sleep(0.2)) assert(site.world.nowMs < endMs);
      boxes[victim].cutPower();
      await site.sleep(5000);
      boxes[victim].start();
      await assertMerged(site);
      boxes.stale.start();
      await assertWhole(site);
    });
  }
}

Deno.test("two voters that each made a topic of one name wait for the third, and both say so", async () => {
  using site = await Site.form(3);
  const { restored, late, stale } = await fork(site, { topics: ["refunds", "refunds"] });
  restored.kill();
  await site.sleep(10_000);
  late.start();
  await site.sleep(30_000);
  for (const box of [late, stale]) {
    const { status, body } = await box.http("/readyz");
    assert.equal(status, 503);
    assert.match(JSON.stringify(body), /hold different metadata.*nothing is heard from node.*rivulet cluster recover/);
    const { problemDetails, nodes } = (await box.http("/cluster")).body;
    assert.deepEqual(nodes.filter(({ state }) => state === "down").map(({ id }) => id), [restored.nodeId]);
    assert.deepEqual(problemDetails.filter(({ kind }) => kind === "node-down").map(({ nodeId }) => nodeId), [
      restored.nodeId,
    ]);
  }

  restored.start();
  await site.untilHealthy();
  assert.deepEqual(await read(site, "refunds"), ["second", "first"]);
});
