/** Nodes that come back from a backup, or from a snapshot of their disk. */
import assert from "node:assert/strict";
import { ErrorCode } from "../../../protocol/errors.ts";
import { initProducerIdApi } from "../../../protocol/messages/init_producer_id.ts";
import { recordsIn } from "../../../protocol/records.ts";
import { Site } from "../../sim/cluster/site.ts";
import { batchOf } from "../../support/records.ts";

const numbered = (prefix, count) => Array.from({ length: count }, (_, i) => `${prefix}${i}`);
const [FIRST, SECOND, THIRD] = ["a", "b", "c"].map((prefix) => numbered(prefix, 100));

/** Each returns a copy of the box's disk, and leaves the site healthy. */
const COPIES = {
  "a stopped node": async (site, box) => {
    await box.stop();
    const copy = box.machine.drive.clone();
    await box.start();
    await site.untilHealthy();
    return copy;
  },
  "a running node": (_site, box) => Promise.resolve(box.machine.drive.clone()),
};

async function write(site, values, topic = "orders") {
  for (let at = 0; at < values.length; at += 25) {
    const records = values.slice(at, at + 25);
    await site.world.until("a write", async () => !(await site.produce(topic, records)).errorCode);
  }
}

async function killAll(site) {
  await site.sleep(200);
  for (const box of site.running) box.kill();
}

function restore(box, copy) {
  box.machine.drive = copy;
  box.start();
}

async function lossesAt(box) {
  const { body } = await box.http("/cluster");
  return body.problemDetails.filter(({ loss }) => loss).map(({ kind, topic }) => `${kind} ${topic ?? ""}`.trim());
}

async function assertEverywhere(site, values, topic = "orders") {
  await site.untilHealthy();
  assert.deepEqual(await site.readAll(topic), values);
  const ends = site.state(topic).replicas.map((id) => site.box(id).partition(topic).log.endOffset);
  assert.equal(new Set(ends).size, 1);
}

async function siteWithRecords(count, options?) {
  const site = await Site.form(count, options);
  await site.createTopic("orders");
  await write(site, FIRST);
  return site;
}

for (const [source, copyOf] of Object.entries(COPIES)) {
  for (const role of ["leader", "controller", "follower"]) {
    Deno.test(`a ${role} from a copy of ${source} costs nothing, though it starts before the last good replica`, async () => {
      using site = await siteWithRecords(3);
      const restored = { leader: site.leader("orders"), controller: site.controller }[role] ??
        site.followers("orders")[0];
      const [late, early] = site.boxes.filter((box) => box !== restored);
      const copy = await copyOf(site, restored);
      await write(site, SECOND);
      await site.sleep(100);
      await early.stop();
      await write(site, THIRD);
      await killAll(site);

      restore(restored, copy);
      early.start();
      await site.sleep(30_000);
      late.start();
      await assertEverywhere(site, [...FIRST, ...SECOND, ...THIRD]);
      assert.deepEqual(await lossesAt(late), []);
    });
  }

  for (const role of ["voter", "other node"]) {
    for (const order of ["while the other runs", "before the other starts"]) {
      Deno.test(`of two boxes, the ${role} comes back from a copy of ${source} ${order}, and nothing is lost`, async () => {
        using site = await siteWithRecords(2);
        const restored = site.boxes.find((box) => (box === site.controller) === (role === "voter"));
        const other = site.boxes.find((box) => box !== restored);
        const copy = await copyOf(site, restored);
        await site.createTopic("refunds");
        await write(site, SECOND);
        await write(site, THIRD, "refunds");
        await site.sleep(200);
        restored.kill();
        if (order !== "while the other runs") other.kill();

        restore(restored, copy);
        await site.sleep(30_000);
        if (!other.broker) other.start();
        await assertEverywhere(site, [...FIRST, ...SECOND]);
        await assertEverywhere(site, THIRD, "refunds");
      });
    }
  }

  Deno.test(`records that both histories acknowledged are all kept and reported, after a copy of ${source}`, async () => {
    using site = await siteWithRecords(3);
    const [restored, late, stale] = site.boxes;
    await stale.stop();
    const copy = source === "a running node" ? restored.machine.drive.clone() : await (async () => {
      await restored.stop();
      const copy = restored.machine.drive.clone();
      await restored.start();
      return copy;
    })();
    await write(site, SECOND);
    await killAll(site);

    // Neither of these two can know that anything is missing.
    restore(restored, copy);
    stale.start();
    await write(site, THIRD);
    late.start();
    await assertEverywhere(site, [...FIRST, ...THIRD, ...SECOND]);
    for (const box of site.boxes) assert.deepEqual(await lossesAt(box), ["diverged-history orders"]);
  });
}

Deno.test("a node that was replaced while it alone had some records hands them over before it deletes them", async () => {
  using site = await siteWithRecords(3, { settings: { "node.replacement.delay.ms": 5000 } });
  const [restored, late, stale] = site.boxes;
  await stale.stop();
  const copy = restored.machine.drive.clone();
  await write(site, SECOND);
  await killAll(site);
  restore(restored, copy);
  stale.start();
  await write(site, THIRD);
  site.addBox().start();
  await site.world.until("its replacement", () => !site.image?.nodes.has(late.nodeId));
  late.start();
  await site.world.until("its replica to go", () => !late.machine.drive.find("/data/orders-0"));
  await assertEverywhere(site, [...FIRST, ...THIRD, ...SECOND]);
  assert.deepEqual(await lossesAt(late), ["diverged-history orders"]);
});

for (const policy of ["delete", "compact"]) {
  for (const later of [[], THIRD]) {
    Deno.test(`a restored leader's partition moves off its whole ISR and takes ${later.length} records, yet none is lost (${policy})`, async () => {
      using site = await Site.form(5, { settings: { "node.replacement.delay.ms": 5000 } });
      await site.createTopic("orders", { configs: { "cleanup.policy": policy } });
      const put = async (values) => {
        for (const value of values) {
          const batch = batchOf([{ key: value, value }]);
          await site.world.until("a write", async () => !(await site.produce("orders", batch)).errorCode);
        }
      };
      await put(FIRST);
      const [restored, late] = [site.leader("orders"), site.followers("orders")];
      const copy = restored.machine.drive.clone();
      await put(SECOND);
      await site.sleep(1000);
      for (const box of site.boxes) box.cutPower();

      restore(restored, copy);
      for (const box of site.boxes) if (box !== restored && !late.includes(box)) box.start();
      const hasMoved = () => site.image && late.every(({ nodeId }) => !site.state("orders").replicas.includes(nodeId));
      await site.world.until("the partition to move", hasMoved);
      assert.equal(restored.partition("orders").log.endOffset, FIRST.length);
      await put(later);
      for (const box of late) box.start();
      const haveGone = () => late.every(({ machine }) => !machine.drive.find("/data/orders-0"));
      await site.world.until("the former replicas to go", haveGone);
      await assertEverywhere(site, [...FIRST, ...later, ...SECOND]);
      for (const box of site.boxes) assert.deepEqual(await lossesAt(box), ["diverged-history orders"]);
    });
  }
}

Deno.test("a restored leader whose ISR is away calls no sequence wrong", async () => {
  using site = await Site.form(5);
  await site.createTopic("orders");
  const send = (baseSequence) =>
    site.produce("orders", batchOf(["sale"], { producerId: 7, producerEpoch: 0, baseSequence }), { acks: 1 });
  await site.world.until("a write", async () => !(await send(0)).errorCode);
  const [restored, away] = [site.leader("orders"), site.followers("orders")];
  const copy = restored.machine.drive.clone();
  assert.equal((await send(1)).errorCode, ErrorCode.None);
  await killAll(site);

  restore(restored, copy);
  for (const box of site.boxes) if (box !== restored && !away.includes(box)) box.start();
  await site.world.until("the copy to lead", () => restored.partition("orders")?.isLeader);
  assert.equal((await send(2)).errorCode, ErrorCode.NotLeaderOrFollower);
  for (const box of away) box.start();
  await site.untilHealthy();
  assert.equal((await send(2)).baseOffset, 2);
});

Deno.test("a restored voter has no vote while another is away, and the status says so", async () => {
  using site = await siteWithRecords(3);
  const [restored, late, early] = site.boxes;
  const copy = await COPIES["a stopped node"](site, restored);
  await killAll(site);
  restore(restored, copy);
  early.start();
  await site.sleep(30_000);
  assert.equal(site.controller, undefined);
  assert.match((await early.http("/cluster")).body.problems[0], /restored from an earlier copy, and has no vote/);
  late.start();
  await assertEverywhere(site, FIRST);
});

Deno.test("a member that has forgotten the last commits in a power cut still keeps them from a restored leader", async () => {
  using site = await siteWithRecords(3);
  const [restored, late, stale] = site.boxes;
  await stale.stop();
  await site.sleep(6000);
  const copy = restored.machine.drive.clone();
  await write(site, SECOND);
  await killAll(site);
  late.machine.drive.delete("/data/watermarks");
  restore(restored, copy);
  stale.start({ "disk.max.bytes": 1 });
  await site.world.until("the restored node to lead", () => site.leader("orders") === restored && restored.services);
  late.start();
  await site.world.until("the longer log to lead", () => site.leader("orders") === late);
  assert.deepEqual(await site.readAll("orders"), [...FIRST, ...SECOND]);
});

Deno.test("a restored leader sends no consumer back while a replica that may have more is away", async () => {
  using site = await siteWithRecords(3);
  const [restored, late, stale] = site.boxes;
  await stale.stop();
  const copy = restored.machine.drive.clone();
  await write(site, SECOND);
  await killAll(site);
  restore(restored, copy);
  stale.start({ "disk.max.bytes": 1 }); // So that it votes, but does not join the ISR.
  const { errorCode } = await site.atLeader("orders", 0, (client) => client.fetch("orders", 200));
  assert.equal(errorCode, ErrorCode.NotLeaderOrFollower);
  late.start();
  await site.world.until("the good replica to lead", () => site.leader("orders") === late);
  assert.deepEqual(await site.readAll("orders"), [...FIRST, ...SECOND]);
});

Deno.test("a site whose nodes are all restored, from different times, goes on from the latest", async () => {
  using site = await siteWithRecords(3);
  const copies = [];
  for (const box of site.boxes) {
    await write(site, [box.name]);
    await site.sleep(200);
    copies.push(await COPIES["a stopped node"](site, box));
  }
  await killAll(site);
  site.boxes.forEach((box, i) => restore(box, copies[i]));
  await assertEverywhere(site, [...FIRST, "a", "b", "c"]);
});

Deno.test("a site whose data directories are all put back reports the loss, and gives no offset out twice", async () => {
  using site = await siteWithRecords(3);
  const copies = [];
  for (const box of site.boxes) {
    await write(site, [box.name]);
    await site.sleep(200);
    copies.push(box.machine.drive.clone().require("/data"));
  }
  await write(site, SECOND);
  await Promise.all(site.boxes.map((box) => box.stop()));
  for (const [i, { machine: { drive } }] of site.boxes.entries()) {
    drive.changeNames({ ...drive.locate("/data"), node: copies[i] });
  }
  for (const box of site.boxes) box.start();
  await assertEverywhere(site, [...FIRST, "a", "b", "c"]);
  assert((await site.produce("orders", ["new"])).baseOffset >= 203);
  assert.deepEqual(await lossesAt(site.controller), ["restored-directory orders"]);
});

Deno.test("a restored node's only replicas are reported, and give no offset out twice", async () => {
  using site = await Site.form(3);
  await site.createTopic("orders", { replicationFactor: 1 });
  await write(site, FIRST);
  const restored = site.leader("orders");
  const copy = await COPIES["a stopped node"](site, restored);
  await write(site, SECOND);
  await restored.stop();
  restore(restored, copy);
  await site.untilHealthy();
  assert((await site.produce("orders", ["new"])).baseOffset >= 200);
  for (const box of site.boxes) assert.deepEqual(await lossesAt(box), ["restored-directory orders"]);
});

/** Two boxes, of which the voter is restored and runs alone before the other is back. */
async function fork(site, inLostHistory, inNewHistory) {
  const restored = site.controller;
  const other = site.boxes.find((box) => box !== restored);
  const copy = restored.machine.drive.clone();
  await inLostHistory();
  await killAll(site);
  restore(restored, copy);
  await site.world.until("the restored node", () => site.controller);
  await site.sleep(10_000);
  await inNewHistory();
  other.start();
  await site.untilHealthy();
}

Deno.test("a topic that each history created ends up with the records of both", async () => {
  using site = await Site.form(2);
  const createAndWrite = (values) => async () => {
    await site.createTopic("orders");
    await write(site, values);
  };
  await fork(site, createAndWrite(FIRST), createAndWrite(SECOND));
  await assertEverywhere(site, [...SECOND, ...FIRST]);
  assert.deepEqual(await lossesAt(site.controller), ["diverged-history orders"]);
});

const ANY_ACL = {
  resourceTypeFilter: 1,
  resourceNameFilter: null,
  patternTypeFilter: 1,
  principalFilter: null,
  hostFilter: null,
  operation: 1,
  permissionType: 1,
};

Deno.test("a right that was taken away after the backup stays taken", async () => {
  using site = await Site.form(2);
  const submit = (command) => site.controller.services.metadata.submit(command);
  const acl = {
    resourceType: "topic",
    resourceName: "t",
    patternType: "literal",
    principal: "User:x",
    host: "*",
    operation: "Read",
    permission: "allow",
  };
  await submit({ kind: "createAcls", acls: [acl] });
  await fork(site, () => submit({ kind: "deleteAcls", filters: [ANY_ACL] }), () => {});
  assert.deepEqual(site.image.acls, []);
});

Deno.test("in a compacted topic, a rescued value never replaces a later one", async () => {
  using site = await Site.form(2);
  await site.createTopic("stock", { configs: { "cleanup.policy": "compact" } });
  const put = (...pairs) => async () => {
    for (const [key, value] of pairs) await site.produce("stock", batchOf([{ key, value }]));
  };
  await fork(site, put(["tea", "1"], ["milk", "1"], ["milk", "2"]), put(["tea", "9"]));
  const records = await site.atLeader("stock", 0, (client) => client.readRecords("stock"));
  assert.deepEqual(records.map(({ key, value }) => `${key}=${value}`), ["tea=9", "milk=2"]);
});

Deno.test("a restored node gives no producer id out again, so a new producer's first batch is stored", async () => {
  using site = await siteWithRecords(2);
  const produceAsNew = (value) => async () => {
    using client = await site.controller.connect();
    const { producerId } = await client.call(initProducerIdApi, { transactionalId: null, transactionTimeoutMs: 1000 });
    const batch = batchOf([value], { producerId, producerEpoch: 0, baseSequence: 0 });
    assert.equal((await site.produce("orders", batch)).errorCode, ErrorCode.None);
  };
  await fork(site, produceAsNew("before"), () => {});
  await produceAsNew("after")();
  await assertEverywhere(site, [...FIRST, "before", "after"]);
});

Deno.test("a restored voter's only replicas are reported once the other node shows that it went back", async () => {
  using site = await Site.form(2);
  await site.createTopic("orders", { replicationFactor: 1, partitions: 2 });
  const restored = site.controller;
  const partition = [0, 1].find((index) => site.leader("orders", index) === restored);
  const copy = await COPIES["a stopped node"](site, restored);
  await site.produce("orders", FIRST, { partition });
  await restored.stop();
  restore(restored, copy);
  await site.sleep(10_000);
  await site.untilHealthy();
  assert.deepEqual(site.image.losses.open.map(({ kind, partitions }) => [kind, partitions]), [
    ["restored-directory", [partition]],
  ]);
  assert((await site.produce("orders", ["new"], { partition })).baseOffset >= FIRST.length);
});

Deno.test("a restored leader whose copy was refilled with no record does not have the others emptied", async () => {
  using site = await Site.form(3, { settings: { "log.retention.check.interval.ms": 1000 } });
  await site.createTopic("orders");
  const [restored, stale] = site.followers("orders");
  const late = site.leader("orders");
  await restored.stop();
  await write(site, FIRST);
  const retain = (changes) =>
    late.services.metadata.submit({ kind: "alterOverrides", target: { topic: "orders" }, changes, replace: true });
  await retain({ "retention.ms": "1000" });
  await site.world.until("retention", () => late.partition("orders").log.startOffset === FIRST.length);
  await retain({});
  await restored.start();
  await site.untilHealthy();
  await stale.stop();
  const copy = restored.machine.drive.clone();
  await write(site, SECOND);
  await killAll(site);

  restore(restored, copy);
  stale.start({ "disk.max.bytes": 1 });
  await site.sleep(30_000);
  late.start();
  await site.sleep(10_000);
  assert.deepEqual(await site.readAll("orders"), SECOND);
});

Deno.test("two histories of one leader epoch are told apart though compaction has passed its start", async () => {
  using site = await Site.form(2, { settings: { "log.cleaner.backoff.ms": 1000 } });
  await site.createTopic("stock", { configs: { "cleanup.policy": "compact", "segment.ms": "1000" } });
  const put = async (key, value) => assert(!(await site.produce("stock", batchOf([{ key, value }]))).errorCode);
  const other = site.boxes.find((box) => box !== site.controller);
  const textOf = (bytes) => new TextDecoder().decode(bytes);
  await put("tea", "1");
  await fork(site, async () => {
    const leader = site.leader("stock");
    await leader.stop();
    await leader.start();
    await site.untilHealthy();
    for (let count = 0; other.partition("stock").log.marks.sparseBelow < 5; count++) {
      await put("milk", `${count}`);
      await site.sleep(1000);
    }
    await put("milk", "last");
  }, () => put("rice", "1"));
  await site.sleep(10_000);
  for (const box of site.boxes) {
    const { log } = box.partition("stock");
    const batches = await Array.fromAsync(log.batches(log.startOffset, log.endOffset), (batch) => batch.slice());
    const records = batches.flatMap((batch) => [...recordsIn(batch)]);
    const values = Object.fromEntries(records.map(({ key, value }) => [textOf(key), textOf(value)]));
    assert.deepEqual(values, { tea: "1", milk: "last", rice: "1" });
  }
});

Deno.test("a rescued batch is stored though the topic's limit on size has been lowered since", async () => {
  using site = await siteWithRecords(2);
  const large = "x".repeat(5000);
  const changes = { "max.message.bytes": "1000" };
  await fork(site, () => write(site, [large]), async () => {
    const { metadata } = site.controller.services;
    await metadata.submit({ kind: "alterOverrides", target: { topic: "orders" }, changes, replace: true });
    await write(site, ["small"]);
  });
  await assertEverywhere(site, [...FIRST, "small", large]);
});

Deno.test("a rescue that has to wait for room is reported once", async () => {
  using site = await siteWithRecords(2);
  const restored = site.controller;
  const other = site.boxes.find((box) => box !== restored);
  const copy = restored.machine.drive.clone();
  await write(site, SECOND);
  await killAll(site);
  restore(restored, copy);
  await write(site, THIRD);
  await restored.stop();
  await restored.start({ "disk.max.bytes": 1 });
  await site.sleep(10_000);
  other.start();
  await site.sleep(20_000);
  assert.deepEqual(site.image.losses.open.map(({ events }) => events), [1]);
  await restored.stop();
  await restored.start({ "disk.max.bytes": undefined });
  await assertEverywhere(site, [...FIRST, ...THIRD, ...SECOND]);
});

Deno.test("a node that brings back lost metadata also keeps the commits of which it had not heard", async () => {
  using site = await Site.form(2);
  await site.createTopic("orders", { partitions: 2 });
  const restored = site.controller;
  const other = site.boxes.find((box) => box !== restored);
  const partition = [0, 1].find((index) => site.leader("orders", index) === restored);
  const copy = restored.machine.drive.clone();
  await site.createTopic("refunds");
  assert.equal((await site.produce("orders", FIRST, { partition })).errorCode, ErrorCode.None);
  for (const box of site.boxes) box.cutPower();
  restore(restored, copy);
  await site.sleep(10_000);
  other.start();
  await site.untilHealthy();
  assert.deepEqual(await site.readAll("orders", partition), FIRST);
});
