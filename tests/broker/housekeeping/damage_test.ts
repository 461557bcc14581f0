import assert from "node:assert/strict";
import { batchesIn, readBatchHeader } from "../../../protocol/batch.ts";
import { ErrorCode } from "../../../protocol/errors.ts";
import { Site } from "../../sim/cluster/site.ts";
import { batchOf, recordsOf } from "../../support/records.ts";
import { simulateBroker } from "../../support/simulated_broker.ts";
import { httpOf } from "../http/support.ts";
import { OFFSET_BLOCK } from "../../../broker/metadata/offset_limits.ts";

const DIRECTORY = "/data/orders-0";
const SEGMENT = `${DIRECTORY}/00000000000000000000.log`;
const VALUES = [..."abcde"];
const BATCH_BYTES = batchOf(["a"]).length;
const SCRUB_MS = 70_000;

/** Where in a batch a bit may flip. */
const PLACES = { "its records": 65, "its offset": 7, "its length": 11, "its epoch": 15, "its format": 16 };

async function brokerWithRecords(settings = {}) {
  const sim = await simulateBroker({ settings });
  await sim.client.createTopic("orders");
  for (const value of VALUES) await sim.client.produce("orders", [value]);
  await sim.sleep(6000);
  return sim;
}

async function siteWithRecords() {
  const site = await Site.form(3);
  await site.createTopic("orders");
  for (const value of VALUES) await site.produce("orders", [value]);
  await site.sleep(6000);
  return site;
}

for (const [place, position] of Object.entries(PLACES)) {
  Deno.test(`the scrub finds a flipped bit in ${place}, sets that batch aside, and reuses no offset`, async () => {
    for (const victim of [0, 2, 4]) {
      using sim = await brokerWithRecords();
      sim.drive.flipBit(SEGMENT, victim * BATCH_BYTES + position);
      await sim.sleep(SCRUB_MS);
      assert.match(
        sim.logged(/ error /).join(),
        new RegExp(`Offsets ${victim} to ${victim} of orders-0 were damaged on disk`),
      );
      await sim.cutPowerAndRestart();
      assert.equal((await sim.client.produce("orders", ["f"])).baseOffset, 5);
      assert.deepEqual(await sim.client.readAll("orders"), [...VALUES.toSpliced(victim, 1), "f"]);
      const aside = sim.drive.list(DIRECTORY).find((name) => name.endsWith(".damaged"));
      assert.equal(sim.drive.read(`${DIRECTORY}/${aside}`).length, BATCH_BYTES);
      await sim.sleep(SCRUB_MS);
      assert.equal(sim.logged(/ error /).length, 1);
    }
  });
}

Deno.test("replicas that are damaged in different places mend each other, without a change of leader", async () => {
  using site = await siteWithRecords();
  const original = site.boxes[0].machine.drive.read(SEGMENT);
  site.boxes.forEach(({ machine }, i) => machine.drive.flipBit(SEGMENT, (i + 1) * BATCH_BYTES + [65, 11, 7][i]));
  await site.sleep(SCRUB_MS);
  for (const { machine } of site.boxes) assert.deepEqual(machine.drive.read(SEGMENT), original);
  assert.equal(site.logged(/restored from a replica/).length, 3);
  assert.equal(site.state("orders").leaderEpoch, 0);
});

Deno.test("a repair waits for a replica that is away", async () => {
  using site = await siteWithRecords();
  const [away, ...others] = site.boxes;
  await away.stop();
  for (const { machine } of others) machine.drive.flipBit(SEGMENT, BATCH_BYTES + 65);
  await site.sleep(300_000);
  await away.start();
  await site.sleep(60_000);
  assert.deepEqual(await site.readAll("orders"), VALUES);
  assert.equal(site.logged(/restored from a replica/).length, 2);
});

Deno.test("a new replica that meets the leader's damage has it mended, and is not held up for long", async () => {
  using site = await Site.form(4, { settings: { "log.scrub.interval.ms": 1e9 } });
  await site.sleep(SCRUB_MS);
  await site.createTopic("orders");
  for (const value of VALUES) await site.produce("orders", [value]);
  await site.sleep(6000);
  site.leader("orders").machine.drive.flipBit(SEGMENT, BATCH_BYTES + 65);
  const topicId = site.image.topics.get("orders").id;
  const replicas = [...new Set([...site.state("orders").replicas, 1, 2, 3, 4])];
  await site.controller.services.metadata.submit({
    kind: "reassign",
    topicId,
    index: 0,
    replicas,
    mayChangeFactor: true,
  });
  await site.untilHealthy(10_000);
  assert.deepEqual(await site.readAll("orders"), VALUES);
});

for (const [place, position] of Object.entries(PLACES)) {
  Deno.test(`a consumer is not sent a batch with a flipped bit in ${place}, and has it dealt with at once`, async () => {
    using sim = await brokerWithRecords();
    sim.drive.flipBit(SEGMENT, BATCH_BYTES + position);
    assert.deepEqual((await sim.client.fetch("orders", 0)).values, ["a"]);
    assert.equal((await sim.client.fetch("orders", 1)).errorCode, ErrorCode.KafkaStorageError);
    await sim.sleep(2000);
    assert.deepEqual((await sim.client.fetch("orders", 1)).values, [..."cde"]);
  });
}

Deno.test("damage is not taken for a torn tail when the checkpoints are lost too", async () => {
  using sim = await brokerWithRecords();
  await sim.broker.stop();
  sim.drive.flipBit(SEGMENT, BATCH_BYTES + 67);
  for (const name of sim.drive.list(DIRECTORY)) {
    if (/\.(checkpoint|idx)$/.test(name)) sim.drive.delete(`${DIRECTORY}/${name}`);
  }
  await sim.start();
  await sim.sleep(SCRUB_MS);
  assert.equal((await sim.client.produce("orders", ["f"])).baseOffset, 5);
  assert.deepEqual(await sim.client.readAll("orders"), [..."acdef"]);
});

Deno.test("a flipped bit anywhere in the file with the topic id costs no record", async () => {
  using sim = await brokerWithRecords();
  const path = `${DIRECTORY}/partition.metadata`;
  for (let position = 0; position < sim.drive.read(path).length; position++) {
    await sim.broker.stop();
    sim.drive.flipBit(path, position);
    await sim.start();
    assert.deepEqual(await sim.client.readAll("orders"), VALUES, `byte ${position}`);
  }
});

Deno.test("replicas that have each lost a different tail keep all that any of them has", async () => {
  using site = await siteWithRecords();
  for (const box of site.boxes) box.cutPower();
  site.boxes.forEach(({ machine: { drive } }, i) =>
    drive.overwrite(SEGMENT, drive.read(SEGMENT).subarray(0, [4, 4, 1][i] * BATCH_BYTES))
  );
  await Promise.all(site.boxes.map((box) => box.start()));
  await site.untilHealthy();
  assert.equal((await site.produce("orders", ["f"])).baseOffset, OFFSET_BLOCK);
  assert.deepEqual(await site.readAll("orders"), [..."abcdf"]);
  for (const box of site.boxes) box.cutPower();
  await Promise.all(site.boxes.slice(1).map((box) => box.start()));
  assert.deepEqual(await site.readAll("orders"), [..."abcdf"]);
});

Deno.test("with the index lost too, the records after a damaged header are still read", async () => {
  using sim = await brokerWithRecords();
  await sim.broker.stop();
  sim.drive.flipBit(SEGMENT, BATCH_BYTES + 16);
  sim.drive.delete(SEGMENT.replace(".log", ".idx"));
  await sim.start();
  assert.deepEqual((await sim.client.fetch("orders", 2)).values, [..."cde"]);
  await sim.sleep(2000);
  assert.deepEqual(await sim.client.readAll("orders"), [..."acde"]);
});

/** Holds offsets 0, 2 and 3. */
async function stoppedBrokerWithGap() {
  const sim = await simulateBroker({ settings: { "log.retention.check.interval.ms": 1000 } });
  await sim.client.createTopic("orders", { configs: { "cleanup.policy": "compact", "segment.ms": 1000 } });
  for (const key of "abbc") await sim.client.produce("orders", batchOf([{ key, value: key }]));
  await sim.sleep(30_000);
  await sim.broker.stop();
  return sim;
}

Deno.test("any kinds of a compacted log's side files may be missing together, at no cost", async () => {
  const kinds = [".idx", ".checkpoint", ".start", "compaction", "partition.metadata"];
  for (let choice = 1; choice < 2 ** kinds.length; choice++) {
    const missing = kinds.filter((_, i) => choice & 1 << i);
    using sim = await stoppedBrokerWithGap();
    for (const name of sim.drive.list(DIRECTORY)) {
      if (missing.some((kind) => name.includes(kind))) sim.drive.delete(`${DIRECTORY}/${name}`);
    }
    await sim.start();
    await sim.sleep(SCRUB_MS);
    await sim.client.produce("orders", batchOf([{ key: "d", value: "d" }]));
    assert.deepEqual((await sim.client.readRecords("orders")).map(({ offset }) => offset), [0, 2, 3, 4], `${missing}`);
    assert.deepEqual(sim.logged(/ (warn|error) /), [], `${missing}`);
  }
});

Deno.test("any one side file may be missing or corrupt, at no cost", async () => {
  using sample = await stoppedBrokerWithGap();
  const paths = ["/data", DIRECTORY].flatMap((path) => sample.drive.list(path).map((name) => `${path}/${name}`))
    .filter((path) => !/(\.log|metadata|-0)$/.test(path) || path.endsWith("partition.metadata"));
  assert(paths.length >= 10, paths.join());
  for (const path of paths) {
    for (const isMissing of [true, false]) {
      using sim = await stoppedBrokerWithGap();
      if (isMissing) sim.drive.delete(path);
      else sim.drive.overwrite(path, new Uint8Array(40).fill(0xa5));
      await sim.start();
      await sim.sleep(SCRUB_MS);
      assert.deepEqual((await sim.client.readRecords("orders")).map(({ offset }) => offset), [0, 2, 3], path);
      assert.deepEqual(sim.logged(/ (warn|error) /), [], path);
    }
  }
});

const COMPACTING = { "log.retention.check.interval.ms": 1000, "log.cleaner.backoff.ms": 1000 };

Deno.test("in a compacted log too, a flipped offset bit costs that one batch, and is reported", async () => {
  // Every third key is written twice, so that there are gaps for a wrong offset to land in.
  const keys = Array.from({ length: 20 }, (_, i) => Array(i % 3 ? 1 : 4).fill(`k${i}`)).flat();
  for (const [victim, byte, bit] of [[1, 7, 0], [1, 7, 4], [3, 7, 0], [3, 7, 1], [4, 7, 3], [6, 7, 0], [6, 2, 0]]) {
    for (const isCleanerFirst of [false, true]) {
      using sim = await simulateBroker({ settings: COMPACTING });
      await sim.client.createTopic("orders", {
        configs: { "cleanup.policy": "compact", "segment.ms": 2000, "min.cleanable.dirty.ratio": 0 },
      });
      for (const key of keys) await sim.client.produce("orders", batchOf([{ key, value: "v" }]));
      await sim.sleep(20_000);
      const before = await sim.client.readRecords("orders");
      const bytes = sim.drive.read(SEGMENT);
      const batch = [...batchesIn(bytes)].filter((batch) => readBatchHeader(batch).recordCount > 0)[victim];
      batch[byte] ^= 1 << bit;
      sim.drive.overwrite(SEGMENT, bytes);
      if (isCleanerFirst) await sim.client.produce("orders", batchOf([{ key: "new", value: "v" }]));
      await sim.sleep(SCRUB_MS);
      assert.deepEqual(
        (await sim.client.readRecords("orders")).filter(({ key }) => key !== "new"),
        before.toSpliced(victim, 1),
      );
      assert.equal(sim.logged(/ error .*were damaged on disk/).length, 1);
    }
  }
});

for (const segmentBytes of [1024, 1 << 20]) {
  Deno.test(`a replica that has lost its ${segmentBytes > 1024 ? "only" : "first"} segment gets it back before it rejoins`, async () => {
    using site = await Site.form(3);
    await site.createTopic("orders", { configs: { "segment.bytes": segmentBytes } });
    for (const value of VALUES) await site.produce("orders", [value.repeat(400)]);
    const [victim] = site.followers("orders");
    await victim.stop();
    const original = victim.machine.drive.read(SEGMENT);
    victim.machine.drive.delete(SEGMENT);
    await victim.start();
    await site.untilHealthy();
    assert.deepEqual(victim.machine.drive.read(SEGMENT), original);
  });
}

async function keysBelow(endOffset, box) {
  const batches = await Array.fromAsync(box.partition("orders").log.batches(0, endOffset));
  return batches.flatMap(recordsOf).map(({ key }) => key);
}

Deno.test("a repair from a replica that has compacted less brings no deleted key back", async () => {
  using site = new Site({ settings: { ...COMPACTING, expect: 2 } });
  const [cleaning] = [site.addBox(), site.addBox({ "log.cleaner.enable": false })];
  await Promise.all(site.boxes.map((box) => box.start()));
  const configs = {
    "cleanup.policy": "compact",
    "segment.ms": 2000,
    "delete.retention.ms": 200_000,
    "min.cleanable.dirty.ratio": 0,
  };
  await site.createTopic("orders", { configs });
  for (const [key, value] of [["a", "1"], ["deleted", "1"], ["b", "1"], ["deleted", null], ["c", "1"]]) {
    await site.produce("orders", batchOf([{ key, value }]));
  }
  await site.sleep(20_000);
  cleaning.machine.drive.flipBit(SEGMENT, 65);
  await site.sleep(600_000);
  assert.deepEqual(await keysBelow(5, cleaning), [..."abc"]);
  assert.equal(site.logged(/restored from a replica/).length, 1);
});

Deno.test("a replica that must compact before it can help a repair does so, whatever its dirty ratio", async () => {
  using site = new Site({ settings: { ...COMPACTING, expect: 2 } });
  const [eager] = [site.addBox({ "log.roll.ms": 1000 }), site.addBox()];
  await Promise.all(site.boxes.map((box) => box.start()));
  await site.createTopic("orders", { configs: { "cleanup.policy": "compact", "delete.retention.ms": 1000 } });
  for (const [key, value] of [["a", "1"], ["deleted", "1"], ["deleted", null], ["b", "1"]]) {
    await site.produce("orders", batchOf([{ key, value }]));
  }
  await site.sleep(20_000);
  eager.machine.drive.flipBit(SEGMENT, 65);
  await site.sleep(SCRUB_MS);
  assert.deepEqual(await keysBelow(4, eager), [..."ab"]);
});

Deno.test("damage that takes a tombstone which the other replica has removed costs no record, and brings no key back", async () => {
  using site = new Site({ settings: { ...COMPACTING, expect: 2 } });
  const [, lagging] = [site.addBox(), site.addBox({ "log.cleaner.enable": false })];
  await Promise.all(site.boxes.map((box) => box.start()));
  const configs = {
    "cleanup.policy": "compact",
    "segment.ms": 1000,
    "delete.retention.ms": 1000,
    "min.cleanable.dirty.ratio": 0,
  };
  await site.createTopic("orders", { configs });
  await site.produce("orders", batchOf([{ key: "a", value: "1" }, { key: "deleted", value: "1" }]));
  await site.sleep(5000);
  await site.produce("orders", batchOf([{ key: "deleted", value: null }, { key: "b", value: "1" }]));
  await site.sleep(20_000);
  lagging.machine.drive.flipBit(`${DIRECTORY}/00000000000000000002.log`, 65);
  await site.sleep(SCRUB_MS);
  assert.deepEqual(await keysBelow(4, lagging), [..."ab"]);
  assert.deepEqual(site.logged(/ error /), []);
});

Deno.test("a damaged index is rebuilt without rewriting its segment", async () => {
  using sim = await simulateBroker();
  await sim.client.createTopic("orders");
  for (let i = 0; i < 50; i++) await sim.client.produce("orders", ["x".repeat(10_000)]);
  await sim.sleep(6000);
  const index = SEGMENT.replace(".log", ".idx");
  sim.drive.flipBit(index, 100);
  const before = sim.drive.writtenBytes;
  await sim.sleep(SCRUB_MS);
  assert(await sim.broker.services.replicas.all()[0].log.segments[0].hasIntactIndex());
  assert(sim.drive.writtenBytes - before < 10_000);
});

Deno.test("versions of Fetch from before the storage error are told to look for the leader", async () => {
  for (const [version, expected] of [[5, "NotLeaderOrFollower"], [6, "KafkaStorageError"]]) {
    using sim = await brokerWithRecords();
    sim.drive.flipBit(SEGMENT, PLACES["its records"]);
    assert.equal(ErrorCode[(await sim.client.fetch("orders", 0, { version })).errorCode], expected);
  }
});

Deno.test("an HTTP read that ends at a batch whose offset has dropped is refused, not taken for the end", async () => {
  using sim = await brokerWithRecords();
  sim.drive.overwrite(SEGMENT, sim.drive.read(SEGMENT).with(3 * BATCH_BYTES + PLACES["its offset"], 1));
  const path = `/topics/orders/records?partition=0&offset=2&max_bytes=${2 * BATCH_BYTES}`;
  await httpOf(sim.machine).refuses(50301, /damaged/, "GET", path);
});
