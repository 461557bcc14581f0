import assert from "node:assert/strict";
import * as fc from "fast-check";
import { ErrorCode } from "../../protocol/errors.ts";
import { findByTime, findMaxTimestamp } from "../../storage/log_reader.ts";
import { batchOf } from "../support/records.ts";
import { LogRig } from "./support.ts";

const batchShapes = fc.array(
  fc.array(fc.record({ size: fc.integer({ min: 0, max: 3000 }), timestamp: fc.integer({ min: 0, max: 500 }) }), {
    minLength: 1,
    maxLength: 4,
  }),
  { minLength: 1, maxLength: 60, size: "max" },
);

Deno.test("reads by offset and by time agree with a plain list, with and without the index files", () =>
  fc.assert(
    fc.property(batchShapes, fc.boolean(), async (shapes, losesIndexes) => {
      using rig = await LogRig.open({ segmentBytes: 50_000 });
      const records = [];
      for (const shape of shapes) {
        const batch = shape.map(({ size, timestamp }) => ({ value: "x".repeat(size), timestamp }));
        const batchOffset = rig.log.endOffset;
        records.push(...batch.map((record, i) => ({ ...record, offset: batchOffset + i, batchOffset })));
        rig.append(batch);
      }
      if (losesIndexes) {
        await rig.log.close();
        rig.files(".idx").forEach((path) => rig.drive.delete(path));
        await rig.reopen();
      }
      const { log, log: { endOffset } } = rig;

      for (const { offset, batchOffset } of records) {
        const read = await rig.read(offset, { maxBytes: 9000 });
        assert.deepEqual(read.map((record) => record.offset), read.map((_, i) => batchOffset + i));
        assert(read.at(-1).offset >= offset);
      }
      for (let time = 0; time <= 520; time += 40) {
        const found = await findByTime(log, time, 0, endOffset);
        assert.equal(found?.offset, records.find(({ timestamp }) => timestamp >= time)?.offset);
      }
      const greatest = records.reduce((best, record) => record.timestamp > best.timestamp ? record : best);
      assert.equal((await findMaxTimestamp(log, 0, endOffset)).offset, greatest.offset);
    }),
    { seed: 1, numRuns: 40 },
  ));

Deno.test("a read keeps to its limits, in whole batches", async () => {
  using rig = await LogRig.open();
  for (const value of "abcd") rig.append([value]);
  const size = batchOf(["a"]).length;
  const values = async (limits) => (await rig.read(0, limits)).map(({ value }) => value).join("");
  assert.equal(await values({ maxBytes: 3 * size - 1 }), "ab");
  assert.equal(await values({ maxBytes: 1 }), "a");
  assert.equal(await values({ maxBytes: 1, atLeastOne: false }), "");
  assert.equal(await values({ endOffset: 3 }), "abc");
});

Deno.test("one sync covers a burst of appends, and vouches for none that came after it began", async () => {
  using rig = await LogRig.open();
  rig.append(["the epoch's first, which also needs its marker synced"]);
  await rig.durable();
  rig.drive.syncMs = [5, 5];
  const before = rig.drive.syncCount;
  for (let i = 1; i < 100; i++) rig.append(["early"]);
  await rig.world.sleep(1);
  rig.append(["late"]);
  assert.equal(rig.log.durableOffset, 1);
  await rig.world.sleep(5);
  assert.equal(rig.log.durableOffset, 100);
  await rig.durable();
  assert.equal(rig.drive.syncCount - before, 2);
});

Deno.test("with write caching, records are durable at once until flushMessages of them are unsynced", async () => {
  using rig = await LogRig.open();
  rig.log.configure({ ...rig.log.settings, flushMessages: 3, flushMs: 1000 });
  rig.append(["a", "b"]);
  assert.equal(rig.log.durableOffset, 2);
  rig.append(["c"]);
  assert.equal(rig.log.durableOffset, 2);
  await rig.durable();
  rig.append(["d"]);
  await rig.world.sleep(1100);
  rig.machine.cutPower();
  await rig.reopen();
  assert.deepEqual(await rig.values(), ["a", "b", "c", "d"]);
});

Deno.test("a full disk refuses the batch, leaves none of it, and takes the next once there is room", async () => {
  using rig = await LogRig.open();
  rig.append(["a"]);
  rig.drive.fill(30);
  assert.throws(() => rig.append(["b"]), { code: ErrorCode.KafkaStorageError });
  assert.equal(rig.drive.read(rig.files(".log")[0]).length, rig.log.size);
  rig.drive.free();
  rig.append(["c"]);
  assert.deepEqual(await rig.values(), ["a", "c"]);
});

Deno.test("a failed sync is not retried, and nothing after it counts as durable", async () => {
  using rig = await LogRig.open();
  rig.drive.failNextSync = true;
  rig.append(["a"]);
  await rig.world.sleep(60_000);
  assert.equal(rig.log.durableOffset, 0);
  assert.match(rig.faults[0].message, /EIO/);
  assert.throws(() => rig.append(["b"]), { code: ErrorCode.KafkaStorageError });
});

Deno.test("truncation takes back epochs and producer sequences with the records", async () => {
  using rig = await LogRig.open({ segmentBytes: 200 });
  for (let i = 0; i < 12; i++) {
    rig.append([`${i}`], { epoch: i >> 2, producerId: 7, producerEpoch: 0, baseSequence: i });
    if (i === 1) rig.log.raiseHighWatermark(2);
    if (i % 3 === 1) await rig.log.checkpoint();
  }
  await rig.log.truncateTo(3);
  assert.deepEqual(await rig.values(), ["0", "1", "2"]);
  assert.equal(rig.log.epochs.latest, 0);
  assert.deepEqual(rig.log.producers.snapshot()[0].batches.map((batch) => batch.baseSequence), [0, 1, 2]);
});

Deno.test("a slice stays readable after retention has removed its segment", async () => {
  using rig = await LogRig.open({ segmentBytes: 1 });
  rig.append(["a"]);
  rig.append(["b"]);
  rig.log.raiseHighWatermark(2);
  const { slice } = await rig.log.read(0, { endOffset: 2, maxBytes: 1000, atLeastOne: true });
  await rig.log.removeBefore(1);
  assert.equal(rig.log.startOffset, 1);
  const bytes = new Uint8Array(slice.length);
  await slice.read(bytes, 0);
  assert.equal(bytes.at(-2), "a".charCodeAt(0));
});
