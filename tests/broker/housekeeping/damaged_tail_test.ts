/** Damage to what was written in the last seconds before a crash, which no checkpoint vouches for. */
import assert from "node:assert/strict";
import { batchesIn } from "../../../protocol/batch.ts";
import { MARKER_BYTES } from "../../../protocol/marker.ts";
import { Site } from "../../sim/cluster/site.ts";
import { batchOf } from "../../support/records.ts";
import { simulateBroker } from "../../support/simulated_broker.ts";
import { brokerWithOrders } from "../transactions/support.ts";
import { OFFSET_BLOCK } from "../../../broker/metadata/offset_limits.ts";

const SEGMENT = "/data/orders-0/00000000000000000000.log";
const VALUES = [..."abcde"];
const BATCH_BYTES = batchOf(["a"]).length;
const PLACES = { "its records": 65, "its offset": 7, "its length": 9, "its format": 16 };
/** A flipped bit here adds 256 to the epoch. */
const EPOCH_BYTE = 14;

const lossesOf = ({ services }) => services.metadata.image.losses.open.map(({ topic }) => topic);
const batchFor = (i) => batchOf([VALUES[i]], { producerId: 7, producerEpoch: 0, baseSequence: i });

async function brokerWithRecords(settings = {}) {
  const sim = await simulateBroker({ settings });
  await sim.client.createTopic("orders");
  for (const i of VALUES.keys()) await sim.client.produce("orders", batchFor(i));
  return sim;
}

for (const [place, position] of Object.entries(PLACES)) {
  Deno.test(`a lone node lists a flipped bit in ${place} as a loss, and keeps the records behind it`, async () => {
    for (const victim of [0, 2]) {
      using sim = await brokerWithRecords();
      sim.machine.cutPower();
      sim.drive.flipBit(SEGMENT, victim * BATCH_BYTES + position);
      await sim.start();
      assert.equal((await sim.client.produce("orders", batchFor(4))).baseOffset, 4, "a retry is recognised");
      assert.equal((await sim.client.produce("orders", ["f"])).baseOffset, 5);
      await sim.cutPowerAndRestart();
      await sim.sleep(3000);
      assert.deepEqual(await sim.client.readAll("orders"), [...VALUES.toSpliced(victim, 1), "f"]);
      assert.deepEqual(lossesOf(sim.broker), ["orders"]);
    }
  });

  Deno.test(`a lone node reuses no offset of a last batch with a flipped bit in ${place}`, async () => {
    using sim = await brokerWithRecords();
    sim.machine.cutPower();
    sim.drive.flipBit(SEGMENT, 4 * BATCH_BYTES + position);
    await sim.start();
    assert.equal((await sim.client.produce("orders", ["f"])).baseOffset, OFFSET_BLOCK);
    await sim.sleep(70_000);
    assert.deepEqual(await sim.client.readAll("orders"), [...VALUES.slice(0, 4), "f"]);
    assert(lossesOf(sim.broker).includes("orders"));
  });
}

Deno.test("a replica copies a damaged tail again, with what it tells of producers, and nothing is lost", async () => {
  for (const [victim, position] of [[2, 65], [3, 7], [4, 9]]) {
    // A journal would mend the segment by itself.
    using site = await Site.form(3, { settings: { "log.journal.max.bytes": 0 } });
    await site.createTopic("orders");
    for (const i of VALUES.keys()) await site.produce("orders", batchFor(i));
    const box = site.leader("orders");
    const original = box.machine.drive.read(SEGMENT);
    for (const other of site.boxes) other.cutPower();
    box.machine.drive.flipBit(SEGMENT, victim * BATCH_BYTES + position);
    await Promise.all(site.boxes.map((other) => other.start()));
    await site.untilHealthy();
    assert.deepEqual(box.machine.drive.read(SEGMENT), original);
    assert.equal(box.partition("orders").log.producers.get(7).batches.length, 5);
    assert.deepEqual(lossesOf(box), []);
  }
});

Deno.test("a transaction whose abort marker is damaged is not committed by its producer's next", async () => {
  using sim = await brokerWithOrders();
  const producer = await sim.producer();
  await producer.write(["aborted"]);
  await producer.finish(false);
  const markerPosition = sim.drive.read(SEGMENT).length - MARKER_BYTES;
  await producer.write(["committed"]);
  await producer.finish(true);
  sim.machine.cutPower();
  sim.drive.flipBit(SEGMENT, markerPosition + 65);
  await sim.start();
  await sim.sleep(5000);
  assert.deepEqual(await sim.committed(), ["committed"]);
  assert.deepEqual(lossesOf(sim.broker), ["orders"]);
});

Deno.test("records that write caching loses in a power cut are not taken for damage", async () => {
  for (let seed = 1; seed <= 20; seed++) {
    using sim = await simulateBroker({ seed, settings: { "write.caching": true } });
    await sim.client.createTopic("orders");
    for (let i = 0; i < 20; i++) await sim.client.produce("orders", ["x".repeat(100 * i)]);
    await sim.cutPowerAndRestart();
    await sim.sleep(3000);
    assert.deepEqual(lossesOf(sim.broker), [], `Seed ${seed}`);
  }
});

Deno.test("damage to the last entries of the metadata stops the start", async () => {
  using sim = await brokerWithRecords();
  sim.machine.cutPower();
  const segment = sim.drive.list("/data/metadata").findLast((name) => name.endsWith(".log"));
  sim.drive.flipBit(`/data/metadata/${segment}`, -10);
  await assert.rejects(sim.start(), /the log in \/data\/metadata is damaged/);
});

Deno.test("a raised epoch in the metadata's last batch is corrected, or in format 1 stops the start", async () => {
  for (const hasMarkers of [true, false]) {
    using sim = await brokerWithRecords();
    sim.machine.cutPower();
    const paths = sim.drive.list("/data/metadata").map((name) => `/data/metadata/${name}`);
    const path = paths.findLast((path) => path.endsWith(".log"));
    const bytes = sim.drive.read(path);
    sim.drive.flipBit(path, bytes.length - [...batchesIn(bytes)].at(-1).length + EPOCH_BYTE);
    if (hasMarkers) {
      await sim.start();
      assert.deepEqual(await sim.client.readAll("orders"), VALUES);
    } else {
      for (const path of paths) if (path.includes(".epoch.")) sim.drive.delete(path);
      await assert.rejects(sim.start(), /the log in \/data\/metadata is damaged/);
    }
  }
});

Deno.test("a last epoch that is raised to one that the partition has reached wins no election", async () => {
  using site = await Site.form(3, { settings: { "log.journal.max.bytes": 0 } });
  await site.createTopic("orders");
  await site.produce("orders", ["a"]);
  await site.produce("orders", ["b"]);
  const [behind] = site.followers("orders");
  const { leaderEpoch } = site.state("orders");
  // The next epoch has no record, so a log that claims to have one of it would pass for the longest.
  const leader = site.leader("orders");
  leader.kill();
  await leader.start();
  await site.world.until("the next epoch", () => site.state("orders").leaderEpoch > leaderEpoch);
  await site.sleep(1000);
  const original = behind.machine.drive.read(SEGMENT);
  for (const box of site.boxes) box.cutPower();
  behind.machine.drive.overwrite(SEGMENT, original.with(BATCH_BYTES + EPOCH_BYTE + 1, leaderEpoch + 1));
  await Promise.all(site.boxes.map((box) => box.start()));
  await site.sleep(15_000);
  assert.deepEqual(await site.readAll("orders"), ["a", "b"]);
  for (const box of site.boxes) assert.deepEqual(box.machine.drive.read(SEGMENT), original);
  assert.deepEqual(site.logged(/lacks committed records|Truncating orders/), []);
  assert.deepEqual(lossesOf(behind), []);
});

for (const isWholeSite of [true, false]) {
  Deno.test(`a raised last epoch spreads to no other replica after ${isWholeSite ? "the site" : "one node"} loses power`, async () => {
    for (const waitMs of [0, 1500]) {
      using site = await Site.form(3);
      await site.createTopic("orders");
      await site.produce("orders", ["a"]);
      // The journal would put a small batch right.
      await site.produce("orders", ["b".repeat(200_000)]);
      await site.sleep(waitMs);
      const box = site.leader("orders");
      const headOf = ({ machine }) => machine.drive.read(SEGMENT).slice(0, 2 * BATCH_BYTES);
      const original = headOf(box);
      const stopped = isWholeSite ? site.boxes : [box];
      for (const other of stopped) other.cutPower();
      box.machine.drive.flipBit(SEGMENT, BATCH_BYTES + EPOCH_BYTE);
      await Promise.all(stopped.map((other) => other.start()));
      await site.untilHealthy();
      await site.produce("orders", ["f"]);
      await site.sleep(3000);
      for (const other of site.boxes) {
        assert.deepEqual(headOf(other), original);
        assert.equal(other.partition("orders").log.endOffset, 3);
      }
      assert.deepEqual(lossesOf(box), []);
    }
  });
}

Deno.test("a follower that catches up is not sent a recent batch whose epoch has flipped", async () => {
  using site = await Site.form(3, { settings: { "log.journal.max.bytes": 0 } });
  await site.createTopic("orders");
  await site.produce("orders", ["a"]);
  const away = site.leader("orders");
  away.kill();
  await site.world.until("the next epoch", () => site.state("orders").leaderEpoch === 1);
  await site.produce("orders", ["b"]);
  const { drive } = site.leader("orders").machine;
  const original = drive.read(SEGMENT);
  drive.flipBit(SEGMENT, BATCH_BYTES + EPOCH_BYTE + 1);
  await away.start();
  await site.untilHealthy();
  assert.deepEqual(away.machine.drive.read(SEGMENT), original);
  assert.equal(away.partition("orders").log.epochs.at(1), 1);
});
