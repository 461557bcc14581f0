import assert from "node:assert/strict";
import { ErrorCode } from "../../protocol/errors.ts";
import { readChecked, writeDuplicated } from "../../storage/checked_file.ts";
import { FORMAT_VERSION } from "../../storage/data_directory.ts";
import { roundsToReplay } from "../sim/journal.ts";
import { simulateBroker } from "../support/simulated_broker.ts";

/** Leaves a broker without power, and the last of the values that it returns only in its journal. */
async function crashWithJournal(sim) {
  await sim.client.createTopic("orders");
  const values = ["a", "b", "c".repeat(5000), "d"];
  for (const value of values) {
    await sim.sleep(200);
    assert.equal((await sim.client.produce("orders", [value])).errorCode, ErrorCode.None);
  }
  await sim.sleep(0);
  sim.drive.require("/data/orders-0/00000000000000000000.log").unsynced = [];
  sim.machine.cutPower();
  return values;
}

Deno.test("a replay that finds the disk full takes the reserve", async () => {
  using sim = await simulateBroker();
  const values = await crashWithJournal(sim);
  sim.drive.fill();
  await sim.start();
  assert.deepEqual(await sim.client.readAll("orders"), values);
});

Deno.test("a replay that finds even the reserve gone waits for room, and says so", async () => {
  using sim = await simulateBroker();
  const values = await crashWithJournal(sim);
  sim.drive.delete("/data/reserve");
  sim.drive.fill();
  const started = sim.start();
  await sim.sleep(5000);
  assert.equal(sim.logged(/Waiting for room/).length, 1);
  sim.drive.free();
  await started;
  assert.deepEqual(await sim.client.readAll("orders"), values);
});

Deno.test("damage in the middle of the journal is reported, and gives no offset out twice", async () => {
  using sim = await simulateBroker();
  const values = await crashWithJournal(sim);
  sim.drive.flipBit("/data/journal", roundsToReplay(sim.drive, "/data")[0].position + 100);
  await sim.start();
  assert.match(sim.broker.services.metadata.image.losses.open[0].summary, /end of orders-0/);
  assert((await sim.client.produce("orders", ["next"])).baseOffset >= values.length);
});

Deno.test("data of format 1 opens whole, wherever in its upgrade the power fails", async () => {
  const labels = [["/data", "identity"], ["/second", "volume"]];
  const settings = { "log.dirs": "/data,/second", "log.journal.max.bytes": 0 };
  using sim = await simulateBroker({ settings });
  await sim.client.createTopic("orders", { partitions: 2 });
  for (const partition of [0, 1]) await sim.client.produce("orders", ["old"], { partition });
  await sim.sleep(0);
  sim.process.kill();
  const { disk } = sim.machine.spawn().host;
  for (const [path, name] of labels) {
    await writeDuplicated(disk, path, name, { ...await readChecked(disk, path, name), formatVersion: 1 });
    sim.drive.delete(`${path}/journal-head`);
  }
  const format1 = sim.drive.clone();

  // The upgrade lasts until both directories have a journal. The power fails in each of its syncs in turn.
  for (let syncs = 1, isOver = false; !isOver; syncs++) {
    sim.machine.cutPower();
    sim.machine.drive = format1.clone();
    const acknowledged = [["old"], ["old"]];
    sim.start({ "log.journal.max.bytes": 32_768 }).then(async () => {
      for (let i = 0;; i++) {
        const { errorCode } = await sim.client.produce("orders", [`${i}`], { partition: i % 2 });
        if (!errorCode) acknowledged[i % 2].push(`${i}`);
      }
    }).catch((error) => assert.match(error.message, /closed|reset/i));
    while (sim.drive.syncCount < syncs) await sim.sleep(0.1);
    sim.machine.cutPower();
    isOver = labels.every(([path]) => roundsToReplay(sim.drive, path).length > 0);

    const { disk } = sim.machine.spawn().host;
    for (const [path, name] of labels) {
      const { formatVersion } = await readChecked(disk, path, name);
      assert(
        formatVersion === FORMAT_VERSION || !disk.exists(`${path}/journal`),
        "An older release would skip the journal",
      );
    }
    await sim.start();
    for (const [partition, values] of acknowledged.entries()) {
      assert.deepEqual((await sim.client.readAll("orders", partition)).slice(0, values.length), values);
    }
    await sim.sleep(0);
  }
  assert.deepEqual(sim.logged(/ error /), []);
});
