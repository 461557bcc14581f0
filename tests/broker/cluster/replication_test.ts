import assert from "node:assert/strict";
import { checkNotBeyondEnd } from "../../../broker/access/offsets.ts";
import { ErrorCode } from "../../../protocol/errors.ts";
import { Site } from "../../sim/cluster/site.ts";
import { batchOf } from "../../support/records.ts";

const FIRST_SEGMENT = "/data/orders-0/00000000000000000000.log";

async function siteWithOrders({ count = 3, settings = {}, seed = 1, ...topic } = {}) {
  const site = await Site.form(count, { seed, settings: { "auto.leader.rebalance.enable": false, ...settings } });
  await site.createTopic("orders", topic);
  return site;
}

const valuesOn = (box) =>
  Array.fromAsync(box.partition("orders").log.batches(0, Infinity)).then(({ length }) => length);

Deno.test("a record is acknowledged, and shown, only once the slowest in-sync replica has synced it", async () => {
  using site = await siteWithOrders();
  site.followers("orders")[0].machine.drive.syncMs = [900, 900];
  const startMs = site.world.nowMs;
  const acknowledged = site.produce("orders", ["a"]);
  assert.equal((await site.produce("orders", ["b"], { acks: 1 })).errorCode, 0);
  assert.deepEqual((await site.atLeader("orders", 0, (client) => client.fetch("orders", 0))).values, []);
  assert.equal((await acknowledged).errorCode, 0);
  assert(site.world.nowMs - startMs >= 900);
});

for (const [fault, limitMs] of [["kill", 1000], ["cutPower", 3500]]) {
  Deno.test(`writes resume within ${limitMs} ms of ${fault} on a leader that is also the controller`, async () => {
    for (let seed = 1; seed <= 8; seed++) {
      using site = await siteWithOrders({ seed, partitions: 3 });
      const victim = site.controller;
      const partition = [0, 1, 2].find((index) => site.leader("orders", index) === victim);
      await site.produce("orders", ["before"], { partition });
      await site.sleep(site.world.random.between(0, 1000));
      const startMs = site.world.nowMs;
      victim[fault]();
      assert.equal((await site.produce("orders", ["after"], { partition })).baseOffset, 1);
      assert(site.world.nowMs - startMs < limitMs, `Seed ${seed}: ${site.world.nowMs - startMs} ms`);
    }
  });
}

Deno.test("a stop hands over every partition and the controller's role before the process ends", async () => {
  using site = await siteWithOrders({ partitions: 6 });
  const leaving = site.controller;
  await leaving.stop();
  await site.sleep(20);
  assert(site.controller);
  assert(site.image.topics.get("orders").partitions.every(({ leader }) => site.box(leader).services));
});

Deno.test("nodes that are all asked to stop at once do not wait out the hand-over, and come back", async () => {
  using site = await siteWithOrders();
  await site.produce("orders", ["a"]);
  const startMs = site.world.nowMs;
  await Promise.all(site.boxes.map((box) => box.stop()));
  assert(site.world.nowMs - startMs < 3000, `${site.world.nowMs - startMs} ms`);
  await Promise.all(site.boxes.map((box) => box.start()));
  assert.deepEqual(await site.readAll("orders"), ["a"]);
});

Deno.test("the ISR stays at min ISR, refuses acks=all meanwhile, and comes back from any of its members", async () => {
  using site = await siteWithOrders({ count: 5, replicationFactor: 3 });
  const [leader, first, second] = [site.leader("orders"), ...site.followers("orders")];
  first.cutPower();
  await site.sleep(6000);
  await site.produce("orders", ["a"]);
  second.cutPower();
  await site.sleep(6000);
  assert.deepEqual(site.state("orders").isr.toSorted(), [leader.nodeId, second.nodeId].sort());
  assert.equal((await site.produce("orders", ["refused"])).errorCode, ErrorCode.NotEnoughReplicas);
  assert.equal((await leader.http("/cluster")).body.partitions[0].state, "read-only");

  await first.start();
  await site.sleep(0);
  leader.cutPower();
  first.cutPower();
  await second.start();
  assert.deepEqual(await site.atLeader("orders", 0, () => valuesOn(second)), 1);
});

for (const isAllowed of [false, true]) {
  Deno.test(`a replica that is out of sync ${isAllowed ? "leads with" : "never leads without"} unclean election`, async () => {
    using site = await siteWithOrders({
      replicationFactor: 2,
      count: 5,
      configs: { "unclean.leader.election.enable": isAllowed },
    });
    const [leader, follower] = [site.leader("orders"), ...site.followers("orders")];
    await site.produce("orders", ["a"]);
    await follower.stop();
    await site.produce("orders", ["b"]);
    await site.sleep(0);
    leader.cutPower();
    await follower.start();
    await site.sleep(60_000);
    assert.equal(site.state("orders").leader, isAllowed ? follower.nodeId : -1);
    await leader.start();
    await site.untilHealthy();
    assert.deepEqual(await site.readAll("orders"), isAllowed ? ["a"] : ["a", "b"]);
  });
}

Deno.test("a follower that cannot keep up leaves the ISR after the lag time, and returns under load", async () => {
  using site = await siteWithOrders({ settings: { "replica.lag.time.max.ms": 5000 } });
  const slow = site.followers("orders").find((box) => box !== site.controller);
  slow.machine.drive.syncMs = [20_000, 20_000];
  const startMs = site.world.nowMs;
  await site.produce("orders", ["a"]);
  assert.equal(Math.floor((site.world.nowMs - startMs) / 1000), 5);
  assert.equal(site.state("orders").isr.length, 2);

  slow.machine.drive.syncMs = [8, 10];
  await site.sleep(14_000);
  const client = await site.leader("orders").connect();
  while (site.state("orders").isr.length < 3) {
    client.produce("orders", ["load"]).catch(() => {});
    await site.sleep(2);
    assert(site.world.nowMs - startMs < 60_000);
  }
});

Deno.test("a deposed leader drops what only it had, and tells nobody to reset or that a sequence is wrong", async () => {
  using site = await siteWithOrders();
  const old = site.leader("orders");
  const sequenced = (baseSequence) => batchOf([`${baseSequence}`], { producerId: 1, producerEpoch: 0, baseSequence });
  await site.produce("orders", sequenced(0));
  site.lan.isolate(old.machine, site.boxes.map(({ machine }) => machine));
  const stale = await old.connect();
  assert.equal(
    (await stale.produce("orders", ["only here"], { timeoutMs: 8000 })).errorCode,
    ErrorCode.RequestTimedOut,
  );
  for (const sequence of [1, 2, 3]) await site.produce("orders", sequenced(sequence));
  assert.equal((await stale.fetch("orders", 4)).errorCode, ErrorCode.NotLeaderOrFollower);
  const { leaderEpoch } = old.partition("orders");
  for (const [offset, lastFetchedEpoch] of [[2, leaderEpoch + 1], [4, leaderEpoch]]) {
    assert.equal((await stale.fetch("orders", offset, { lastFetchedEpoch })).errorCode, ErrorCode.NotLeaderOrFollower);
  }
  assert.equal((await stale.produce("orders", sequenced(4))).errorCode, ErrorCode.NotLeaderOrFollower);
  assert.equal((await old.http("/readyz")).status, 503);
  const checkCommit = (offset) => checkNotBeyondEnd(old.services, [{ ...old.partition("orders").id, offset }]);
  await checkCommit(4);

  site.lan.heal();
  await site.untilHealthy();
  await site.sleep(3000);
  assert.equal(await valuesOn(old), 4);
  await assert.rejects(checkCommit(5), /orders-0 ends at 4/);
  assert.equal((await site.produce("orders", sequenced(2))).baseOffset, 2);
  assert.equal((await site.produce("orders", sequenced(9))).errorCode, ErrorCode.OutOfOrderSequenceNumber);
});

Deno.test("a batch that an old leader never answered is known as a retry, however many have followed", async () => {
  using site = await siteWithOrders();
  const send = (baseSequence) =>
    site.produce("orders", batchOf([`${baseSequence}`], { producerId: 1, producerEpoch: 0, baseSequence }));
  for (let sequence = 0; sequence < 30; sequence++) {
    assert.equal((await send(sequence)).errorCode, ErrorCode.None);
    if (sequence % 10 !== 9) continue;
    const old = site.leader("orders");
    old.kill();
    await site.sleep(5000);
    await old.start();
    await site.untilHealthy();
  }

  for (const sequence of [5, 9, 15, 19, 25, 29]) assert.equal((await send(sequence)).baseOffset, sequence);
  for (const sequence of [4, 14, 24]) {
    assert.equal((await send(sequence)).errorCode, ErrorCode.OutOfOrderSequenceNumber);
  }
  assert.equal((await site.readAll("orders")).length, 30);
});

Deno.test("a new leader gives no latest offset until its high watermark has caught up", async () => {
  using site = await siteWithOrders();
  await site.produce("orders", ["a"]);
  const [next, other] = site.followers("orders");
  await site.sleep(0);
  site.leader("orders").kill();
  await site.world.until("the election", () => next.partition("orders").isLeader || other.partition("orders").isLeader);
  const { errorCode, offset } = await site.atLeader("orders", 0, (client) => client.listOffset("orders", -1));
  assert(errorCode === ErrorCode.OffsetNotAvailable || offset === 1);
});

Deno.test("a record of the largest allowed size replicates, whatever replica.fetch.max.bytes says", async () => {
  using site = await siteWithOrders({ configs: { "max.message.bytes": 9_000_000 } });
  for (const size of [10, 8_999_000, 10]) assert.equal((await site.produce("orders", ["x".repeat(size)])).errorCode, 0);
  for (const box of site.boxes) assert.equal(await valuesOn(box), 3);
});

Deno.test("a replica that is damaged, or has lost its directory, does not lead until it has been copied again", async () => {
  for (
    const spoil of [
      (drive) => drive.overwrite(FIRST_SEGMENT, drive.read(FIRST_SEGMENT).subarray(0, 80)),
      (drive) => drive.delete("/data/orders-0"),
    ]
  ) {
    using site = await siteWithOrders();
    for (const value of "abc") await site.produce("orders", [value]);
    await site.sleep(10_000);
    const [victim, good] = [site.leader("orders"), site.followers("orders")[0]];
    for (const box of site.boxes) box.cutPower();
    spoil(victim.machine.drive);
    await Promise.all([victim.start(), good.start()]);
    assert.deepEqual(await site.readAll("orders"), ["a", "b", "c"]);
    assert.equal(site.leader("orders"), good);
    await site.world.until("the repair", () => site.state("orders").isr.includes(victim.nodeId));
    assert.equal(await valuesOn(victim), 3);
  }
});

Deno.test("after a power cut, a member that cut nothing is preferred to one that did", async () => {
  for (const isVictimFirst of [true, false]) {
    using site = await siteWithOrders();
    for (const value of "abc") await site.produce("orders", [value]);
    const [victim, good] = [site.leader("orders"), site.followers("orders")[0]];
    await site.sleep(0);
    for (const box of site.boxes) box.cutPower();
    victim.machine.drive.flipBit(FIRST_SEGMENT, -2);
    const [first, second] = isVictimFirst ? [victim, good] : [good, victim];
    first.start();
    await site.sleep(500);
    await second.start();
    assert.deepEqual(await site.readAll("orders"), ["a", "b", "c"]);
  }
});

Deno.test("under write caching, the longest log leads after a power cut", async () => {
  for (let seed = 1; seed <= 10; seed++) {
    using site = await siteWithOrders({ seed, configs: { "write.caching": true } });
    for (const value of "abcdef") await site.produce("orders", [value]);
    const survivor = site.world.random.pick(site.boxes);
    await site.sleep(0);
    for (const box of site.boxes) box === survivor ? box.kill() : box.cutPower();
    for (const box of site.boxes) {
      box.start();
      await site.sleep(site.world.random.between(0, 1000));
    }
    assert.equal((await site.readAll("orders")).join(""), "abcdef", `Seed ${seed}`);
  }
});

Deno.test("any node's HTTP port writes and reads any partition, also while its leader dies", async () => {
  using site = await siteWithOrders();
  const [box] = site.followers("orders");
  const post = (value) =>
    box.http("/topics/orders", {
      method: "POST",
      headers: { "content-type": "application/json" },
      body: JSON.stringify({ records: [{ value }] }),
    });
  assert.equal((await post(1)).status, 200);
  await site.sleep(0);
  site.leader("orders").kill();
  await site.sleep(5);
  assert.equal((await post(2)).body.offsets[0].offset, 1);
  for (const reader of site.running) {
    assert.deepEqual(
      (await reader.http("/topics/orders/partitions/0/records?timeout=1000")).body.map(({ value }) => value),
      [1, 2],
    );
  }
});

Deno.test("an idle cluster writes nothing", async () => {
  using site = await siteWithOrders({ partitions: 3 });
  await site.produce("orders", ["a"]);
  await site.sleep(15_000);
  const written = () => site.boxes.map(({ machine: { drive } }) => [drive.writtenBytes, drive.syncCount]);
  const before = written();
  await site.sleep(600_000);
  assert.deepEqual(written(), before);
});

Deno.test("a box that is given an older copy of its disk does not take the others back with it", async () => {
  for (let seed = 1; seed <= 6; seed++) {
    using site = await siteWithOrders({ seed });
    await site.produce("orders", ["a"]);
    const victim = site.leader("orders");
    const older = victim.machine.drive.clone();
    for (const value of "bcd") await site.produce("orders", [value]);
    await site.sleep(0);
    for (const box of site.boxes) box.cutPower();
    victim.machine.drive = older;
    await Promise.all(site.boxes.map((box) => box.start()));
    assert.deepEqual(await site.readAll("orders"), [..."abcd"]);
  }
});

Deno.test("a member that cut its tail waits even for a box that boots slowly", async () => {
  using site = new Site({ settings: { expect: 3 } });
  await Promise.all([false, false, true].map((witness) => site.addBox({ witness }).start()));
  await site.createTopic("orders");
  for (const value of "abc") await site.produce("orders", [value]);
  await site.sleep(0);
  const [victim, slow, witness] = site.boxes;
  for (const box of site.boxes) box.cutPower();
  victim.machine.drive.flipBit(FIRST_SEGMENT, -2);
  await Promise.all([victim.start(), witness.start()]);
  await site.sleep(60_000);
  await slow.start();
  assert.deepEqual(await site.readAll("orders"), [..."abc"]);
});

Deno.test("a replica that diverged below where a refilled leader's log starts keeps none of it", async () => {
  using site = await siteWithOrders({
    count: 5,
    replicationFactor: 3,
    settings: { "log.retention.check.interval.ms": 1000 },
    configs: { "segment.bytes": 1024, "retention.bytes": 1, "min.insync.replicas": 1 },
  });
  const [old, second, third] = [site.leader("orders"), ...site.followers("orders")];
  site.lan.isolate(old.machine, site.boxes.map(({ machine }) => machine));
  const stale = await old.connect();
  for (let i = 0; i < 8; i++) await stale.produce("orders", ["ghost"], { acks: 1 });
  old.kill();
  await third.stop();
  await site.sleep(5000);
  for (let i = 0; i < 4; i++) await site.produce("orders", ["real".padEnd(900)]);
  await site.sleep(10_000);
  await third.start();
  await site.sleep(2000);
  await second.stop();
  site.lan.heal();
  await old.start();
  await site.sleep(2000);
  assert.equal(old.partition("orders").log.startOffset, third.partition("orders").log.startOffset);
});

Deno.test("a follower subscribes again when only its link for records is dropped in silence", async () => {
  using site = await siteWithOrders();
  const [follower] = site.followers("orders");
  const link = await follower.services.peers.bulkLink(site.image.nodes.get(site.state("orders").leader).directoryId);
  for (const socket of [link.wire.connection, link.wire.connection.peer]) socket.send = () => Promise.resolve();
  assert.equal((await site.produce("orders", ["a"])).errorCode, 0);
  await site.world.until("the copy", () => follower.partition("orders").log.endOffset === 1, 30_000);
});

Deno.test("a late word on a link that a follower has given up does not set it back", async () => {
  using site = await siteWithOrders();
  const [follower] = site.followers("orders");
  const link = await follower.services.peers.bulkLink(site.image.nodes.get(site.state("orders").leader).directoryId);
  const leaderEnd = link.wire.connection.peer;
  // The leader keeps its end open, and has the follower's confirmation of "a" only after that of "b" on a new link.
  link.wire.connection.stall(1000);
  const first = site.produce("orders", ["a"]);
  await site.world.until("a to be stored", () => follower.partition("orders").log.durableOffset === 1);
  await site.sleep(1);
  leaderEnd.send = () => Promise.resolve();
  link.close();
  await first;
  await site.produce("orders", ["b"]);
  await site.sleep(60_000);
  assert.equal(site.state("orders").isr.length, 3);
});

for (const end of ["kill", "stop"]) {
  Deno.test(`after ${end}, a replica keeps its place in the ISR if the only other is dead and yet to be missed`, async () => {
    using site = new Site({ settings: { expect: 3 } });
    await Promise.all(
      [{}, {}, { witness: true }, { witness: true }, { witness: true }].map((it) => site.addBox(it).start()),
    );
    await site.untilHealthy();
    const [crashing, dying] = site.boxes;
    if (site.boxes.indexOf(site.controller) < 2) await site.controller.stop().then(() => site.sleep(0));
    await Promise.all(site.boxes.filter(({ broker }) => !broker).map((box) => box.start()));
    await site.createTopic("orders");
    await site.produce("orders", ["a"]);
    await site.sleep(1000);
    dying.cutPower();
    await crashing[end]();
    await site.sleep(5000);
    await crashing.start();
    assert.deepEqual(await site.readAll("orders"), ["a"]);
  });
}

Deno.test("a new partition does not wait for a node that was away, after a power cut came before its first logs", async () => {
  using site = await Site.form(3);
  const [away, ...others] = site.boxes;
  await away.stop();
  await site.world.until("the fencing", () => site.image.nodes.get(away.nodeId).status === "fenced");
  const { metadata } = site.controller.services;
  using _ = metadata.onChange(() => metadata.image.topics.has("orders") && others.forEach((box) => box.cutPower()));
  const command = { kind: "createTopic", name: "orders", partitionCount: 1, replicationFactor: 3, overrides: {} };
  metadata.submit(command).catch(() => {});
  await site.world.until("the power cut", () => site.running.length === 0);
  await Promise.all(others.map((box) => box.start()));
  await site.world.until(
    "two in sync",
    () => site.image?.topics.has("orders") && site.state("orders").isr.length === 2,
  );
  await site.produce("orders", ["a"]);
  assert.deepEqual(await site.readAll("orders"), ["a"]);
  assert.deepEqual(site.logged(/are lost/), []);
});
