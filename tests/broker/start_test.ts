import assert from "node:assert/strict";
import { writeChecked } from "../../storage/checked_file.ts";
import { simulateBroker } from "../support/simulated_broker.ts";

async function stoppedBroker() {
  const sim = await simulateBroker();
  await sim.client.createTopic("orders");
  await sim.client.produce("orders", ["a"]);
  await sim.broker.stop();
  return sim;
}

Deno.test("metadata survives snapshots and power cuts, and its log stays small", async () => {
  using sim = await simulateBroker();
  for (let i = 0; i < 500; i++) {
    await sim.client.createTopic(`t${i}`);
    if (i >= 3) await sim.client.deleteTopic(`t${i - 3}`);
    if (i % 97 === 0) await sim.cutPowerAndRestart();
  }
  await sim.cutPowerAndRestart();
  assert.deepEqual(sim.drive.list("/data").filter((name) => /-0$/.test(name)), ["t497-0", "t498-0", "t499-0"]);
  assert(sim.drive.contentBytes < 150_000, `${sim.drive.contentBytes} bytes`);
});

for (
  const [what, spoil, message] of [
    [
      "a damaged metadata log",
      (sim) => sim.drive.flipBit("/data/metadata/00000000000000000001.log", 100),
      /the log in .* is damaged/,
    ],
    [
      "a damaged identity",
      (sim) => ["", ".copy"].forEach((copy) => sim.drive.flipBit(`/data/identity${copy}`, 30)),
      /identity file is damaged/,
    ],
    ["another node id", (sim) => sim.settings["node.id"] = 2, /belongs to node 1/],
    [
      "a newer format",
      (sim) => writeChecked(sim.process.host.disk, "/data", "identity", { formatVersion: 99 }),
      /format 99/,
    ],
  ]
) {
  Deno.test(`${what} is refused, with the records untouched`, async () => {
    using sim = await stoppedBroker();
    await spoil(sim);
    const before = sim.drive.read("/data/orders-0/00000000000000000000.log");
    await assert.rejects(sim.start(), { name: "StartupError", message });
    assert.deepEqual(sim.drive.read("/data/orders-0/00000000000000000000.log"), before);
  });
}

Deno.test("a directory that the metadata does not know is set aside, not deleted", async () => {
  using sim = await stoppedBroker();
  sim.process.host.disk.rename("/data/orders-0", "/data/orders-7");
  await sim.start();
  const [name] = sim.drive.list("/data/set-aside");
  assert(sim.drive.read(`/data/set-aside/${name}/00000000000000000000.log`).length > 0);
  assert.equal(sim.logged(/orders-7 belongs to no partition/).length, 1);
});

Deno.test("a partition's directory under another topic's name is set aside", async () => {
  using sim = await stoppedBroker();
  sim.process.host.disk.rename("/data/orders-0", "/data/backup-0");
  await sim.start();
  const [name] = sim.drive.list("/data/set-aside");
  assert(sim.drive.read(`/data/set-aside/${name}/00000000000000000000.log`).length > 0);
  assert.equal(sim.logged(/backup-0 belongs to no partition/).length, 1);
});

Deno.test("a partition that has lost the file with its topic id keeps its records", async () => {
  using sim = await stoppedBroker();
  sim.drive.delete("/data/orders-0/partition.metadata");
  await sim.start();
  assert.deepEqual(await sim.client.readAll("orders"), ["a"]);
});

Deno.test("a first start refuses a directory in which it would harm somebody's files", async () => {
  using sim = await simulateBroker();
  await sim.broker.stop();
  for (const name of ["trash", "photos-2024", "metadata", "meta.properties"]) {
    sim.drive.delete("/data");
    sim.process.host.disk.makeDirectory(`/data/${name}`);
    await assert.rejects(sim.start(), {
      message: new RegExp(`holds (${name}, which Rivulet did not make|Apache Kafka's data)`),
    });
    assert.deepEqual(sim.drive.list("/data"), [name]);
  }
});

for (const made of ["/data", "/data/rivulet"]) {
  Deno.test(`records survive a power cut where a killed start had made ${made} without syncing it`, async () => {
    using sim = await simulateBroker({
      settings: { "log.dirs": "/data/rivulet" },
      prepare: async (machine) => {
        const { disk } = machine.spawn().host;
        disk.makeDirectory("/data");
        if (made !== "/data") await disk.syncDirectory("/").then(() => disk.makeDirectory(made));
      },
    });
    await sim.client.createTopic("orders");
    await sim.client.produce("orders", ["a"]);
    assert(sim.drive.root.durable.has("data") && sim.drive.find("/data").durable.has("rivulet"));
    await sim.cutPowerAndRestart();
    assert.deepEqual(await sim.client.readAll("orders"), ["a"]);
  });
}
