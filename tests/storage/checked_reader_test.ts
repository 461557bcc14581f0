import assert from "node:assert/strict";
import { ClosedError } from "../../host/mod.ts";
import { filterBatch } from "../../protocol/filter_batch.ts";
import { CheckedReader } from "../../storage/checked_reader.ts";
import { DamageError } from "../../storage/log_reader.ts";
import { RangeMemory } from "../../storage/range_memory.ts";
import { Scratch } from "../../storage/scratch.ts";
import { SegmentDraft } from "../../storage/segment_draft.ts";
import { batchOf, recordsOf } from "../support/records.ts";
import { LogRig } from "./support.ts";

const BATCH_BYTES = batchOf(["a"]).length;
const IN_RECORDS = 65;
const MINUTE_MS = 60_000;

/** Reads a checkpointed log of one letter a batch and eight batches a segment, two batches at a time. */
class Consumer {
  /** How often a read had to check batches. */
  checks = 0;

  static async open({ restart = false, segmentBytes = 8 * BATCH_BYTES } = {}) {
    const consumer = new Consumer();
    const rig = consumer.rig = await LogRig.open({ segmentBytes });
    rig.drive.cacheMissChance = 0;
    for (const value of "abcdefghijklmnopqrstuvwx") rig.append([value]);
    rig.log.raiseHighWatermark(rig.log.endOffset);
    await rig.log.checkpoint();
    if (restart) await rig.log.close().then(() => rig.reopen());
    const scratch = new Scratch(rig.log.storage.memory.background);
    consumer.log = rig.log;
    consumer.reader = new CheckedReader(rig.log, { lend: (use) => (consumer.checks++, scratch.lend(use)) });
    return consumer;
  }

  /** Returns the letters, and whether the read had to check them. */
  async read(offset, limits = {}) {
    const before = this.checks;
    const usual = { endOffset: this.log.endOffset, maxBytes: 2 * BATCH_BYTES, atLeastOne: true };
    const batches = await this.reader.read(offset, { ...usual, ...limits });
    using slice = batches?.slice;
    const bytes = new Uint8Array(slice?.length ?? 0);
    await slice?.read(bytes, 0);
    const records = recordsOf(bytes);
    assert.equal(batches?.recordCount ?? 0, records.length);
    if (batches) assert.equal(batches.nextOffset, records.at(-1).offset + 1);
    return [records.map(({ value }) => value).join(""), this.checks > before ? "checked" : "remembered"];
  }

  damage(offset) {
    this.rig.drive.flipBit(this.log.segments[offset >> 3].path, offset % 8 * BATCH_BYTES + IN_RECORDS);
  }

  [Symbol.dispose]() {
    this.rig[Symbol.dispose]();
  }
}

Deno.test("what this process wrote is served without a check, within every limit", async () => {
  using consumer = await Consumer.open();
  consumer.rig.append(["y", "z"]);
  const cases = [
    [0, {}, "ab"],
    [7, {}, "h"],
    [8, { maxBytes: 1 << 20 }, "ijklmnop"],
    [9, { maxBytes: 3 * BATCH_BYTES - 1 }, "jk"],
    [9, { endOffset: 10 }, "j"],
    [9, { maxBytes: 1 }, "j"],
    [9, { maxBytes: 1, atLeastOne: false }, ""],
    [25, {}, "yz"],
  ];
  for (const [offset, limits, letters] of cases) {
    assert.deepEqual(await consumer.read(offset, limits), [letters, "remembered"]);
  }
});

Deno.test("what an earlier process wrote is checked once, and no read is cut short for being remembered", async () => {
  using consumer = await Consumer.open({ restart: true });
  assert.deepEqual([await consumer.read(0), await consumer.read(0)], [["ab", "checked"], ["ab", "remembered"]]);
  assert.deepEqual(await consumer.read(1, { maxBytes: 1 << 20 }), ["bcdefgh", "checked"]);
  assert.deepEqual(await consumer.read(0, { maxBytes: 1 << 20 }), ["abcdefgh", "remembered"]);
});

Deno.test("a read of many small batches goes on from one remembered range into the next", async () => {
  using consumer = await Consumer.open({ segmentBytes: 1 << 30 });
  while (consumer.log.endOffset < 8190) consumer.rig.append(["-"]);
  for (const value of "ABCDEFGH") consumer.rig.append([value]);
  const cases = [
    [{ maxBytes: 6 * BATCH_BYTES + 1 }, "ABCDEF"],
    [{ maxBytes: 3 * BATCH_BYTES - 1 }, "AB"],
    [{ maxBytes: 1 << 20 }, "ABCDEFGH"],
    [{ maxBytes: 1 << 20, endOffset: 8192 }, "AB"],
    [{ maxBytes: 1 << 20, endOffset: 8193 }, "ABC"],
  ];
  for (const [limits, letters] of cases) assert.deepEqual(await consumer.read(8190, limits), [letters, "remembered"]);
});

Deno.test("batches are remembered for five minutes, however often they are read", async () => {
  using consumer = await Consumer.open();
  await consumer.rig.world.sleep(4 * MINUTE_MS);
  assert.deepEqual(await consumer.read(0), ["ab", "remembered"]);
  await consumer.rig.world.sleep(1.1 * MINUTE_MS);
  assert.deepEqual([await consumer.read(0), await consumer.read(0)], [["ab", "checked"], ["ab", "remembered"]]);
});

Deno.test("damage that comes from the disk ends the read before it, and fails the read that starts there", async () => {
  using consumer = await Consumer.open();
  consumer.damage(13);
  assert.deepEqual(await consumer.read(12), ["m", "checked"]);
  await assert.rejects(consumer.read(13), DamageError);
  assert(consumer.log.segments[1].isSuspect);
  assert.deepEqual(await consumer.read(0), ["ab", "remembered"]);
});

Deno.test("damage is found though another reader has brought it into the page cache", async () => {
  using consumer = await Consumer.open();
  consumer.damage(12);
  await consumer.log.segments[1].file.read(new Uint8Array(8 * BATCH_BYTES), 0);
  await assert.rejects(consumer.read(12), DamageError);
});

Deno.test("a truncation forgets what was remembered", async () => {
  using consumer = await Consumer.open();
  await consumer.log.truncateTo(12);
  for (const value of ["MM", "N"]) consumer.rig.append([value]);
  assert.deepEqual(await consumer.read(12), ["MM", "remembered"]);
  assert.deepEqual(await consumer.read(11, { maxBytes: 1 << 20 }), ["lMMN", "checked"]);
});

Deno.test("a compacted segment is checked anew, and no read starts with its emptied batches", async () => {
  using consumer = await Consumer.open();
  const { log } = consumer;
  await using draft = new SegmentDraft(log.storage.host.disk, log.directory, 8);
  const [i, j, , l, m, ...rest] = await Array.fromAsync(log.batches(8, 16));
  for (const batch of [i, j, l, filterBatch(m, () => false), ...rest]) draft.append(batch, 0);
  await log.updateMarks(() => ({ sparseBelow: 16 }));
  await log.replace([log.segments[1]], draft);
  assert.deepEqual(await consumer.read(8, { maxBytes: 1 << 20 }), ["ijlnop", "checked"]);
  assert.deepEqual(await consumer.read(9), ["jl", "remembered"]);
  assert.deepEqual(await consumer.read(10, { maxBytes: 1 }), ["l", "remembered"]);
  assert.deepEqual(await consumer.read(12), ["no", "checked"]);
});

Deno.test("nothing is served from a segment that has been removed, or a log that has closed", async () => {
  using consumer = await Consumer.open();
  await consumer.log.removeBefore(16);
  assert.equal((await consumer.read(12))[0], "qr");
  await consumer.log.close();
  await assert.rejects(consumer.read(16), ClosedError);
  assert.deepEqual(consumer.rig.faults, []);
});

Deno.test("the oldest ranges are evicted once all take more than an eighth of their share", async () => {
  using rig = await LogRig.open();
  const memory = new RangeMemory(rig.process.host.clock, rig.log.storage.memory.background);
  const evicted = [];
  for (const name of "abcdef") {
    const range = { bytes: 1 << 19 };
    memory.add(range, () => (evicted.push(name), memory.remove(range)));
  }
  assert.deepEqual(evicted, ["a", "b"]);
});
