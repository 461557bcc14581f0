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
