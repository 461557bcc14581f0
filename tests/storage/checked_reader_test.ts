import assert from "node:assert/strict";
import { ClosedError } from "../../host/mod.ts";
import { CheckedReader } from "../../storage/checked_reader.ts";
import { DamageError } from "../../storage/log_reader.ts";
import { Scratch } from "../../storage/scratch.ts";
import { SegmentDraft } from "../../storage/segment_draft.ts";
import { batchOf, recordsOf } from "../support/records.ts";
import { LogRig } from "./support.ts";

const BATCH_BYTES = batchOf(["a"]).length;
const IN_RECORDS = 65;

/** Reads a checkpointed log of one letter a batch and eight batches a segment, two batches at a time. */
class Consumer {
  /** How often a segment file has been read, other than to send a slice. */
  diskReads = 0;

  static async open() {
    const consumer = new Consumer();
    const rig = consumer.rig = await LogRig.open({ segmentBytes: 8 * BATCH_BYTES });
    const log = consumer.log = rig.log;
    for (const value of "abcdefghijklmnopqrstuvwx") rig.append([value]);
    log.raiseHighWatermark(log.endOffset);
    await log.checkpoint();
    for (const { file } of log.segments) {
      const read = file.read.bind(file);
      file.read = (...args) => (consumer.diskReads++, read(...args));
    }
    consumer.reader = new CheckedReader(log, new Scratch());
    return consumer;
  }

  /** Returns the letters, and whether the read had to check them itself. */
  async read(offset, limits = {}) {
    const before = this.diskReads;
    const usual = { endOffset: this.log.endOffset, maxBytes: 2 * BATCH_BYTES, atLeastOne: true };
    const batches = await this.reader.read(offset, { ...usual, ...limits });
    this.checkNext = batches?.checkNext;
    using slice = batches?.slice;
    const bytes = new Uint8Array(slice?.length ?? 0);
    await slice?.read(bytes, 0);
    return [recordsOf(bytes).map(({ value }) => value).join(""), this.diskReads > before ? "checked now" : "no read"];
  }

  /** Keeps pace up to offset 12, where "mn" is next. */
  async approach() {
    await this.read(8);
    await this.read(10);
  }

  damage(offset) {
    this.rig.drive.flipBit(this.log.segments[offset >> 3].path, offset % 8 * BATCH_BYTES + IN_RECORDS);
  }

  [Symbol.dispose]() {
    this.rig[Symbol.dispose]();
  }
}

async function checkedAhead() {
  const consumer = await Consumer.open();
  await consumer.approach();
  await consumer.checkNext();
  return consumer;
}

Deno.test("a consumer that keeps pace is served without a second read of the disk, across segments", async () => {
  using consumer = await Consumer.open();
  assert.deepEqual(await consumer.read(0), ["ab", "checked now"]);
  assert.deepEqual(await consumer.read(2), ["cd", "checked now"]);
  for (const [i, letters] of "efghijklmnopqrstuvwx".match(/../g).entries()) {
    await consumer.checkNext();
    await consumer.rig.world.sleep(900);
    assert.deepEqual(await consumer.read(4 + 2 * i), [letters, "no read"]);
  }
  assert.equal(consumer.checkNext, undefined);
});

Deno.test("a read joins the early check that is still running", async () => {
  using consumer = await Consumer.open();
  await consumer.approach();
  consumer.diskReads = 0;
  const [, [letters]] = await Promise.all([consumer.checkNext(), consumer.read(12)]);
  assert.deepEqual([letters, consumer.diskReads], ["mn", 1]);
});

Deno.test("a consumer that seeks or is slow causes no early check", async () => {
  using consumer = await Consumer.open();
  for (const offset of [0, 10, 4, 4, 16]) {
    await consumer.read(offset);
    assert.equal(consumer.checkNext, undefined);
  }
  await consumer.rig.world.sleep(1001);
  await consumer.read(18);
  assert.equal(consumer.checkNext, undefined);
});

Deno.test("no early check starts after a slow send, or after the read that it was for", async () => {
  for (const delay of [({ rig }) => rig.world.sleep(1001), (consumer) => consumer.read(12)]) {
    using consumer = await Consumer.open();
    await consumer.approach();
    const { checkNext } = consumer;
    await delay(consumer);
    consumer.diskReads = 0;
    await checkNext();
    assert.equal(consumer.diskReads, 0);
  }
});

Deno.test("damage ahead ends the read before it, and fails the read that starts there", async () => {
  using consumer = await Consumer.open();
  await consumer.approach();
  consumer.damage(13);
  await consumer.checkNext();
  assert.deepEqual(await consumer.read(12), ["m", "no read"]);
  await consumer.checkNext();
  await assert.rejects(consumer.read(13), DamageError);
  assert(consumer.log.segments[1].isSuspect);
});

Deno.test("an early check is void after a second", async () => {
  using consumer = await checkedAhead();
  consumer.damage(12);
  await consumer.rig.world.sleep(1001);
  await assert.rejects(consumer.read(12), DamageError);
});

Deno.test("an early check serves one read only", async () => {
  using consumer = await checkedAhead();
  assert.deepEqual(await consumer.read(12), ["mn", "no read"]);
  assert.deepEqual(await consumer.read(12), ["mn", "checked now"]);
});

Deno.test("an early check is void after a truncation", async () => {
  using consumer = await checkedAhead();
  await consumer.log.truncateTo(12);
  for (const value of ["MM", "N"]) consumer.rig.append([value]);
  await consumer.log.checkpoint();
  assert.deepEqual(await consumer.read(12), ["MM", "checked now"]);
});

Deno.test("an early check is void while a truncation is under way", async () => {
  using consumer = await checkedAhead();
  const { log, rig } = consumer;
  const { file } = log.segments[1];
  const sync = file.sync.bind(file);
  const [cut, resumed] = [Promise.withResolvers(), Promise.withResolvers()];
  file.sync = () => (cut.resolve(), resumed.promise.then(sync));
  // As if a checkpoint lay at the cut. Past the recovery point, no read looks for an early check.
  Object.defineProperty(log, "recoveryPoint", { value: 13 });
  const truncating = log.truncateTo(13);
  await cut.promise;
  assert.deepEqual(await consumer.read(12, { endOffset: 24 }), ["m", "checked now"]);
  resumed.resolve();
  await truncating;
  assert.deepEqual(rig.faults, []);
});

Deno.test("an early check is void once its segment is replaced", async () => {
  using consumer = await checkedAhead();
  const { log } = consumer;
  await using draft = new SegmentDraft(log.storage.host.disk, log.directory, 8);
  const batches = await Array.fromAsync(log.batches(8, 16));
  for (const batch of batches.toSpliced(4, 1)) draft.append(batch, 0);
  await log.updateMarks(() => ({ sparseBelow: 16 }));
  await log.replace([log.segments[1]], draft);
  assert.equal((await consumer.read(12))[0], "no");
});

Deno.test("an early check is void once its segment is removed", async () => {
  using consumer = await checkedAhead();
  await consumer.log.removeBefore(16);
  assert.deepEqual(await consumer.read(12), ["qr", "checked now"]);
});

Deno.test("an early check is void under other limits", async () => {
  const cases = [[{ maxBytes: BATCH_BYTES }, "m"], [{ maxBytes: 3 * BATCH_BYTES }, "mno"], [{ endOffset: 13 }, "m"]];
  for (const [limits, letters] of cases) {
    using consumer = await checkedAhead();
    assert.deepEqual(await consumer.read(12, limits), [letters, "checked now"]);
  }
});

Deno.test("a batch over the byte limit is checked once, and goes only to a read that takes at least one", async () => {
  using consumer = await Consumer.open();
  for (const offset of [0, 1]) await consumer.read(offset, { maxBytes: 1 });
  await consumer.checkNext();
  assert.deepEqual(await consumer.read(2, { maxBytes: 1 }), ["c", "no read"]);
  await consumer.checkNext();
  assert.equal((await consumer.read(3, { maxBytes: 1, atLeastOne: false }))[0], "");
});

Deno.test("only the latest eight positions are remembered", async () => {
  using consumer = await checkedAhead();
  for (const offset of [0, 1, 2, 3, 4, 5, 6, 14].reverse()) await consumer.read(offset, { maxBytes: 1 });
  assert.deepEqual(await consumer.read(12), ["mn", "checked now"]);
});

Deno.test("an early check of a log that has closed reports nothing, and one from before serves nothing", async () => {
  for (const isCheckedFirst of [false, true]) {
    using consumer = await Consumer.open();
    await consumer.approach();
    if (isCheckedFirst) await consumer.checkNext();
    await consumer.log.close();
    await consumer.checkNext();
    await assert.rejects(consumer.read(12), ClosedError);
    assert.deepEqual(consumer.rig.faults, []);
  }
});
