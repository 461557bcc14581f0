/** Checkpoints of logs that have many producers. */
import assert from "node:assert/strict";
import { writeChecked } from "../../storage/checked_file.ts";
import { fileName } from "../../storage/file_names.ts";
import { LogRig } from "./support.ts";

function write(rig, producerId, baseSequence = 0) {
  rig.append(["a"], { producerId, producerEpoch: 0, baseSequence });
}

async function checkpoint({ log }) {
  log.raiseHighWatermark(log.endOffset);
  await log.checkpoint();
}

async function rigWith(producerCount) {
  const rig = await LogRig.open();
  for (let id = 0; id < producerCount; id++) write(rig, id);
  await checkpoint(rig);
  return rig;
}

async function restart(rig) {
  rig.machine.cutPower();
  await rig.reopen();
}

const batchesOf = ({ log }) => new Map(log.producers.snapshot().map(({ id, batches }) => [id, batches]));

Deno.test("a checkpoint costs what has changed, however many producers there are", async () => {
  using rig = await rigWith(5000);
  const before = rig.drive.writtenBytes;
  write(rig, 7, 1);
  await checkpoint(rig);
  assert(rig.drive.writtenBytes - before < 1000, `${rig.drive.writtenBytes - before} bytes`);
  const expected = rig.log.producers.snapshot();
  await restart(rig);
  assert.deepEqual(rig.log.producers.snapshot(), expected);
});

Deno.test("many changes get a snapshot of their own, until a full one replaces them all", async () => {
  using rig = await rigWith(2000);
  const fileCounts = [];
  for (let round = 0; round < 17; round++) {
    for (let id = 100 * round; id < 100 * (round + 1); id++) write(rig, id, 1);
    await checkpoint(rig);
    fileCounts.push(rig.files(".producers").length);
    if (round % 8 > 0) continue;
    assert(rig.drive.read(rig.files(".producers").at(-1)).length < 10_000);
    const expected = rig.log.producers.snapshot();
    await restart(rig);
    assert.deepEqual(rig.log.producers.snapshot(), expected);
  }
  assert.deepEqual(fileCounts.slice(-3), [16, 1, 2]);
});

for (const [what, harm] of [["damaged", "flipBit"], ["missing", "delete"]]) {
  Deno.test(`producers are rebuilt from the log when their snapshot is ${what}`, async () => {
    using rig = await rigWith(200);
    const expected = batchesOf(rig);
    rig.drive[harm](rig.files(".producers")[0], 9000);
    await restart(rig);
    assert.deepEqual(batchesOf(rig), expected);
  });
}

Deno.test("a producer that wrote after the snapshot and then expired does not come back as it was", async () => {
  using rig = await rigWith(200);
  write(rig, 0, 1);
  await rig.world.sleep(1000);
  for (let id = 1; id < 200; id++) write(rig, id, 1);
  rig.log.history.forgetProducersIdleSince(rig.world.nowMs);
  await checkpoint(rig);
  await restart(rig);
  assert.equal(rig.log.producers.get(0), undefined);
  assert.equal(rig.log.producers.size, 199);
});

Deno.test("a checkpoint of format 1 loads, and the next one moves its producers to a snapshot", async () => {
  using rig = await rigWith(300);
  const producers = rig.log.producers.snapshot();
  const old = { offset: 300, highWatermark: 300, epochs: rig.log.epochs.snapshot(), producers };
  await writeChecked(rig.process.host.disk, rig.log.directory, fileName(300, "checkpoint"), old);
  rig.drive.delete(rig.files(".producers")[0]);
  await rig.world.sleep(1000); // A replay would see them later.
  await restart(rig);
  assert.deepEqual(rig.log.producers.snapshot(), producers);
  write(rig, 0, 1);
  await checkpoint(rig);
  assert.equal(rig.files(".producers").length, 1);
});

Deno.test("producers outlast their records, through truncations and power cuts at any moment", async () => {
  for (let seed = 1; seed <= 25; seed++) {
    using rig = await LogRig.open({ seed, segmentBytes: 5000 });
    const { random } = rig.world;
    /** The producer of the batch at each offset. */
    let writers = [];
    const offsetsOf = (id) => writers.flatMap((writer, offset) => writer === id ? [offset] : []);
    const work = async ({ log, process }) => {
      while (true) {
        await process.sleep(random.between(0, 10));
        for (let count = random.integer(1, 60); count > 0; count--) {
          const id = random.integer(0, 400);
          write(rig, id, offsetsOf(id).length);
          writers.push(id);
        }
        if (random.chance(0.3)) log.raiseHighWatermark(Math.min(log.durableOffset, log.endOffset - 50));
        if (random.chance(0.5)) log.checkpoint().catch(() => {});
        if (random.chance(0.3)) log.removeBefore(log.highWatermark).catch(() => {});
        if (random.chance(0.1)) {
          await log.truncateTo(random.integer(log.highWatermark, log.endOffset - 1));
          writers = writers.slice(0, log.endOffset);
        }
      }
    };
    for (let round = 0; round < 6; round++) {
      rig.log.configure({ ...rig.log.settings, maxTransactionMs: 0 });
      work(rig);
      await rig.world.sleep(random.between(0, 120));
      const { highWatermark } = rig.log;
      await restart(rig);
      rig.log.raiseHighWatermark(highWatermark); // As a leader would, which cuts nothing that is committed.
      writers = writers.slice(0, rig.log.endOffset);
      const known = [...batchesOf(rig)].map(([id, batches]) => [id, batches.map(({ baseOffset }) => baseOffset)]);
      const expected = [...new Set(writers)].map((id) => [id, offsetsOf(id).slice(-5)]);
      assert.deepEqual(new Map(known), new Map(expected), `seed ${seed}`);
    }
  }
});
