import assert from "node:assert/strict";
import { planRecovery } from "../../../broker/cluster/recovery.ts";
import { DataDirectory } from "../../../storage/data_directory.ts";
import { Site } from "../../sim/cluster/site.ts";
import { Drive } from "../../sim/drive.ts";
import { OFFSET_BLOCK } from "../../../broker/metadata/offset_limits.ts";

const MINUTE_MS = 60_000;

function tally(ids) {
  return [...Map.groupBy(ids, (id) => id).values()].map(({ length }) => length);
}

const partitionsOf = (site) => [...site.image.partitions()];
const spread = (counts) => Math.max(...counts) - Math.min(...counts);

/** Writes until `stop`, which checks that writes went on, and that all are stored. */
function keepWriting(site, topic) {
  const acknowledged = [];
  let isRunning = true;
  const running = (async () => {
    for (let i = 0; isRunning; i++) {
      if ((await site.produce(topic, [`${i}`]).catch(() => ({}))).errorCode === 0) acknowledged.push(`${i}`);
      await site.sleep(500);
    }
  })();
  return async () => {
    await site.sleep(2000);
    isRunning = false;
    await running;
    const stored = new Set(await site.readAll(topic));
    assert(acknowledged.length >= 3);
    assert.deepEqual(acknowledged.filter((value) => !stored.has(value)), []);
  };
}

Deno.test("replicas and leaders are spread evenly, within a topic and over the cluster", async () => {
  for (const count of [3, 4, 5, 7]) {
    using site = await Site.form(count);
    await site.createTopic("wide", { partitions: 4 * count });
    assert.deepEqual(tally(partitionsOf(site).map(({ leader }) => leader)), Array(count).fill(4));
    assert(spread(tally(partitionsOf(site).flatMap(({ replicas }) => replicas))) <= 1);
    assert(
      new Set(partitionsOf(site).filter(({ leader }) => leader === 1).map(({ replicas }) => replicas[1])).size > 1,
    );
    for (let i = 0; i < 2 * count; i++) await site.createTopic(`narrow${i}`);
    assert.deepEqual(tally(partitionsOf(site).map(({ leader }) => leader)), Array(count).fill(6));
    assert(spread(tally(partitionsOf(site).flatMap(({ replicas }) => replicas))) <= 2);
  }
});

Deno.test("a node that is back in sync is given back its partitions", async () => {
  using site = await Site.form(3);
  await site.createTopic("orders", { partitions: 3 });
  const [a] = site.boxes;
  await a.stop();
  await a.start();
  assert(partitionsOf(site).every(({ leader }) => leader !== a.nodeId));
  await site.sleep(12_000);
  assert.deepEqual(tally(partitionsOf(site).map(({ leader }) => leader)), [1, 1, 1]);
});

Deno.test("one node with data grows to three and then four, serving all the while", async () => {
  using site = new Site();
  const first = site.addBox();
  await first.start({ cluster: undefined });
  await site.createTopic("orders", { partitions: 3 });
  await site.createTopic("scratch", { replicationFactor: 1 });
  await site.produce("orders", ["from before"]);
  await first.stop();
  await first.start({ cluster: "shop", expect: 3 });
  const stop = keepWriting(site, "orders");
  for (let i = 0; i < 3; i++) {
    await site.addBox({ expect: 3 }).start();
    await site.sleep(15_000);
    await site.untilHealthy();
  }
  assert.deepEqual(partitionsOf(site).map(({ replicas }) => replicas.length), [3, 3, 3, 1]);
  assert.deepEqual(tally(site.image.topics.get("orders").partitions.map(({ leader }) => leader)), [1, 1, 1]);
  first.cutPower();
  await site.sleep(5000);
  await stop();
  assert.equal((await site.readAll("orders"))[0], "from before");
});

for (const count of [3, 4]) {
  Deno.test(`the controller of ${count} nodes is decommissioned, and stops with nothing left on it`, async () => {
    using site = await Site.form(count);
    await site.createTopic("orders", { partitions: 4 });
    await site.createTopic("scratch", { partitions: 4, replicationFactor: 1 });
    for (let partition = 0; partition < 4; partition++) await site.produce("scratch", ["a"], { partition });
    const stop = keepWriting(site, "orders");
    const leaving = site.controller;
    const other = site.boxes.find((box) => box !== leaving);
    assert.equal((await other.http(`/cluster/nodes/${leaving.nodeId}`, { method: "DELETE" })).status, 202);
    await leaving.exited;
    assert.equal(leaving.failure.name, "Decommissioned");
    await site.untilHealthy();
    await stop();
    assert.equal(site.image.nodes.size, count - 1);
    assert.deepEqual(leaving.machine.drive.list("/data").filter((name) => /-\d$/.test(name)), []);
    for (let partition = 0; partition < 4; partition++) {
      assert.deepEqual(await site.readAll("scratch", partition), ["a"]);
    }
    assert.match((await leaving.start()).message, /^Cannot run from .* has been decommissioned/);
  });
}

Deno.test("a node that was cut off while it was decommissioned also stops cleanly", async () => {
  using site = await Site.form(4);
  const { controller } = site;
  const leaving = site.boxes.find((box) => box !== controller);
  const heal = site.lan.isolate(leaving.machine, site.boxes.map(({ machine }) => machine));
  await site.sleep(10_000);
  assert.equal((await controller.http(`/cluster/nodes/${leaving.nodeId}`, { method: "DELETE" })).status, 202);
  await site.world.until("its removal", () => !site.image.nodes.has(leaving.nodeId));
  heal();
  await leaving.exited;
  assert.equal(leaving.failure.name, "Decommissioned");
});

Deno.test("a node that a topic's replication factor needs is not decommissioned", async () => {
  using site = await Site.form(3);
  await site.createTopic("orders", { replicationFactor: 3 });
  const remove = (id) => site.boxes[0].http(`/cluster/nodes/${id}`, { method: "DELETE" });
  assert.match((await remove(2)).body.message, /needed for the 3 replicas of orders/);
  assert.equal((await remove(9)).status, 404);
});

for (
  const [layout, boxes] of [["three boxes", [{}, {}, {}]], ["two boxes and a witness", [{}, {}, { witness: true }]]]
) {
  Deno.test(`of ${layout}, a dead one is replaced by a blank one after ten minutes, with no command`, async () => {
    using site = new Site({ settings: { expect: 3 } });
    await Promise.all(boxes.map((settings) => site.addBox(settings).start()));
    await site.createTopic("orders", { partitions: 2 });
    const stop = keepWriting(site, "orders");
    const [dead, second] = site.boxes;
    await site.sleep(1000);
    dead.cutPower();
    await site.sleep(MINUTE_MS);
    await site.addBox().start();
    await site.sleep(8 * MINUTE_MS);
    assert(site.image.nodes.has(dead.nodeId));
    await site.untilHealthy(2 * MINUTE_MS);
    assert.equal(site.state("orders").replicas.length, boxes.filter(({ witness }) => !witness).length);
    second.cutPower();
    await site.sleep(5000);
    await stop();

    await Promise.all([second.start(), dead.start()]);
    await site.untilHealthy();
    assert.equal(site.image.nodes.size, 4);
  });
}

Deno.test("with no spare, a dead box keeps its place however long it is away", async () => {
  using site = await Site.form(3);
  await site.createTopic("orders");
  site.boxes[0].cutPower();
  await site.sleep(30 * MINUTE_MS);
  assert.deepEqual([site.image.nodes.size, site.image.voters.length, site.state("orders").replicas.length], [3, 3, 3]);
});

for (const hasIds of [false, true]) {
  Deno.test(`a box that returns with a wiped disk is filled again at once, ${hasIds ? "under its node.id" : "as a new node"}`, async () => {
    using site = new Site({ settings: { expect: 3 } });
    await Promise.all([1, 2, 3].map((id) => site.addBox({ "node.id": hasIds ? id : undefined }).start()));
    await site.createTopic("orders");
    await site.produce("orders", ["a"]);
    const wiped = site.leader("orders");
    const oldId = wiped.nodeId;
    await site.sleep(0);
    wiped.cutPower();
    wiped.machine.drive = new Drive();
    await wiped.start();
    await site.untilHealthy(15_000);
    assert.equal(wiped.nodeId, hasIds ? oldId : 4);
    assert.equal(wiped.partition("orders").log.endOffset, 1);
  });
}

Deno.test("two boxes and a witness survive the loss of any one, and clients never hear of the witness", async () => {
  for (const lost of [0, 1, 2]) {
    using site = new Site({ settings: { expect: 3 } });
    await Promise.all([false, false, true].map((witness) => site.addBox({ witness }).start()));
    await site.createTopic("orders", { partitions: 2 });
    await site.produce("orders", ["a"]);
    const witness = site.boxes[2];
    assert(partitionsOf(site).every(({ replicas }) => replicas.length === 2 && !replicas.includes(witness.nodeId)));
    await site.sleep(0);
    site.boxes[lost].cutPower();
    await site.sleep(4000);
    assert.equal((await site.produce("orders", ["b"])).baseOffset, 1);
  }
});

Deno.test("of two boxes alone, status names the one whose loss stops the site, and the other can be lost", async () => {
  using site = await Site.form(2);
  await site.createTopic("orders", { partitions: 2 });
  const voter = site.controller;
  const other = site.boxes.find((box) => box !== voter);
  const { risks } = (await other.http("/cluster")).body;
  assert.deepEqual(risks, [
    `Losing node ${voter.nodeId} (${voter.machine.ip}:9092) would stop the site; add a third node or a --witness`,
  ]);
  other.cutPower();
  await site.sleep(4000);
  for (const partition of [0, 1]) assert.equal((await site.produce("orders", ["a"], { partition })).errorCode, 0);
});

Deno.test("a survivor rebuilds the cluster, after saying what is lost, and old nodes cannot come back into it", async () => {
  using site = await Site.form(3);
  await site.createTopic("orders");
  await site.createTopic("scratch", { partitions: 3, replicationFactor: 1 });
  await site.produce("orders", ["a"]);
  const [survivor, ghost] = site.boxes;
  await site.sleep(0);
  for (const box of site.boxes) box.cutPower();
  survivor.start();
  await site.sleep(10_000);
  assert.match(
    site.logged(/ a warn /).at(-1),
    /Waiting for a controller, which needs 2 of 3 voters; nothing is heard from/,
  );
  await survivor.stop();
  {
    using directory = await DataDirectory.open(survivor.machine.spawn().host, "/data");
    const plan = await planRecovery(directory);
    assert.deepEqual([plan.whole.length, plan.behind.length, plan.lost.length, plan.droppedNodeIds.length], [
      2,
      0,
      2,
      2,
    ]);
    await plan.carryOut();
  }
  await survivor.start();
  assert.equal((await site.produce("orders", ["b"])).baseOffset, OFFSET_BLOCK);
  for (let i = 0; i < 2; i++) await site.addBox().start();
  await site.untilHealthy();
  assert.equal(site.state("orders").isr.length, 3);
  ghost.start();
  await site.sleep(10_000);
  assert.equal(ghost.services, undefined);
  assert.deepEqual(await site.readAll("orders"), ["a", "b"]);
});

Deno.test("a node that was away catches up from a snapshot, and the metadata log stays small", async () => {
  using site = await Site.form(3);
  await site.createTopic("doomed");
  const away = site.boxes.find((box) => box !== site.controller);
  await away.stop();
  const client = await site.controller.connect();
  await client.deleteTopic("doomed");
  for (let i = 0; i < 1000; i++) {
    await site.controller.services.metadata.submit({ kind: "allocateProducerIds", count: 1 });
  }
  await site.createTopic("orders");
  await away.start();
  await site.untilHealthy();
  assert.deepEqual(away.machine.drive.list("/data").filter((name) => /-\d$/.test(name)), ["orders-0"]);
  for (const { machine: { drive } } of site.boxes) {
    const bytes = drive.contentBytes - drive.read("/data/journal-head").length; // That has a fixed size.
    assert(bytes < 50_000, `${bytes} bytes`);
  }
});
