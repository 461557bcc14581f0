/** A node tells by a note outside its data directory that the directory has been put back from a backup. */
import assert from "node:assert/strict";
import { recordStart } from "../../../broker/cluster/starts.ts";
import { DataDirectory } from "../../../storage/data_directory.ts";
import { MAX_NOTES, noteRuns } from "../../../storage/run_notes.ts";
import { Site } from "../../sim/cluster/site.ts";
import { simulateBroker } from "../../support/simulated_broker.ts";
import { OFFSET_BLOCK } from "../../../broker/metadata/offset_limits.ts";

const lossesOf = ({ services }) => services.metadata.image.losses.open.map(({ kind, topic }) => `${kind} ${topic}`);
const write = async (sim, value) => (await sim.client.produce("orders", [value])).baseOffset;

async function loneNode(options?) {
  const sim = await simulateBroker(options);
  await sim.client.createTopic("orders");
  await write(sim, "kept");
  return sim;
}

async function whileStopped(sim, act) {
  await sim.broker.stop();
  const result = await act();
  await sim.start();
  return result;
}

async function assertUnharmed(sim, nextOffset) {
  assert.equal(await write(sim, "next"), nextOffset);
  assert.deepEqual(lossesOf(sim.broker), []);
}

for (const isStopped of [true, false]) {
  Deno.test(`a ${isStopped ? "stopped" : "running"} lone node's backup uses no offset twice, however often it is restored`, async () => {
    using sim = await loneNode();
    const backup = isStopped ? await whileStopped(sim, () => sim.drive.clone()) : sim.drive.clone();
    await write(sim, "lost");
    for (const count of [1, 2, 3]) {
      await sim.broker.stop();
      sim.drive.restore("/data", backup);
      await sim.start();
      assert.equal(await write(sim, "new"), count * OFFSET_BLOCK);
      assert.deepEqual(lossesOf(sim.broker), ["restored-directory orders"]);
      await sim.cutPowerAndRestart();
      assert.equal(await write(sim, "newer"), count * OFFSET_BLOCK + 1);
      assert.deepEqual(await sim.client.readAll("orders"), ["kept", "new", "newer"]);
    }
  });
}

Deno.test("a copy from a run that ended in a crash is noticed, once that run has written for a minute more", async () => {
  using sim = await loneNode();
  await write(sim, "lost");
  await sim.sleep(61_000);
  await sim.cutPowerAndRestart();
  await assertUnharmed(sim, 2);

  using other = await loneNode();
  const copy = other.drive.clone();
  await write(other, "lost");
  await other.sleep(61_000);
  const identity = other.drive.read("/data/identity");
  await other.sleep(120_000);
  assert.deepEqual(other.drive.read("/data/identity"), identity, "an idle node takes no step");
  other.machine.cutPower();
  other.drive.restore("/data", copy);
  await other.start();
  assert.equal(await write(other, "new"), OFFSET_BLOCK);
  assert.deepEqual(lossesOf(other.broker), ["restored-directory orders"]);
});

Deno.test("a power cut at any moment of a stop or a start neither hides a restore nor makes one up", async () => {
  for (let delayMs = 0; delayMs < 60; delayMs += 2) {
    using sim = await loneNode({ seed: delayMs + 1 });
    const interrupt = async (work) => {
      work.catch(() => {});
      await sim.sleep(delayMs);
      delayMs % 4 ? sim.process.kill() : sim.machine.cutPower();
    };
    const backup = sim.drive.clone();
    await interrupt(sim.broker.stop());
    await interrupt(sim.start());
    await sim.start();
    await assertUnharmed(sim, 1);
    sim.machine.cutPower();
    sim.drive.restore("/data", backup);
    await interrupt(sim.start());
    await sim.start();
    assert.equal(await write(sim, "new"), OFFSET_BLOCK);
    assert.deepEqual(lossesOf(sim.broker), ["restored-directory orders"]);
  }
});

Deno.test("notes that are older, damaged, missing or cannot be written raise no alarm", async () => {
  using sim = await loneNode();
  const older = sim.drive.clone();
  const harms = [
    () => {},
    () => sim.drive.restore("/state", older),
    () => sim.drive.flipBit(`/state/runs/${sim.drive.list("/state/runs")[0]}`, 20),
    () => sim.drive.delete("/state"),
    () => sim.machine.mount("/state").fill(),
    () => sim.machine.driveOf("/state").isBroken = true,
  ];
  for (const [index, harm] of harms.entries()) {
    await whileStopped(sim, harm);
    await sim.restart();
    await assertUnharmed(sim, index + 1);
  }
});

Deno.test("a directory that is moved away and back, or copied to another path, starts as it is", async () => {
  using sim = await loneNode();
  const { disk } = sim.machine.spawn().host;
  const backup = sim.drive.clone();
  for (const [index, [from, to]] of [["/data", "/moved"], ["/moved", "/data"], ["/data", "/moved"]].entries()) {
    await sim.broker.stop();
    disk.rename(from, to);
    await sim.start({ "log.dirs": to });
    await assertUnharmed(sim, index + 1);
  }
  await sim.broker.stop();
  sim.drive.restore("/data", backup);
  disk.rename("/data", "/copy");
  await sim.start({ "log.dirs": "/copy" });
  await assertUnharmed(sim, 1);
});

Deno.test("the notes of short-lived directories neither pile up nor push out that of one in use", async () => {
  using sim = await loneNode();
  const backup = sim.drive.clone();
  await sim.broker.stop();
  const { host } = sim.machine.spawn();
  for (let count = 0; count < 2 * MAX_NOTES; count++) {
    {
      await using directory = await DataDirectory.open(host, "/scratch");
      await recordStart(directory, "start");
      await noteRuns(directory);
    }
    sim.drive.delete("/scratch");
    assert.ok(sim.drive.list("/state/runs").length <= MAX_NOTES);
  }
  sim.drive.restore("/data", backup);
  await sim.start();
  assert.equal(await write(sim, "new"), OFFSET_BLOCK);
});

Deno.test("the voter of two boxes finds itself restored though the other knows nothing later", async () => {
  using site = await Site.form(2);
  await site.createTopic("orders", { partitions: 2, replicationFactor: 1 });
  const voter = site.controller;
  const other = site.boxes.find((box) => box !== voter);
  const partition = site.leader("orders", 0) === voter ? 0 : 1;
  const write = (value) => site.atLeader("orders", partition, (it) => it.produce("orders", [value], { partition }));
  await write("kept");
  await other.stop();
  const backup = voter.machine.drive.clone();
  await write("lost");
  await voter.stop();
  voter.machine.drive.restore("/data", backup);
  await Promise.all([voter.start(), other.start()]);
  assert.equal((await write("new")).baseOffset, OFFSET_BLOCK);
  assert.deepEqual(lossesOf(voter), ["restored-directory orders"]);
});
