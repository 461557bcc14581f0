import assert from "node:assert/strict";
import { ErrorCode } from "../../../protocol/errors.ts";
import { deleteRecordsApi } from "../../../protocol/messages/delete_records.ts";
import { findCoordinatorApi } from "../../../protocol/messages/find_coordinator.ts";
import { offsetCommitApi } from "../../../protocol/messages/offset_commit.ts";
import { offsetFetchApi } from "../../../protocol/messages/offset_fetch.ts";
import { Site } from "../../sim/cluster/site.ts";
import { batchOf } from "../../support/records.ts";
import { simulateBroker } from "../../support/simulated_broker.ts";

const HOUR_MS = 3_600_000;

Deno.test("a record is kept for its retention time, whatever it and the clock claim, and then goes", async () => {
  using sim = await simulateBroker({ settings: { "log.retention.hours": 24, "connections.max.idle.ms": -1 } });
  await sim.client.createTopic("orders");
  await sim.client.produce("orders", [{ value: "1970", timestamp: 0 }, {
    value: "2099",
    timestamp: Date.UTC(2099, 0),
  }]);
  sim.machine.wallOriginMs += 10_000 * HOUR_MS;
  await sim.sleep(12 * HOUR_MS);
  await sim.restart();
  await sim.sleep(11.9 * HOUR_MS);
  assert.deepEqual(await sim.client.readAll("orders"), ["1970", "2099"]);
  await sim.sleep(0.3 * HOUR_MS);
  assert.deepEqual(await sim.client.readAll("orders"), []);
  assert.equal((await sim.client.fetch("orders", 0)).errorCode, ErrorCode.OffsetOutOfRange);
  await sim.cutPowerAndRestart();
  assert.equal((await sim.client.produce("orders", ["next"])).baseOffset, 2);
});

Deno.test("an empty cleanup.policy keeps every record", async () => {
  using sim = await simulateBroker({ settings: { "log.retention.hours": 1, "connections.max.idle.ms": -1 } });
  await sim.client.createTopic("orders", { configs: { "cleanup.policy": "" } });
  await sim.client.produce("orders", [{ key: "k", value: "a" }, { key: "k", value: "b" }]);
  await sim.restart();
  await sim.sleep(2 * HOUR_MS);
  assert.deepEqual(await sim.client.readAll("orders"), ["a", "b"]);
});

Deno.test("retention.bytes keeps at least that much, and a producer outlives its records", async () => {
  using sim = await simulateBroker();
  await sim.client.createTopic("orders", { configs: { "segment.bytes": 1 << 20, "retention.bytes": 1_500_000 } });
  const first = () => batchOf(["first"], { producerId: 1, producerEpoch: 0, baseSequence: 0 });
  await sim.client.produce("orders", first());
  for (let i = 0; i < 6; i++) await sim.client.produce("orders", ["x".repeat(600_000)]);
  await sim.sleep(400_000);
  await sim.cutPowerAndRestart();
  assert.equal((await sim.client.listOffset("orders", -2)).offset, 4);
  assert.equal((await sim.client.produce("orders", first())).baseOffset, 0);
});

Deno.test("a fetch that retention overtakes is told of the gap, and not moved past it", async () => {
  using site = await Site.form(1);
  await site.createTopic("orders", { configs: { "segment.bytes": 1024 } });
  for (const value of "ab") await site.produce("orders", [value.repeat(800)]);
  const partition = site.boxes[0].partition("orders");
  const { file } = partition.log.segments[0];
  const read = file.read.bind(file);
  file.isCached = () => false;
  file.read = (...args) => partition.log.removeBefore(1).then(() => read(...args));
  await assert.rejects(partition.reader.read(0, 1 << 20, true), { code: ErrorCode.OffsetOutOfRange });
});

Deno.test("an idle broker writes nothing but an hourly note", async () => {
  using sim = await simulateBroker();
  await sim.client.createTopic("orders");
  await sim.client.produce("orders", ["a"]);
  await sim.sleep(10_000);
  const before = sim.drive.writtenBytes;
  await sim.sleep(0.9 * HOUR_MS);
  assert.equal(sim.drive.writtenBytes, before);
  await sim.sleep(HOUR_MS);
  assert(sim.drive.writtenBytes - before < 50);
});

Deno.test("retention frees a disk on which not even the reserve is left", async () => {
  const prepare = (machine) => machine.drive.capacityBytes = 1_000_000;
  using sim = await simulateBroker({ settings: { "connections.max.idle.ms": -1 }, prepare });
  await sim.client.createTopic("orders", { configs: { "segment.bytes": 20_000, "retention.ms": 600_000 } });
  for (let i = 0; i < 10; i++) {
    await sim.client.produce("orders", ["x".repeat(15_000)]);
    if (i === 8) await sim.sleep(10_000);
  }
  for (let i = 0; i < 2; i++) {
    sim.drive.fill();
    await sim.sleep(3000);
  }
  await sim.sleep(HOUR_MS);
  assert.equal((await sim.client.produce("orders", ["next"])).baseOffset, 10);
});

Deno.test("records age on a box that always loses power within the hour", async () => {
  using sim = await simulateBroker({ settings: { "log.retention.hours": 2, "connections.max.idle.ms": -1 } });
  await sim.client.createTopic("trips");
  for (let trip = 0; trip < 12; trip++) {
    await sim.sleep(0.8 * HOUR_MS);
    await sim.client.produce("trips", [`${trip}`]);
    await sim.sleep(10_000);
    await sim.cutPowerAndRestart();
  }
  const kept = await sim.client.readAll("trips");
  assert(kept.length >= 3 && kept.length <= 6, kept.join());
});

for (const [what, jumpMs] of [["a boot in 1970", -Date.UTC(2030, 0)], ["a jump of years", 50_000 * HOUR_MS]]) {
  Deno.test(`${what} expires no record, group or producer early, and keeps none for ever`, async () => {
    const settings = { "log.retention.hours": 24, "offsets.retention.minutes": 24 * 60, "connections.max.idle.ms": -1 };
    using sim = await simulateBroker({ settings });
    await sim.client.createTopic("orders");
    const retry = async () =>
      (await sim.client.produce("orders", batchOf(["a"], { producerId: 1, producerEpoch: 0, baseSequence: 0 })))
        .baseOffset;
    await retry();
    await commit(sim, 7);
    await sim.sleep(10.5 * HOUR_MS);
    sim.machine.wallOriginMs += jumpMs;
    await sim.cutPowerAndRestart();
    await sim.sleep(13 * HOUR_MS);
    assert.deepEqual([await sim.client.readAll("orders"), await committed(sim), await retry()], [["a"], 7, 0]);
    await sim.sleep(5 * HOUR_MS);
    assert.deepEqual([await sim.client.readAll("orders"), await committed(sim), await retry()], [[], -1, 1]);
  });
}

async function commit({ client }, committedOffset) {
  await client.call(findCoordinatorApi, { key: "billing" }, 3);
  const topics = [{ name: "orders", partitions: [{ partitionIndex: 0, committedOffset }] }];
  assert.equal(
    (await client.call(offsetCommitApi, { groupId: "billing", topics }, 8)).topics[0].partitions[0].errorCode,
    0,
  );
}

async function committed({ client }) {
  const topics = [{ name: "orders", partitionIndexes: [0] }];
  const [{ errorCode, committedOffset }] =
    (await client.call(offsetFetchApi, { groupId: "billing", topics }, 7)).topics[0].partitions;
  assert.equal(errorCode, 0);
  return committedOffset;
}

Deno.test("a consumer that keeps committing the same offset keeps it across restarts, and it goes once that ends", async () => {
  using sim = await simulateBroker({
    settings: { "offsets.retention.minutes": 8 * 60, "connections.max.idle.ms": -1 },
  });
  await sim.client.createTopic("orders");
  for (let i = 0; i < 100; i++) {
    await commit(sim, 7);
    await sim.sleep(HOUR_MS / 5);
  }
  for (let hour = 1; hour <= 10; hour++) {
    await sim.restart();
    if (hour <= 8) assert.equal(await committed(sim), 7, `After ${hour - 1} hours`);
    await sim.sleep(HOUR_MS);
  }
  assert.equal(await committed(sim), -1);
});

Deno.test("DeleteRecords hides records at once and for good, from every kind of read, and frees their segments", async () => {
  using sim = await simulateBroker();
  await sim.client.createTopic("orders", { configs: { "segment.bytes": 2000 } });
  for (let i = 0; i < 4; i++) {
    await sim.client.produce("orders", [{ value: "x".repeat(1500), timestamp: 100 - i }, {
      value: `${i}`,
      timestamp: 50,
    }]);
  }
  const remove = async (offset, version?) => {
    const topics = [{ name: "orders", partitions: [{ partitionIndex: 0, offset }] }];
    const [{ errorCode, lowWatermark }] =
      (await sim.client.call(deleteRecordsApi, { topics }, version)).topics[0].partitions;
    return errorCode ? ErrorCode[errorCode] : lowWatermark;
  };
  assert.deepEqual([await remove(9), await remove(-2), await remove(5, 0), await remove(2, 1)], [
    "OffsetOutOfRange",
    "OffsetOutOfRange",
    5,
    5,
  ]);
  await sim.cutPowerAndRestart();
  assert.equal((await sim.client.fetch("orders", 4)).errorCode, ErrorCode.OffsetOutOfRange);
  const lookUp = async (time) => (await sim.client.listOffset("orders", time)).offset;
  assert.deepEqual([await lookUp(-2), await lookUp(0), await lookUp(60), await lookUp(-3)], [5, 5, 6, 6]);
  const segmentCount = () => sim.drive.list("/data/orders-0").filter((name) => name.endsWith(".log")).length;
  await sim.world.until("two segments to go", () => segmentCount() === 2, 1000);
  assert.equal(await remove(-1), 8);
  await sim.world.until("the rest to go", () => sim.broker.services.replicas.all()[0].log.size === 0, 1000);
  assert.equal((await sim.client.produce("orders", ["next"])).baseOffset, 8);
});
