import assert from "node:assert/strict";
import { ErrorCode } from "../../../protocol/errors.ts";
import { findCoordinatorApi } from "../../../protocol/messages/find_coordinator.ts";
import { offsetCommitApi } from "../../../protocol/messages/offset_commit.ts";
import { HTTP_PORT, Site } from "../../sim/cluster/site.ts";
import { batchOf } from "../../support/records.ts";
import { simulateBroker } from "../../support/simulated_broker.ts";

const LIMIT_BYTES = 8_000_000;
const RECORD = "x".repeat(50_000);
/** More than the room that a ring keeps free. */
const LARGE_BATCH = Array(20).fill(RECORD);
const RING = { "disk.full.policy": "delete-oldest" };

const LIMITS = {
  "a full disk": {
    prepare: (machine) => machine.drive.capacityBytes = LIMIT_BYTES,
    cause: /The disk of \/data is full/,
  },
  "disk.max.bytes": { settings: { "disk.max.bytes": LIMIT_BYTES }, cause: /reached its disk.max.bytes/ },
};

async function fill(produce) {
  for (let count = 0;; count++) {
    const response = await produce([RECORD]);
    if (response.errorCode) return { count, ...response };
  }
}

for (const [limit, { settings = {}, prepare, cause }] of Object.entries(LIMITS)) {
  Deno.test(`at ${limit} only records are refused, and they resume by themselves`, async () => {
    using sim = await simulateBroker({ settings, prepare });
    for (const name of ["orders", "bulk"]) await sim.client.createTopic(name);
    const { count, errorCode, errorMessage } = await fill((values) => sim.client.produce("bulk", values));
    assert.equal(errorCode, ErrorCode.KafkaStorageError);
    assert.match(errorMessage, cause);
    assert(count * RECORD.length > 0.9 * LIMIT_BYTES && sim.drive.usedBytes < LIMIT_BYTES);
    await sim.sleep(60_000);
    assert.equal(sim.logged(cause).length, 1);

    await sim.cutPowerAndRestart();
    assert.equal((await sim.client.readAll("bulk")).length, count);
    await sim.client.call(findCoordinatorApi, { key: "billing" }, 3);
    const topics = [{ name: "orders", partitions: [{ committedOffset: 1 }] }];
    assert.equal(
      (await sim.client.call(offsetCommitApi, { groupId: "billing", topics }, 8)).topics[0].partitions[0].errorCode,
      0,
    );
    // The start has removed the journal, and records may take its place.
    const refill = await fill((values) => sim.client.produce("bulk", values));
    assert(refill.count <= Math.ceil(LIMIT_BYTES / 64 / RECORD.length));
    assert.equal((await sim.client.produce("orders", [RECORD])).errorCode, ErrorCode.KafkaStorageError);
    assert.equal((await sim.client.deleteTopic("bulk")).errorCode, 0);
    await sim.sleep(200);
    assert.equal((await sim.client.produce("orders", [RECORD])).baseOffset, 0);
  });

  Deno.test(`at ${limit}, delete-oldest drops the oldest records, counts them, and spares compacted topics`, async () => {
    using sim = await simulateBroker({ settings: { ...settings, ...RING }, prepare });
    await sim.client.createTopic("stock", { configs: { "cleanup.policy": "compact" } });
    for (const name of ["early", "late"]) await sim.client.createTopic(name);
    await sim.client.produce("stock", batchOf([{ key: "a", value: RECORD }]));
    for (let i = 0; i < 40; i++) await sim.client.produce("early", [RECORD]);
    for (let i = 0; i < 400; i++) {
      assert.equal((await sim.client.produce("late", [RECORD])).errorCode, 0, `Record ${i}`);
      assert(sim.drive.usedBytes <= LIMIT_BYTES);
      await sim.sleep(20);
    }
    await sim.sleep(65_000);
    const [stock, early, late] = [
      await sim.client.readAll("stock"),
      await sim.client.readAll("early"),
      await sim.client.readRecords("late"),
    ];
    assert.deepEqual([stock.length, early.length, late.at(-1).offset], [1, 0, 399]);
    assert(late.length * RECORD.length > 0.75 * LIMIT_BYTES);
    assert.match(sim.logged(/dropped/).at(-1), new RegExp(`oldest ${440 - late.length} records`));
    const reply = await sim.machine.listeners.get(HTTP_PORT).respond(new Request("http://box/cluster"));
    const { problems, dropped } = await reply.json();
    assert.deepEqual([problems, dropped.records], [[], 440 - late.length]);
  });

  Deno.test(`at ${limit}, a switch to delete-oldest drops only the oldest records`, async () => {
    using sim = await simulateBroker({ settings: { ...settings }, prepare });
    await sim.client.createTopic("orders");
    const { count } = await fill((values) => sim.client.produce("orders", values));
    await sim.restart(RING);
    await sim.sleep(10_000);
    assert.equal((await sim.client.produce("orders", [RECORD])).baseOffset, count);
    assert((await sim.client.readAll("orders")).length > 0.8 * count);
  });

  Deno.test(`at ${limit}, a node stays full until the refused batch fits`, async () => {
    using sim = await simulateBroker({ settings, prepare });
    await sim.client.createTopic("orders");
    for (let i = 0; i < 140; i++) await sim.client.produce("orders", [RECORD]);
    for (let i = 0; i < 10; i++) {
      assert.equal((await sim.client.produce("orders", LARGE_BATCH)).errorCode, ErrorCode.KafkaStorageError);
      await sim.sleep(3000);
    }
    assert.deepEqual([sim.logged(cause).length, sim.logged(/writes resume/).length], [1, 0]);
    await sim.client.deleteTopic("orders");
    await sim.sleep(3000);
    assert.equal(sim.logged(/writes resume/).length, 1);
  });

  Deno.test(`at ${limit}, a ring that is behind makes room for the refused batch and logs no error`, async () => {
    using sim = await simulateBroker({ settings: { ...settings, ...RING }, prepare });
    await sim.client.createTopic("orders");
    for (let i = 0; i < 140; i++) await sim.client.produce("orders", [RECORD]);
    await sim.sleep(3000);
    assert.equal((await sim.client.produce("orders", LARGE_BATCH)).errorCode, ErrorCode.KafkaStorageError);
    await sim.sleep(1000);
    assert.equal((await sim.client.produce("orders", LARGE_BATCH)).errorCode, 0);
    assert.deepEqual(sim.logged(cause), []);
  });
}

Deno.test("a ring keeps its newest records from a program that takes all the room it frees", async () => {
  using sim = await simulateBroker({ settings: RING, prepare: LIMITS["a full disk"].prepare });
  await sim.client.createTopic("orders");
  for (let i = 0; i < 40; i++) await sim.client.produce("orders", [RECORD]);
  for (let i = 0; i < 20; i++) {
    sim.drive.fill();
    await sim.sleep(3000);
  }
  const kept = await sim.client.readRecords("orders");
  assert(kept.length * RECORD.length >= LIMIT_BYTES / 20, `${kept.length} records`);
  assert.equal(kept.at(-1).offset, 39);
  assert.match(sim.logged(/is full|writes resume/).at(-1), /is full/);
  sim.drive.free();
  await sim.sleep(3000);
  assert.equal((await sim.client.produce("orders", [RECORD])).baseOffset, 40);
});

Deno.test("when another program fills the disk, the reserve lets metadata and compaction go on", async () => {
  using sim = await simulateBroker({
    settings: { "log.retention.check.interval.ms": 1000 },
    prepare: LIMITS["a full disk"].prepare,
  });
  await sim.client.createTopic("stock", { configs: { "cleanup.policy": "compact", "segment.ms": 5000 } });
  const put = () => sim.client.produce("stock", batchOf([{ key: "a", value: RECORD }]));
  for (let i = 0; i < 40; i++) await put();
  sim.drive.fill(100);
  assert.equal((await put()).errorCode, ErrorCode.KafkaStorageError);
  await sim.client.createTopic("orders");
  await sim.sleep(60_000);
  assert.equal((await put()).baseOffset, 40);
  assert.deepEqual((await sim.client.readRecords("stock")).map(({ offset }) => offset), [39, 40]);
});

for (const role of ["leader", "follower"]) {
  Deno.test(`a ${role} whose disk is full stands down, is sent nothing meanwhile, and returns with room`, async () => {
    using site = await Site.form(3);
    await site.createTopic("orders");
    const full = role === "leader" ? site.leader("orders") : site.followers("orders")[0];
    const { drive } = full.machine;
    drive.fill();
    await site.sleep(5000);
    const startMs = site.world.nowMs;
    for (let i = 0; i < 20; i++) assert.equal((await site.produce("orders", [RECORD])).errorCode, 0);
    assert(site.world.nowMs - startMs < 1000);
    assert.match((await full.http("/cluster")).body.problems.join(), /is full, so records are refused/);
    drive.free();
    await site.untilHealthy(10_000);
  });
}

Deno.test("where all disks are full, every replica stays in sync", async () => {
  using site = await Site.form(3, { settings: { "disk.max.bytes": LIMIT_BYTES / 4 } });
  await site.createTopic("orders");
  await fill((values) => site.produce("orders", values));
  await site.sleep(60_000);
  assert.equal(site.state("orders").isr.length, 3);
});

Deno.test("a leader whose disk hangs stands down after the lag time", async () => {
  using site = await Site.form(3, { settings: { "replica.lag.time.max.ms": 5000 } });
  await site.createTopic("orders");
  site.leader("orders").machine.drive.syncMs = [600_000, 600_000];
  assert.equal((await site.produce("orders", ["a"])).errorCode, ErrorCode.NotLeaderOrFollower);
  await site.sleep(100);
  assert.equal((await site.produce("orders", ["b"])).errorCode, 0);
  assert(site.world.nowMs < 10_000);
});

Deno.test("compaction frees a full disk whatever the dirty ratio, and writes only the segments that change", async () => {
  using sim = await simulateBroker({ prepare: LIMITS["a full disk"].prepare });
  await sim.client.createTopic("stock", { configs: { "cleanup.policy": "compact" } });
  const put = (key) => sim.client.produce("stock", batchOf([{ key, value: RECORD }]));
  for (let i = 0; i < 95; i++) await put(`live-${i}`);
  await sim.sleep(60_000);
  await fill(() => put("busy"));
  const before = sim.drive.writtenBytes;
  await sim.sleep(60_000);
  assert.equal((await put("busy")).errorCode, 0);
  assert.equal((await sim.client.readAll("stock")).length, 97);
  assert(sim.drive.writtenBytes - before < 500_000, `${sim.drive.writtenBytes - before} bytes`);
});

Deno.test("a repair that does not fit is not tried again until there is more room", async () => {
  using sim = await simulateBroker({ prepare: LIMITS["a full disk"].prepare });
  await sim.client.createTopic("orders");
  await fill((values) => sim.client.produce("orders", values));
  await sim.sleep(10_000);
  sim.drive.fill(2 * RECORD.length);
  sim.drive.flipBit("/data/orders-0/00000000000000000000.log", 100);
  const before = sim.drive.writtenBytes;
  await sim.sleep(1_800_000);
  assert(sim.drive.writtenBytes - before < 1_000_000);
  assert.equal(sim.logged(/no room to compact or repair/).length, 1);
});

Deno.test("a node with no room for a metadata entry keeps running, and stores it once there is", async () => {
  using site = await Site.form(3);
  const full = site.boxes.find((box) => box !== site.controller);
  for (let i = 0; i < 2; i++) {
    full.machine.drive.fill();
    await site.sleep(3000);
  }
  await site.createTopic("orders");
  await site.sleep(3000);
  assert.equal(full.failure, undefined);
  full.machine.drive.free();
  await site.untilHealthy(10_000);
});

Deno.test("after kill -9, delete-oldest still drops the oldest segment first, and refuses nothing", async () => {
  for (const [countBefore, pauseMs] of [[900, 20], [1000, 2], [1130, 2]]) {
    using sim = await simulateBroker({ settings: { "disk.max.bytes": 4 << 20, ...RING } });
    await sim.client.createTopic("orders", { partitions: 3 });
    for (let i = 0; i < countBefore + 600; i++) {
      if (i === countBefore) await sim.killAndRestart();
      const { errorCode } = await sim.client.produce("orders", ["x".repeat(10_000)], { partition: i % 3 });
      assert.equal(errorCode, 0, `Record ${i}`);
      await sim.sleep(pauseMs);
      const logs = sim.broker.services.replicas.all().map(({ log }) => log);
      const starts = logs.map(({ startOffset }) => startOffset);
      // A segment holds 13 records.
      assert(Math.max(...starts) - Math.min(...starts) <= 13, `After record ${i} the logs start at ${starts}`);
    }
  }
});

const SMALL_NODE = { "disk.max.bytes": 20_000_000 };
const DEBUG = { configs: { "retention.bytes": 2_000_000 } };

Deno.test("retention.bytes holds as records arrive, on a small disk and a large one, and on every replica", async () => {
  for (const [nodeCount, settings] of [[1, SMALL_NODE], [3, {}]]) {
    using site = await Site.form(nodeCount, { settings });
    await site.createTopic("debug", DEBUG);
    for (let i = 1; i <= 120; i++) {
      assert.equal((await site.produce("debug", Array(4).fill(RECORD))).errorCode, 0);
      for (const { size } of i > 11 ? site.boxes.map((box) => box.partition("debug").log) : []) {
        assert(size >= 2_000_000 && size < 5_000_000, `${size} bytes after ${i} batches`);
      }
    }
  }
});

Deno.test("a topic that outruns its retention.bytes is refused before it fills the disk for the others", async () => {
  using sim = await simulateBroker({ settings: SMALL_NODE });
  await sim.client.createTopic("debug", DEBUG);
  await sim.client.createTopic("sales");
  const { log } = sim.broker.services.replicas.partition("debug", 0);
  const slowDisk = Promise.withResolvers();
  const enforce = log.enforceRetention.bind(log);
  log.enforceRetention = (policy) => slowDisk.promise.then(() => enforce(policy));
  assert.match((await fill((values) => sim.client.produce("debug", values))).errorMessage, /faster than its retention/);
  assert.equal((await sim.client.produce("sales", LARGE_BATCH)).errorCode, 0);
  slowDisk.resolve();
  await sim.sleep(500);
  assert.equal((await sim.client.produce("debug", [RECORD])).errorCode, 0);
  assert(log.size < 3_000_000);
});

for (const policy of ["refuse", "delete-oldest"]) {
  Deno.test(`under ${policy}, a node that runs short first removes what has expired, and nothing early`, async () => {
    using sim = await simulateBroker({ settings: { "disk.max.bytes": LIMIT_BYTES, "disk.full.policy": policy } });
    const retentionMs = { orders: -1, expired: 5000, young: 25_000 };
    for (const [name, ms] of Object.entries(retentionMs)) {
      await sim.client.createTopic(name, { configs: { "retention.ms": ms } });
      for (let i = 0; i < 40; i++) await sim.client.produce(name, [RECORD]);
    }
    await sim.sleep(6000);
    for (let i = 0; i < 45; i++) {
      assert.equal((await sim.client.produce("orders", [RECORD])).errorCode, 0);
      await sim.sleep(20);
    }
    const counts = [];
    for (const name of Object.keys(retentionMs)) counts.push((await sim.client.readAll(name)).length);
    assert.deepEqual(counts, [85, 0, 40]);
  });
}
