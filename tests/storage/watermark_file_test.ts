import assert from "node:assert/strict";
import { stampBatch } from "../../protocol/batch.ts";
import { Log } from "../../storage/log.ts";
import { WatermarkFile } from "../../storage/watermark_file.ts";
import { batchOf } from "../support/records.ts";
import { LogRig } from "./support.ts";

/** More than one page of the file holds. */
const NAMES = Array.from({ length: 130 }, (_, index) => `/many-${index}`);

async function open({ log: { storage } }, name) {
  storage.host.disk.makeDirectory(name);
  await storage.host.disk.syncDirectory("/");
  return await Log.open(storage, name);
}

const openAll = (rig, names = NAMES) => Promise.all(names.map((name) => open(rig, name)));

async function append(log, count) {
  const batch = batchOf(Array(count).fill("x"));
  stampBatch(batch, log.endOffset, 0);
  log.append(batch);
  await log.sync();
}

async function commit(log, count) {
  await append(log, count);
  log.raiseHighWatermark(log.endOffset);
  log.saveWatermark();
}

async function cutPower(rig) {
  rig.machine.cutPower();
  await rig.reopen();
}

Deno.test("the high watermarks of many logs survive a power cut long before their checkpoints", async () => {
  using rig = await LogRig.open();
  await Promise.all((await openAll(rig)).map((log, index) => commit(log, index + 1)));
  await rig.world.sleep(500);
  await cutPower(rig);
  assert.deepEqual((await openAll(rig)).map((log) => log.highWatermark), NAMES.map((_, index) => index + 1));
});

Deno.test("a damaged slot costs only its own log's high watermark", async () => {
  using rig = await LogRig.open();
  for (const log of await openAll(rig, NAMES.slice(0, 3))) await commit(log, 2);
  await rig.world.sleep(500);
  rig.drive.flipBit("/watermarks", 32 + 23);
  await cutPower(rig);
  assert.deepEqual((await openAll(rig, NAMES.slice(0, 3))).map((log) => log.highWatermark), [2, 0, 2]);
});

Deno.test("a log does not inherit the high watermark of an earlier one with its name", async () => {
  using rig = await LogRig.open();
  await commit(await open(rig, "/reused-0"), 2);
  await rig.world.sleep(500);
  await cutPower(rig);
  rig.drive.delete("/reused-0");
  await append(await open(rig, "/reused-0"), 3);
  await cutPower(rig);
  const log = await open(rig, "/reused-0");
  assert.deepEqual([log.endOffset, log.highWatermark], [3, 0]);
});

Deno.test("the slots of deleted logs are used again", async () => {
  using rig = await LogRig.open();
  for (const name of NAMES) {
    const log = await open(rig, name);
    await commit(log, 1);
    await log.discard();
    await WatermarkFile.of(log.storage, name).erase(name);
  }
  assert.equal(rig.drive.read("/watermarks").length, 4096);
});
