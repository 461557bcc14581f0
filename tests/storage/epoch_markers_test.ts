/** No CRC covers a batch's leader epoch, so recovery goes by the markers. */
import assert from "node:assert/strict";
import { At, batchesIn, readBatchHeader, stampBatch } from "../../protocol/batch.ts";
import { errnoError } from "../sim/drive.ts";
import { batchOf } from "../support/records.ts";
import { JournalRig } from "./journal/support.ts";
import { LogRig } from "./support.ts";

const BATCH_BYTES = batchOf(["a"]).length;

const epochsIn = (bytes) => [...batchesIn(bytes)].map((batch) => readBatchHeader(batch).leaderEpoch);
const epochsOf = (log) => Array.from({ length: log.endOffset }, (_, offset) => log.epochs.at(offset));
const markersOf = ({ drive, log }) => drive.list(log.directory).filter((name) => name.includes(".epoch."));

async function logWith(epochs) {
  const rig = await LogRig.open();
  for (const epoch of epochs) rig.append(["a"], { epoch });
  await rig.durable();
  return rig;
}

function flipEpoch(rig, offset, bit) {
  const [path] = rig.files(".log");
  const bytes = rig.drive.read(path);
  bytes[offset * BATCH_BYTES + At.magic - 1 - (bit >> 3)] ^= 1 << bit % 8;
  rig.drive.overwrite(path, bytes);
}

Deno.test("a flipped bit in any epoch past the recovery point is corrected", async () => {
  for (const epochs of [[2], [2, 2, 2], [2, 2, 7], [0, 4, 4, 6, 6]]) {
    using rig = await logWith(epochs);
    for (const offset of epochs.keys()) {
      for (const bit of [0, 1, 2, 8, 31]) {
        rig.machine.cutPower();
        flipEpoch(rig, offset, bit);
        await rig.reopen();
        assert.deepEqual(epochsOf(rig.log), epochs, `Bit ${bit} of batch ${offset}`);
        assert.deepEqual(epochsIn(rig.drive.read(rig.files(".log")[0])), epochs);
        assert.equal(rig.log.condition, "whole");
      }
    }
  }
});

Deno.test("so is one in an epoch that began before the checkpoint, and older markers are removed", async () => {
  using rig = await logWith([0, 1, 2]);
  rig.log.raiseHighWatermark(3);
  await rig.log.checkpoint();
  assert.equal(markersOf(rig).length, 1);
  rig.append(["a"], { epoch: 2 });
  await rig.durable();
  rig.machine.cutPower();
  flipEpoch(rig, 3, 0);
  await rig.reopen();
  assert.deepEqual(epochsOf(rig.log), [0, 1, 2, 2]);
});

Deno.test("a truncation believes no flipped epoch, and takes the markers of what it cuts", async () => {
  using rig = await logWith([2, 2, 7]);
  flipEpoch(rig, 1, 0);
  await rig.log.truncateTo(2);
  assert.deepEqual(epochsOf(rig.log), [2, 2]);
  rig.append(["a"], { epoch: 2 });
  await rig.durable();
  rig.machine.cutPower();
  await rig.reopen();
  assert.deepEqual(epochsOf(rig.log), [2, 2, 2]);
});

Deno.test("readers see a new epoch before the disk does, and write caching keeps it over kill -9", async () => {
  using rig = await LogRig.open();
  rig.log.configure({ ...rig.log.settings, flushMessages: 1000, flushMs: 1000 });
  rig.append(["a"], { epoch: 3 });
  assert.deepEqual(epochsIn(rig.drive.read(rig.files(".log")[0])), [-1]);
  using slice = (await rig.log.read(0, { endOffset: 1, maxBytes: 1000, atLeastOne: true })).slice;
  const sent = new Uint8Array(slice.length);
  await slice.read(sent.subarray(0, 14), 0);
  await slice.read(sent.subarray(14), 14);
  assert.deepEqual(epochsIn(sent), [3]);
  assert.deepEqual(epochsIn((await rig.log.batches(0, 1).next()).value), [3]);
  rig.process.kill();
  await rig.reopen();
  assert.deepEqual(epochsOf(rig.log), [3]);
});

Deno.test("a log without markers, as format 1 leaves it, opens whole and gains one with its next batch", async () => {
  using rig = await logWith([0, 0, 2]);
  rig.machine.cutPower();
  for (const name of markersOf(rig)) rig.drive.delete(`${rig.log.directory}/${name}`);
  await rig.reopen();
  assert.deepEqual(epochsOf(rig.log), [0, 0, 2]);
  rig.append(["a"], { epoch: 2 });
  await rig.durable();
  rig.machine.cutPower();
  flipEpoch(rig, 3, 0);
  await rig.reopen();
  assert.deepEqual(epochsOf(rig.log), [0, 0, 2, 2]);
});

Deno.test("batches that agree keep their epoch in a copy that lacks its marker", async () => {
  using rig = await logWith([0, 1, 1]);
  rig.process.kill();
  rig.drive.delete(`${rig.log.directory}/${markersOf(rig).at(-1)}`);
  await rig.reopen();
  assert.deepEqual(epochsOf(rig.log), [0, 1, 1]);
});

Deno.test("a first batch that outran its marker is a torn write, also after a gap that compaction has left", async () => {
  for (const offset of [1, 5]) {
    using rig = await logWith([0]);
    await rig.log.updateMarks(() => ({ sparseBelow: 10 }));
    const batch = batchOf(["a"]);
    stampBatch(batch, offset, 1);
    rig.log.append(batch);
    rig.process.kill();
    rig.drive.delete(`${rig.log.directory}/${markersOf(rig).at(-1)}`);
    await rig.reopen();
    assert.deepEqual([rig.log.condition, rig.log.endOffset], ["cut", 1], `At offset ${offset}`);
  }
});

function appendIn(log, epoch, value = "x") {
  const batch = batchOf([value]);
  stampBatch(batch, log.endOffset, epoch);
  log.append(batch);
}

Deno.test("one sync acknowledges the first batches of new epochs in many logs", async () => {
  const names = [..."abcdefgh"];
  using rig = await JournalRig.open({ names });
  await rig.begin();
  const syncs = rig.drive.syncCount;
  for (const name of names) appendIn(rig.log(name), 1);
  await rig.world.until(
    "the round",
    () => names.every((name) => rig.log(name).durableOffset === rig.log(name).endOffset),
  );
  assert.equal(rig.drive.syncCount - syncs, 1);
});

Deno.test("no crash around a change of epoch costs a durable batch, gives a false epoch or looks like damage", async () => {
  for (let seed = 1; seed <= 60; seed++) {
    using rig = await JournalRig.open({ seed, journalBytes: seed % 3 && 65_536, segmentBytes: 50_000 });
    const { random } = rig.world;
    const written = [];
    let epoch = 0;
    for (let life = 0; life < 6; life++) {
      const log = rig.log();
      for (let i = random.integer(1, 20); i > 0; i--) {
        if (random.chance(0.3)) epoch++;
        appendIn(log, epoch, "x".repeat(random.chance(0.15) ? 20_000 : 10));
        written.push(epoch);
        await rig.world.sleep(random.between(0, random.chance(0.1) ? 50 : 2));
      }
      const { durableOffset } = log;
      if (random.chance(0.3)) {
        rig.process.kill();
        rig.reopen();
        await rig.world.sleep(random.between(0, 15));
      }
      rig.machine.cutPower();
      await rig.reopen();
      assert(rig.log().endOffset >= durableOffset, `Seed ${seed}`);
      written.length = rig.log().endOffset;
      assert.deepEqual(epochsOf(rig.log()), written, `Seed ${seed}`);
      assert.notEqual(rig.log().condition, "damaged", `Seed ${seed}`);
      // A follower may go on in an earlier epoch than that of the batches which it has lost.
      epoch = written.at(-1) ?? 0;
    }
  }
});

/** Without a descriptor to spare, no file can be made, and one that has lost its own can be neither written nor cut. */
function withoutDescriptors({ process: { host: { disk } } }, log, task) {
  using stack = new DisposableStack();
  const files = Object.getPrototypeOf(stack.use(disk.open(log.segments[0].path)));
  for (const [owner, name] of [[disk, "create"], [files, "write"], [files, "truncate"]]) {
    stack.adopt(owner[name], (original) => owner[name] = original);
    owner[name] = () => {
      throw errnoError("EMFILE", "Too many open files");
    };
  }
  task();
}

for (const [route, journalBytes] of [["the journal", 1 << 20], ["its segment", 0]]) {
  Deno.test(`a first batch that fails on its way to ${route} leaves nothing to the batch in its place`, async () => {
    for (const epoch of [0, 1, 2]) {
      using rig = await JournalRig.open({ journalBytes });
      await rig.begin();
      const log = rig.log();
      withoutDescriptors(rig, log, () => assert.throws(() => appendIn(log, 1, "x".repeat(200)), /Too many open files/));
      appendIn(log, epoch, "second");
      await log.sync();
      const stored = rig.drive.read(log.segments[0].path);
      assert.deepEqual([epochsIn(stored), stored.length], [[0, epoch], log.size], `Epoch ${epoch}`);
      await rig.cutPowerAndReopen();
      assert.deepEqual(await rig.values(), ["first", "second"], `Epoch ${epoch}`);
      assert.deepEqual([epochsOf(rig.log()), rig.log().condition], [[0, epoch], "whole"], `Epoch ${epoch}`);
    }
  });
}

/** Power has failed after batches of these epochs, and the first one's marker was only in a round that is damaged. */
async function withMarkerLost(epochs) {
  const rig = await JournalRig.open();
  await rig.begin();
  for (const epoch of epochs) {
    appendIn(rig.log(), epoch, "a");
    await rig.world.sleep(200);
  }
  const { directory } = rig.log();
  await rig.log().sync();
  rig.drive.flipBit("/data/journal", rig.rounds[0].position + 100);
  rig.machine.cutPower();
  rig.drive.delete(`${directory}/${rig.drive.list(directory).find((name) => name.includes(".epoch.1."))}`);
  return rig;
}

for (const epochs of [[1], [1, 1], [1, 2]]) {
  Deno.test(`epochs ${epochs} are kept though a damaged journal has taken their first marker`, async () => {
    using rig = await withMarkerLost(epochs);
    await rig.reopen();
    assert.deepEqual(epochsOf(rig.log()), [0, ...epochs]);
    await rig.store.forgetJournalDamage([rig.stored().volume]);
    await rig.cutPowerAndReopen();
    assert.deepEqual(epochsOf(rig.log()), [0, ...epochs]);
  });

  Deno.test(`of epochs ${epochs}, a first batch whose blank epoch that journal held is damage, and no tear`, async () => {
    using rig = await withMarkerLost(epochs);
    const { path } = rig.log().segments[0];
    const bytes = rig.drive.read(path);
    const position = readBatchHeader(bytes).size;
    rig.drive.overwrite(path, bytes.fill(0xff, position + At.leaderEpoch, position + At.magic));
    // The damage is given the epoch of the batch after it, if there is one.
    const expected = [0, epochs[1] ?? 0, ...epochs.slice(1)];
    await rig.reopen();
    assert.deepEqual([rig.log().damagedTail?.offset, epochsOf(rig.log())], [1, expected]);
    await rig.store.forgetJournalDamage([rig.stored().volume]);
    await rig.cutPowerAndReopen();
    assert.deepEqual([rig.log().damagedTail?.offset, epochsOf(rig.log())], [1, expected]);
  });
}
