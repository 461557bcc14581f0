/** A partition that loses the end of its log gives no offset out twice, so that no reader skips a new record. */
import assert from "node:assert/strict";
import { planRecovery } from "../../../broker/cluster/recovery.ts";
import { fillGap } from "../../../broker/partitions/offset_gap.ts";
import { ErrorCode } from "../../../protocol/errors.ts";
import { DataDirectory } from "../../../storage/data_directory.ts";
import { Site } from "../../sim/cluster/site.ts";
import { Drive } from "../../sim/drive.ts";
import { batchOf } from "../../support/records.ts";
import { brokerWith, httpOf, valuesOf } from "../http/support.ts";
import { brokerWithOrders } from "../transactions/support.ts";
import { OFFSET_BLOCK } from "../../../broker/metadata/offset_limits.ts";

const DIRECTORY = "/data/orders-0";
const HUNDRED = Array.from({ length: 100 }, (_, i) => i);

function deleteFiles(drive, pattern) {
  for (const name of drive.list(DIRECTORY).filter((name) => pattern.test(name))) drive.delete(`${DIRECTORY}/${name}`);
}

/** As a consumer that keeps its own position does. */
async function readOn(client, offset) {
  const values = [];
  while (offset !== undefined) {
    const fetched = await client.fetch("orders", offset);
    assert.equal(fetched.errorCode, ErrorCode.None);
    values.push(...fetched.records.filter((record) => record.offset >= offset).map(({ value }) => value));
    offset = fetched.nextOffset;
  }
  return values;
}

const lossesOf = ({ services }) => services.metadata.image.losses.open.map(({ topic }) => topic);

const HARMS = {
  "its directory": (drive) => drive.delete(DIRECTORY),
  "all that its directory held": (drive) => deleteFiles(drive, /./),
  "its segments and checkpoints": (drive) => deleteFiles(drive, /\.(log|checkpoint)$/),
  "its segment, and the power before a checkpoint": (drive) => deleteFiles(drive, /\.log$/),
};

for (const [what, harm] of Object.entries(HARMS)) {
  Deno.test(`a group skips nothing in a partition that has lost ${what}, and the loss is reported`, async () => {
    using sim = await brokerWith([HUNDRED.slice(0, 50)]);
    await sim.sleep(6000);
    await sim.client.produce("orders", HUNDRED.slice(50).map(String));
    const read = async () => {
      const page = await sim.http.get("/topics/orders/records?group=billing&limit=1000");
      await sim.http.post(`/groups/billing/commit?cursor=${page.cursor}`);
      return valuesOf(page);
    };
    assert.deepEqual(await read(), HUNDRED);
    sim.machine.cutPower();
    harm(sim.drive);
    await sim.start();
    await sim.sleep(3000);
    assert.equal((await sim.client.produce("orders", ["100", "101"])).baseOffset, OFFSET_BLOCK);
    await sim.cutPowerAndRestart();
    assert.deepEqual(await readOn(sim.client, 100), ["100", "101"]);
    assert.equal((await sim.http.get("/groups/billing")).lag, 2);
    assert.deepEqual(await read(), [100, 101]);
    assert.deepEqual(lossesOf(sim.broker), ["orders"]);
  });
}

Deno.test("offsets resume beyond all that were given out, however many and however often", async () => {
  using sim = await brokerWith([[1]]);
  const { log, leaderEpoch } = sim.broker.services.replicas.partition("orders", 0);
  fillGap(log, 2.7 * OFFSET_BLOCK, leaderEpoch);
  await sim.sleep(20_000);
  for (const blocks of [4, 5]) {
    await sim.broker.stop();
    sim.drive.delete(DIRECTORY);
    await sim.start();
    await sim.sleep(100);
    const batch = batchOf(["a"], { producerId: 1, producerEpoch: 0, baseSequence: blocks });
    assert.equal((await sim.client.produce("orders", batch)).baseOffset, blocks * OFFSET_BLOCK);
  }
});

Deno.test("a partition whose creation a power cut interrupts starts at 0, with no loss", async () => {
  for (let cutMs = 0; cutMs < 40; cutMs += 2) {
    using sim = await brokerWith([[]]);
    sim.client.tryCreateTopic("new").catch(() => {});
    await sim.sleep(cutMs);
    await sim.cutPowerAndRestart();
    await sim.client.tryCreateTopic("new");
    assert.equal((await sim.client.produce("new", ["a"])).baseOffset, 0);
    assert.deepEqual(lossesOf(sim.broker), []);
  }
});

Deno.test("a transaction whose marker went with the end of the log is not committed by its producer's next", async () => {
  using sim = await brokerWithOrders();
  const till = await sim.producer();
  await till.write(["aborted"]);
  const { log } = sim.broker.services.replicas.partition("orders", 0);
  log.roll();
  await sim.client.produce("orders", ["lost"]);
  await log.checkpoint();
  await till.finish(false);
  sim.machine.cutPower();
  sim.drive.delete(log.segments[1].path);
  await sim.start();
  await sim.sleep(3000);
  await till.write(["next"]);
  await till.finish(true);
  assert.deepEqual(await sim.committed(), ["next"]);
});

async function siteWithOrders(options, settings = {}) {
  const site = await Site.form(3, { settings });
  await site.createTopic("orders", options);
  await site.produce("orders", ["a"]);
  return site;
}

async function assertResumes(site, offset) {
  await site.untilHealthy();
  await site.sleep(1000);
  assert.equal((await site.produce("orders", ["x", "y", "z"])).baseOffset, OFFSET_BLOCK);
  assert.deepEqual(await site.atLeader("orders", 0, (client) => readOn(client, offset)), ["x", "y", "z"]);
  assert(lossesOf(site.controller).includes("orders"));
}

Deno.test("a wiped node's only replica resumes after a gap", async () => {
  using site = await siteWithOrders({ replicationFactor: 1 }, { "node.replacement.delay.ms": 5000 });
  const box = site.leader("orders");
  box.cutPower();
  box.machine.drive = new Drive();
  await box.start({ "node.id": box.nodeId });
  await assertResumes(site, 1);
});

Deno.test("a partition that every replica has lost resumes after a gap", async () => {
  using site = await siteWithOrders();
  for (const box of site.boxes) box.cutPower();
  for (const box of site.boxes) box.machine.drive.delete(DIRECTORY);
  for (const box of site.boxes) box.start();
  await assertResumes(site, 1);
});

Deno.test("after an unclean election no position is past the end, and the replicas agree again", async () => {
  const configs = { "unclean.leader.election.enable": true, "min.insync.replicas": 1 };
  using site = await siteWithOrders({ replicationFactor: 2, configs });
  const [leader, follower] = [site.leader("orders"), ...site.followers("orders")];
  await follower.stop();
  await site.produce("orders", ["b", "c"]);
  await leader.stop();
  await follower.start();
  await site.world.until("the election", () => site.leader("orders") === follower);
  await leader.start();
  await assertResumes(site, 3);
  await follower.stop();
  assert.deepEqual(await site.readAll("orders"), ["a", "x", "y", "z"]);
  assert.deepEqual(
    valuesOf(await httpOf(leader.machine).get("/topics/orders/partitions/0/records?offset=2")).length,
    3,
  );
});

for (const [what, replicationFactor] of [["none", 1], ["only part", -1]]) {
  Deno.test(`a cluster that is recovered from a node with ${what} of a partition resumes it after a gap`, async () => {
    using site = await siteWithOrders({ replicationFactor });
    const survivor = site.boxes.find((box) => box !== site.leader("orders"));
    await survivor.stop();
    await site.produce("orders", ["b"]);
    for (const box of site.running) box.kill();
    {
      using directory = await DataDirectory.open(survivor.machine.spawn().host, "/data");
      await (await planRecovery(directory)).carryOut();
    }
    await survivor.start();
    await assertResumes(site, 2);
  });
}

Deno.test("an older client waits in a gap, where a newer one is moved to its end", async () => {
  using sim = await brokerWith([[1]]);
  await sim.broker.stop();
  sim.drive.delete(DIRECTORY);
  await sim.start();
  await sim.sleep(100);
  const nextOffsetIn = async (version) => (await sim.client.fetch("orders", 1, { version })).nextOffset;
  assert.deepEqual([await nextOffsetIn(10), await nextOffsetIn(11)], [undefined, OFFSET_BLOCK]);
  await sim.client.produce("orders", ["a"]);
  assert.equal(await nextOffsetIn(10), OFFSET_BLOCK + 1);
});
