import assert from "node:assert/strict";
import { ErrorCode } from "../../protocol/errors.ts";
import { batchOf } from "../support/records.ts";
import { simulateBroker } from "../support/simulated_broker.ts";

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

Deno.test("retention frees a disk that is too full to write to", async () => {
  using sim = await simulateBroker({ settings: { "connections.max.idle.ms": -1 } });
  await sim.client.createTopic("orders", { configs: { "segment.bytes": 2000, "retention.ms": 600_000 } });
  for (let i = 0; i < 6; i++) {
    await sim.client.produce("orders", ["x".repeat(1500)]);
    if (i === 4) await sim.sleep(10_000);
  }
  sim.drive.capacityBytes = sim.drive.usedBytes;
  await sim.sleep(HOUR_MS);
  assert.equal((await sim.client.produce("orders", ["next"])).baseOffset, 6);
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
