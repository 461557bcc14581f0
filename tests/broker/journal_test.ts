import assert from "node:assert/strict";
import { ErrorCode } from "../../protocol/errors.ts";
import { readChecked, writeDuplicated } from "../../storage/checked_file.ts";
import { FORMAT_VERSION } from "../../storage/data_directory.ts";
import { readLabel, writeLabel } from "../../storage/partition_label.ts";
import { roundsToReplay } from "../sim/journal.ts";
import { simulateBroker } from "../support/simulated_broker.ts";

/** Leaves a broker without power, and the last of the values that it returns only in its journal. */
async function crashWithJournal(sim, directory = "/data") {
  await sim.client.createTopic("orders");
  const values = ["a", "b", "c".repeat(5000), "d"];
  for (const value of values) {
    await sim.sleep(200);
    assert.equal((await sim.client.produce("orders", [value])).errorCode, ErrorCode.None);
  }
  await sim.sleep(0);
  sim.drive.require(`${directory}/orders-0/00000000000000000000.log`).unsynced = [];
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

function move({ drive }, from, to) {
  drive.changeNames(drive.locate(from), { ...drive.locate(to), node: drive.require(from) });
  drive.beginDirectorySync(drive.locate(to).directory)({ failed: false });
}

/** A broker whose next partition goes to `first`. */
function brokerWithDirectories(first, second) {
  return simulateBroker({ settings: { "metadata.log.dir": "/data", "log.dirs": `${first},${second}` } }).then(
    async (sim) => {
      if (second === "/data") await sim.client.createTopic("filler");
      return sim;
    },
  );
}

function lossesOf(sim) {
  return sim.broker.services.metadata.image.losses.open;
}

async function assertReportedOnce(sim, values) {
  assert.match(lossesOf(sim)[0].summary, /end of orders-0 may be missing/);
  assert((await sim.client.produce("orders", ["next"])).baseOffset >= values.length);
  await sim.cutPowerAndRestart();
  assert.deepEqual(lossesOf(sim).map(({ events }) => events), [1]);
  assert.equal((await sim.client.readAll("orders")).at(-1), "next");
}

for (const [from, to] of [["/data", "/second"], ["/second", "/data"], ["/second", "/third"]]) {
  Deno.test(`a partition that is moved from ${from} to ${to} after a crash loses nothing`, async () => {
    using sim = await brokerWithDirectories(from, to);
    const values = await crashWithJournal(sim, from);
    move(sim, `${from}/orders-0`, `${to}/orders-0`);
    await sim.start();
    for (const value of ["e", "f"]) {
      await sim.sleep(200);
      assert.equal((await sim.client.produce("orders", [value])).baseOffset, values.push(value) - 1);
    }
    await sim.cutPowerAndRestart();
    assert.deepEqual([await sim.client.readAll("orders"), lossesOf(sim)], [values, []]);
  });
}

Deno.test("a partition that is moved off a directory which is then given up reports a loss, unless the node was stopped", async () => {
  for (const wasStopped of [false, true]) {
    using sim = await brokerWithDirectories("/second", "/third");
    const values = await crashWithJournal(sim, "/second");
    if (wasStopped) await sim.start().then(() => sim.broker.stop());
    move(sim, "/second/orders-0", "/third/orders-0");
    await sim.start({ "log.dirs": "/third" });
    if (wasStopped) assert.deepEqual([await sim.client.readAll("orders"), lossesOf(sim)], [values, []]);
    else await assertReportedOnce(sim, values);
  }
});

for (const late of ["/second", "/third"]) {
  Deno.test(`a partition that is moved from /second to /third reports a loss if ${late} is mounted late`, async () => {
    using sim = await brokerWithDirectories("/second", "/third");
    const values = await crashWithJournal(sim, "/second");
    move(sim, "/second/orders-0", "/third/orders-0");
    move(sim, late, "/away");
    await sim.start();
    move(sim, "/away", late);
    await sim.sleep(10_000);
    await assertReportedOnce(sim, values);
  });
}

for (const directory of ["/data", "/second"]) {
  Deno.test(`a copy of ${directory} that lacks both of the journal's files reports a loss`, async () => {
    using sim = await brokerWithDirectories(directory, "/third");
    const values = await crashWithJournal(sim, directory);
    for (const name of ["journal", "journal-head"]) sim.drive.delete(`${directory}/${name}`);
    await sim.start();
    await assertReportedOnce(sim, values);
  });
}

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
    const partition = `${path}/${sim.drive.list(path).find((name) => name.startsWith("orders-"))}`;
    await writeLabel(disk, partition, { topicId: (await readLabel(disk, partition)).topicId });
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
