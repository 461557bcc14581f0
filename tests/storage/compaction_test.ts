import assert from "node:assert/strict";
import { stampBatch } from "../../protocol/batch.ts";
import { compactIfDue } from "../../storage/compaction/cleaner.ts";
import { Superseded } from "../../storage/log.ts";
import { batchOf } from "../support/records.ts";
import { LogRig } from "./support.ts";

const POLICY = {
  minDirtyRatio: 0,
  minLagMs: 0,
  maxLagMs: Infinity,
  deleteRetentionMs: Infinity,
  maxAgeSpanMs: Infinity,
  keyMapBytes: 1 << 20,
};

/** Commits and seals one segment. Each value begins with its key. */
async function writeSegment(log, epoch, values) {
  for (const value of values) {
    const batch = batchOf([{ key: value[0], value }]);
    stampBatch(batch, log.endOffset, epoch);
    log.append(batch);
  }
  log.raiseHighWatermark(log.endOffset);
  await log.seal(log.segments.at(-1));
}

// The pass takes a step after each of the four batches, first to map the keys and then to rewrite the segment.
for (const [phase, lastStep] of [["maps keys", 4], ["rewrites", 8]]) {
  Deno.test(`compaction deletes nothing for the sake of records that are truncated while it ${phase}`, async () => {
    using rig = await LogRig.open();
    const { log } = rig;
    await writeSegment(log, 0, ["a1", "b1", "a2", "b2"]);
    let step = 0;
    const pace = async () => {
      if (++step !== lastStep) return;
      await log.truncateTo(2);
      await writeSegment(log, 1, ["b3", "c1"]);
    };
    const outcome = await compactIfDue(log, POLICY, pace).catch((error) => error);
    assert.deepEqual(await rig.values(), ["a1", "b1", "b3", "c1"]);
    assert(outcome instanceof Superseded);
    await compactIfDue(log, POLICY, () => {});
    assert.deepEqual(await rig.values(), ["a1", "b3", "c1"]);
  });
}

Deno.test("what is copied into a log that lost power while it started over is compacted", async () => {
  let emptiedCount = 0;
  for (let seed = 1; seed <= 60; seed++) {
    using rig = await LogRig.open({ seed });
    await writeSegment(rig.log, 0, ["a1", "a2", "b1"]);
    await compactIfDue(rig.log, POLICY, () => {});
    rig.log.restartAt(0);
    await rig.world.sleep(seed / 2);
    rig.machine.cutPower();
    await rig.reopen();
    if (rig.log.endOffset > 0) continue;
    emptiedCount++;
    await writeSegment(rig.log, 0, ["a1", "a2", "b1", "b2"]);
    await compactIfDue(rig.log, POLICY, () => {});
    assert.deepEqual(await rig.values(), ["a2", "b2"], `seed ${seed}`);
  }
  assert(emptiedCount > 0);
});

Deno.test("a compacted log that has lost its end and its checkpoints counts what comes in its place as dirty", async () => {
  using rig = await LogRig.open();
  await writeSegment(rig.log, 0, ["a1", "b1"]);
  await writeSegment(rig.log, 0, ["c1", "c2"]);
  await rig.log.updateMarks(() => ({ sparseBelow: 4, cleanOffset: 4 }));
  const gone = [...rig.files(".log").sort().slice(1), ...rig.files(".checkpoint")];
  for (const path of gone) await rig.process.host.disk.remove(path);
  rig.process.kill();
  await rig.reopen();
  assert.deepEqual([rig.log.endOffset, rig.log.marks.cleanOffset], [2, 2]);
});
