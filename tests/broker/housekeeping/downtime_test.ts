/** How records age on a box that is not always running. */
import assert from "node:assert/strict";
import { writeChecked } from "../../../storage/checked_file.ts";
import { RunningTime } from "../../../storage/running_time.ts";
import { World } from "../../sim/world.ts";
import { batchOf } from "../../support/records.ts";
import { simulateBroker } from "../../support/simulated_broker.ts";
import { httpOf } from "../http/support.ts";

const MINUTE_MS = 60_000;
const HOUR_MS = 60 * MINUTE_MS;
const DAY_MS = 24 * HOUR_MS;

async function brokerWithRecord({ isClockSynchronized = true, retentionMs = 7 * DAY_MS } = {}) {
  const sim = await simulateBroker({
    settings: { "log.retention.ms": retentionMs, "connections.max.idle.ms": -1 },
    prepare: (machine) => machine.isClockSynchronized = isClockSynchronized,
  });
  await sim.client.createTopic("orders");
  await sim.client.produce("orders", ["a"]);
  await sim.sleep(10_000);
  return sim;
}

/** Cuts the power, and runs for a while from when the wall clock shows that much later. */
async function comeBackAfter(sim, offMs, { isClockSynchronized = true } = {}) {
  sim.machine.cutPower();
  sim.machine.wallOriginMs += offMs;
  sim.machine.isClockSynchronized = false;
  await sim.start();
  await sim.sleep(MINUTE_MS);
  sim.machine.isClockSynchronized = isClockSynchronized;
  await sim.sleep(6 * MINUTE_MS);
  return await sim.client.readAll("orders");
}

Deno.test("a shop that is closed most of the day keeps records for as long as it asked", async () => {
  using sim = await brokerWithRecord();
  for (let day = 1; day <= 7; day++) assert.deepEqual(await comeBackAfter(sim, DAY_MS), day < 7 ? ["a"] : []);
});

Deno.test("time switched off counts only between two readings of a synchronised clock", async () => {
  using sim = await brokerWithRecord({ isClockSynchronized: false });
  assert.deepEqual(await comeBackAfter(sim, 1000 * DAY_MS), ["a"]);
  assert.deepEqual(await comeBackAfter(sim, 1000 * DAY_MS, { isClockSynchronized: false }), ["a"]);
  assert.deepEqual(await comeBackAfter(sim, -994 * DAY_MS), ["a"]);
  assert.deepEqual(await comeBackAfter(sim, DAY_MS), []);
});

Deno.test("time switched off does not age what was written after it, while the clock was not yet synchronised", async () => {
  using sim = await brokerWithRecord();
  await comeBackAfter(sim, 10 * DAY_MS, { isClockSynchronized: false });
  await sim.client.createTopic("later");
  await sim.client.produce("later", ["b"]);
  assert.deepEqual(await comeBackAfter(sim, 0), []);
  assert.deepEqual(await sim.client.readAll("later"), ["b"]);
});

Deno.test("a synchronised clock that goes back and forth, or leaps under a running node, ages nothing", async () => {
  using sim = await brokerWithRecord();
  for (const days of [4, -4, 4, -4, 4]) assert.deepEqual(await comeBackAfter(sim, days * DAY_MS), ["a"]);
  sim.machine.wallOriginMs += 1000 * DAY_MS;
  await sim.sleep(6 * MINUTE_MS);
  await sim.restart();
  assert.deepEqual(await comeBackAfter(sim, 0), ["a"]);
});

Deno.test("a record that a start recovers is not aged by running time that was never saved", async () => {
  using sim = await brokerWithRecord({ isClockSynchronized: false, retentionMs: 30 * MINUTE_MS });
  await sim.client.createTopic("other");
  await sim.sleep(50 * MINUTE_MS);
  await sim.client.produce("other", ["noted"]);
  await sim.sleep(10_000);
  await sim.client.produce("orders", ["last"]);
  assert.deepEqual(await comeBackAfter(sim, 0), ["last"]);
});

Deno.test("groups and producers outlast a site that was switched off, clients and all", async () => {
  using sim = await brokerWithRecord({ retentionMs: -1 });
  const retry = () =>
    sim.client.produce("orders", batchOf(["1"], { producerId: 1, producerEpoch: 0, baseSequence: 0 }));
  const http = httpOf(sim.machine);
  const read = () => http.get("/topics/orders/records?group=billing");
  await retry();
  await http.post(`/groups/billing/commit?cursor=${(await read()).cursor}`);
  await sim.sleep(2 * MINUTE_MS);
  await comeBackAfter(sim, 100 * DAY_MS);
  assert.equal((await retry()).baseOffset, 1);
  assert.deepEqual((await read()).records, []);
});

for (const runMs of [2 * MINUTE_MS, 20 * MINUTE_MS]) {
  Deno.test(`an idle box with no clock that loses power every ${runMs / MINUTE_MS} minutes ages its records`, async () => {
    using sim = await brokerWithRecord({ isClockSynchronized: false, retentionMs: 4 * runMs });
    for (let run = 1; run <= 8; run++) {
      await sim.cutPowerAndRestart();
      await sim.sleep(10_000);
      const before = sim.drive.writtenBytes;
      await sim.sleep(runMs - 10_000);
      if (run > 3) continue;
      assert.deepEqual(await sim.client.readAll("orders"), ["a"]);
      assert(sim.drive.writtenBytes - before < 1000);
    }
    assert.deepEqual(await sim.client.readAll("orders"), []);
  });
}

Deno.test("the list of downtimes stays short, and never makes anything older than it is", async () => {
  using world = new World();
  const machine = Object.assign(world.addMachine("box"), { isClockSynchronized: true });
  const { host } = machine.spawn();
  host.disk.makeDirectory("/data");
  await writeChecked(host.disk, "/data", "running-time", 5000); // As format 1 has it.
  const writes = [];
  let time;
  for (let day = 0; day < 400; day++) {
    machine.wallOriginMs += DAY_MS;
    time = await RunningTime.open(host, "/data");
    time.readWallClock();
    writes.push({ runningMs: time.nowMs(), wallMs: host.clock.wallMs() });
    await world.sleep(1000);
    time.readWallClock();
    await time.save();
  }
  assert(writes[0].runningMs > 5000);
  assert(machine.drive.read("/data/running-time").length < 4096);
  for (const { runningMs, wallMs } of writes) {
    const [ageMs, trueMs] = [time.elapsedSince(runningMs), host.clock.wallMs() - wallMs];
    assert(ageMs <= trueMs + 1000 && ageMs >= 0.85 * trueMs - 1000, `${ageMs} for ${trueMs}`);
  }
});
