import assert from "node:assert/strict";
import { batchOf } from "../../support/records.ts";
import { named, progressAt, QUICK_CHORES, siteWithUplink } from "./support.ts";

/** A lone site that has forwarded `before`, and a way to copy its disk and put the copy back. */
async function loneSite(configs = {}) {
  const site = await siteWithUplink({ settings: QUICK_CHORES });
  const [box] = site.boxes;
  await site.createTopic("orders", { configs });
  const restart = async (whileStopped?) => {
    await box.stop();
    const result = whileStopped?.();
    await box.start();
    return result;
  };
  return Object.assign(site, {
    restart,
    async write(values) {
      for (const value of values) await site.produce("orders", batchOf([{ value, timestamp: 5 }]));
    },
    copyStopped: () => restart(() => box.machine.drive.clone()),
    /** Leaves the link cut, and returns what restores it. */
    async putBack(copy) {
      const restoreLink = site.cutLink();
      await restart(() => box.machine.drive = copy.clone());
      return restoreLink;
    },
  });
}

async function assertArrived(site, ...runs) {
  const { skipped, problems } = await site.untilForwarded();
  assert.deepEqual(await site.arrived(), runs.flat());
  assert.equal(skipped, 0);
  return problems.map(({ kind, loss }) => [kind, loss?.events]);
}

for (const count of [30, 100, 150]) {
  Deno.test(`a stopped site's copy that is put back forwards all of ${count} records that replace 100`, async () => {
    using site = await loneSite({ "retention.ms": 1000 });
    await site.write(named("before", 10));
    await site.untilForwarded();
    const copy = await site.copyStopped();
    await site.write(named("lost", 100));
    await site.untilForwarded();
    const restoreLink = await site.putBack(copy);
    await site.write(named("new", count));
    await site.sleep(30_000);
    restoreLink();
    const problems = await assertArrived(site, named("before", 10), named("lost", 100), named("new", count));
    assert.deepEqual(problems, [["diverged-history", 1]]);
  });
}

for (const isStopped of [true, false]) {
  Deno.test(`a data directory that is put back alone, from a ${isStopped ? "stopped" : "running"} site, forwards each record once`, async () => {
    using site = await loneSite();
    const { drive } = site.boxes[0].machine;
    await site.write(named("sent", 5));
    await site.untilForwarded();
    let restoreLink = site.cutLink();
    await site.write(named("backlog", 5));
    const copy = isStopped ? await site.copyStopped() : drive.clone();
    restoreLink();
    const expected = [named("sent", 5), named("backlog", 5)];
    for (const future of ["first", "second"]) {
      await site.write(named(future, 20));
      await site.untilForwarded();
      restoreLink = site.cutLink();
      await site.restart(() => drive.restore("/data", copy));
      await site.write(named(`after ${future}`, 30));
      assert.ok(site.boxes[0].partition("orders").state.gapEndOffset > 0);
      restoreLink();
      expected.push(named(future, 20), named(`after ${future}`, 30));
      await assertArrived(site, ...expected);
    }
  });
}

Deno.test("a running site's copy sends nothing of its backlog twice, however often either future restarts", async () => {
  using site = await loneSite();
  let restoreLink = site.cutLink();
  await site.write(named("early", 5));
  await site.restart();
  await site.write(named("before", 10));
  const copy = site.boxes[0].machine.drive.clone();
  restoreLink();
  for (const value of named("lost", 20)) {
    await site.write([value]);
    await site.untilForwarded();
    await site.restart();
  }
  restoreLink = await site.putBack(copy);
  for (const value of named("new", 25)) await site.write([value]).then(() => site.restart());
  restoreLink();
  await assertArrived(site, named("early", 5), named("before", 10), named("lost", 20), named("new", 25));
});

for (const [count, restarts] of [[2, true], [20, true], [2, false]]) {
  Deno.test(`futures that begin alike are told apart, with ${count} records and ${restarts ? "a" : "no"} restart`, async () => {
    using site = await loneSite();
    await site.write(["before"]);
    const copy = await site.copyStopped();
    await site.write(["booted", ...named("lost", 10)]);
    await site.untilForwarded();
    const restoreLink = await site.putBack(copy);
    await site.write(["booted", ...named("new", count)]);
    if (restarts) await site.restart();
    restoreLink();
    await assertArrived(site, "before", "booted", named("lost", 10), "booted", named("new", count));
  });
}

Deno.test("a shorter future is forwarded though its batches are those of the longer one, and it restarts", async () => {
  using site = await loneSite();
  await site.write(["before"]);
  const copy = await site.copyStopped();
  await site.write(named("boot", 20));
  await site.untilForwarded();
  const restoreLink = await site.putBack(copy);
  await site.write([...named("boot", 5), "new"]);
  for (let count = 0; count < 3; count++) await site.restart();
  restoreLink();
  await assertArrived(site, "before", named("boot", 20), named("boot", 5), "new");
});

Deno.test("the ids of epochs do not pile up in a partition that is idle", async () => {
  using site = await loneSite();
  await site.write(["before"]);
  for (let count = 0; count < 5; count++) await site.restart().then(() => site.sleep(15_000));
  assert.equal(Object.keys(site.boxes[0].partition("orders").state.epochIds).length, 2);
});

Deno.test("a site that goes back to the future that it had left sends nothing of that twice", async () => {
  using site = await loneSite();
  await site.write(["before"]);
  const older = await site.copyStopped();
  let restoreLink = site.cutLink();
  await site.write(named("first", 10));
  const newer = await site.copyStopped();
  restoreLink();
  await site.untilForwarded();
  for (const [copy, values] of [[older, named("second", 20)], [newer, named("third", 5)]]) {
    restoreLink = await site.putBack(copy);
    await site.write(values);
    restoreLink();
    await site.untilForwarded();
  }
  await assertArrived(site, "before", named("first", 10), named("second", 20), named("third", 5));
});

Deno.test("a copy that is put back and stays idle reports once what it has lost", async () => {
  using site = await loneSite();
  await site.write(["before"]);
  const copy = await site.copyStopped();
  await site.write(["lost"]);
  await site.untilForwarded();
  (await site.putBack(copy))();
  await site.sleep(15_000);
  await site.restart();
  assert.deepEqual(await assertArrived(site, "before", "lost"), [["diverged-history", 1]]);
});

Deno.test("a copy reports the records of its backlog that became dead letters after it was made", async () => {
  using site = await loneSite();
  await site.admin.createTopic("orders", { configs: { "cleanup.policy": "compact" } });
  const restoreLink = site.cutLink();
  await site.write(["refused"]);
  const copy = await site.copyStopped();
  restoreLink();
  await site.untilForwarded();
  (await site.putBack(copy))();
  assert.deepEqual(await assertArrived(site), [["unforwarded-records", 1]]);
});

Deno.test("a site that crashes before it hears of a commit with a dead letter reports only that letter", async () => {
  using site = await loneSite();
  await site.admin.createTopic("orders", { configs: { "cleanup.policy": "compact" } });
  await site.untilForwarded();
  await site.write(["refused"]);
  await site.world.until("the commit", async () => (await progressAt(site.remote)).length > 0);
  site.boxes[0].cutPower();
  await site.boxes[0].start();
  assert.deepEqual((await assertArrived(site)).map(([kind]) => kind), ["dead-letters"]);
});

Deno.test("a copy that brings back a deleted topic does not send it again", async () => {
  using site = await loneSite();
  await site.write(["before"]);
  const copy = await site.copyStopped();
  await site.untilForwarded();
  await site.http.delete("/topics/orders");
  await site.http.post("/topics/sensors.door/records", "0");
  await site.untilForwarded();
  (await site.putBack(copy))();
  await site.write(["new"]);
  await assertArrived(site, "before", "new");
});

for (const partitions of [1, 50]) {
  Deno.test(`progress that release 0.1.0 wrote in 1 of ${partitions} partition(s) is kept for the records of the upgrade`, async () => {
    using site = await loneSite();
    const [box] = site.boxes;
    await site.restart(() =>
      Object.assign(box.settings, { "uplink.bootstrap.servers": undefined, "uplink.topics": undefined })
    );
    await site.createTopic("sensors.door");
    await site.produce("sensors.door", named("before", 10));
    const { id: { topicId }, leaderEpoch } = box.partition("sensors.door");
    await site.admin.deleteTopic("__rivulet_uplink");
    await site.admin.createTopic("__rivulet_uplink", { partitions, configs: { "cleanup.policy": "compact" } });
    // That release forwarded these, and 100 more in the next epoch, before the copy was put back.
    await site.admin.produce("__rivulet_uplink", [{
      key: `${box.services.metadata.clusterId}/${topicId}/0`,
      value: JSON.stringify({ offset: 110, leaderEpoch: leaderEpoch + 1 }),
    }]);
    const restoreLink = site.cutLink();
    await site.restart(() => box.settings = {});
    await site.produce("sensors.door", named("new", 150));
    await site.restart();
    restoreLink();
    await site.untilForwarded();
    assert.deepEqual(await site.arrived("sensors.door"), named("new", 150));
  });
}

Deno.test("records that are compacted or deleted after they were forwarded are not taken for another history", async () => {
  using site = await loneSite({ "cleanup.policy": "compact,delete", "segment.ms": 1000 });
  await site.remote.stop();
  await site.remote.start({ "log.cleaner.enable": false });
  for (const value of named("a", 4)) {
    await site.produce("orders", batchOf([{ key: "k", value }, { key: value, value }]));
    await site.sleep(15_000);
    await site.restart();
  }
  await site.produce("orders", [{ key: "k", value: "last" }]);
  await site.untilForwarded();
  await site.deleteBelow(9);
  await site.restart();
  await site.sleep(15_000);
  assert.deepEqual(await assertArrived(site, named("a", 4).flatMap((value) => [value, value]), "last"), []);
});

Deno.test("after unclean elections there and back, what each leader had is forwarded once, and kept until then", async () => {
  using site = await siteWithUplink({ nodes: 5, settings: QUICK_CHORES });
  const configs = { "unclean.leader.election.enable": true, "min.insync.replicas": 1, "retention.ms": 1000 };
  await site.createTopic("orders", { replicationFactor: 2, configs });
  const [a, [b]] = [site.leader("orders"), site.followers("orders")];
  const leadAlone = async (box, other) => {
    await other.stop();
    if (!box.broker) await box.start();
    await site.world.until("the election", () => site.leader("orders") === box);
  };
  await site.produce("orders", ["shared"]);
  await site.untilForwarded();

  let restoreLink = site.cutLink();
  await leadAlone(b, a);
  await site.produce("orders", named("b", 50));
  await leadAlone(a, b);
  await site.produce("orders", named("a", 20));
  restoreLink();
  await site.untilForwarded();
  await site.sleep(15_000);

  restoreLink = site.cutLink();
  await leadAlone(b, a);
  await site.produce("orders", named("later", 5));
  await site.sleep(30_000);
  restoreLink();
  await site.untilForwarded();
  assert.deepEqual(await site.arrived(), ["shared", ...named("a", 20), ...named("b", 50), ...named("later", 5)]);
});

/** Offsets 0 to 29 were forwarded. Then the link was cut, and every disk put back to a copy that ends at offset 10. */
async function clusterPutBack() {
  const site = await siteWithUplink({ nodes: 3 });
  const restartAll = async (change = () => {}) => {
    for (const box of site.boxes) box.cutPower();
    site.boxes.forEach(change);
    for (const box of site.boxes) box.start();
    await site.sleep(30_000);
  };
  await site.createTopic("orders");
  await site.produce("orders", named("before", 10));
  await site.untilForwarded();
  await site.sleep(15_000);
  const copies = site.boxes.map(({ machine }) => machine.drive.clone());
  await site.produce("orders", named("lost", 20));
  await site.untilForwarded();
  const restoreLink = site.cutLink();
  await restartAll(({ machine }, at) => machine.drive = copies[at]);
  return Object.assign(site, {
    restartAll,
    async removeBelow(offset) {
      await site.deleteBelow(offset);
      await site.sleep(30_000);
    },
    /** Returns the uplink's status once the remote has these records too. */
    async assertArrivedLater(...values) {
      restoreLink();
      await site.produce("orders", ["last"]);
      const status = await site.untilForwarded();
      assert.deepEqual(await site.arrived(), [...named("before", 10), ...named("lost", 20), ...values, "last"]);
      return status;
    },
  });
}

for (const [removed, written] of [[5, 20], [20, 20], [20, 25], [25, 25]]) {
  Deno.test(`a cluster that is put back whole reports ${removed} of ${written} new records that are removed unsent`, async () => {
    using site = await clusterPutBack();
    await site.produce("orders", named("new", written));
    // The next sender cannot know that none of these has been forwarded.
    await site.restartAll();
    await site.removeBelow(10 + removed);
    const { skipped } = await site.assertArrivedLater(...named("new", written).slice(removed));
    assert.equal(skipped, removed);
  });
}

Deno.test("it reports them though its leader was refilled after the removal, and knows nothing of their epoch", async () => {
  using site = await clusterPutBack();
  const preferred = site.box(site.image.topics.get("orders").partitions[0].replicas[0]);
  await preferred.stop();
  await site.produce("orders", named("new", 20));
  const sender = site.box((await site.status()).nodeId);
  await sender.stop();
  await sender.start();
  await site.sleep(30_000);
  await site.removeBelow(30);
  await preferred.start();
  await site.sleep(30_000);
  if (site.leader("orders") !== preferred) await site.leader("orders").stop();
  await site.world.until("the refilled replica to lead", () => site.leader("orders") === preferred);
  assert.deepEqual(preferred.partition("orders").log.epochs.snapshot(), []);
  const { problems } = await site.assertArrivedLater();
  assert(problems.some(({ kind }) => kind === "unforwarded-records"));
});
