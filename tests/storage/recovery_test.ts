import assert from "node:assert/strict";
import { batchOf } from "../support/records.ts";
import { LogRig } from "./support.ts";

Deno.test("whatever stops the process, and whenever, all that was durable comes back and nothing else appears", async () => {
  const conditions = new Set();
  for (let seed = 1; seed <= 150; seed++) {
    using rig = await LogRig.open({ seed, segmentBytes: 3000 });
    const { random } = rig.world;
    let written = [];
    let promised = 0;
    let epoch = 0;

    const work = async ({ log }) => {
      log.onDurable(() => promised = log.durableOffset);
      while (true) {
        await rig.process.sleep(random.between(0, 2));
        if (random.chance(0.1)) log.checkpoint().catch(() => {});
        if (random.chance(0.03) && written.length > 0) {
          const offset = written[random.integer(0, written.length - 1)].batchOffset;
          promised = Math.min(promised, offset);
          log.onDurable(() => {});
          await log.truncateTo(offset);
          log.onDurable(() => promised = log.durableOffset);
          written = written.slice(0, offset);
          epoch++;
        }
        const batchOffset = log.endOffset;
        const values = Array.from(
          { length: random.integer(1, 3) },
          () => `${random.fraction()}`.repeat(random.integer(1, 30)),
        );
        rig.append(values, { epoch });
        written.push(...values.map((value) => ({ value, batchOffset })));
      }
    };

    for (let round = 0; round < 8; round++) {
      work(rig).catch((error) => assert.match(error.message, /offline|EIO/));
      await rig.world.sleep(random.between(0, 40));
      if (random.chance(0.2)) {
        rig.drive.failNextSync = true;
        await rig.world.sleep(10);
        rig.drive.failNextSync = false;
      }
      // Some restarts are themselves cut short.
      for (let isInterrupted = true; isInterrupted;) {
        if (random.chance(0.6)) rig.machine.cutPower();
        else rig.process.kill();
        const opening = rig.reopen();
        isInterrupted = random.chance(0.3);
        await (isInterrupted ? rig.world.sleep(random.between(0, 6)) : opening);
      }

      const values = await rig.values();
      assert(values.length >= promised, `Seed ${seed}: ${promised} records were durable, ${values.length} came back`);
      assert.deepEqual(values, written.slice(0, values.length).map(({ value }) => value), `Seed ${seed}`);
      assert.notEqual(rig.log.condition, "damaged", `Seed ${seed}`);
      conditions.add(rig.log.condition);
      written = written.slice(0, values.length);
      promised = values.length;
    }
  }
  assert.deepEqual(conditions, new Set(["whole", "cut"]));
});

Deno.test("what a failed sync left only in the page cache is on the drive once recovery shows it", async () => {
  using rig = await LogRig.open();
  rig.drive.failNextSync = true;
  rig.append(["a"]);
  await rig.world.sleep(100);
  rig.process.kill();
  await rig.reopen();
  assert.deepEqual(await rig.values(), ["a"]);
  rig.machine.cutPower();
  await rig.reopen();
  assert.deepEqual(await rig.values(), ["a"]);
});

Deno.test("offsets below the recovery point are not reused when their records are gone", async () => {
  using rig = await LogRig.open();
  for (const value of "abc") rig.append([value]);
  await rig.log.close();
  const [path] = rig.files(".log");
  rig.drive.overwrite(path, rig.drive.read(path).subarray(0, 100));
  await rig.reopen();
  assert.equal(rig.log.condition, "damaged");
  assert.match(rig.world.lines.join("\n"), /Offsets 1 to 2 of \/orders-0 .* damaged or missing/);
  rig.append(["d"]);
  assert.deepEqual((await rig.read(1)).map(({ offset, value }) => [offset, value]), [[3, "d"]]);
});

Deno.test("a missing segment is reported, and the segments after it are served", async () => {
  using rig = await LogRig.open({ segmentBytes: 1 });
  for (const value of "abc") rig.append([value]);
  await rig.log.close();
  rig.drive.delete(rig.files(".log")[1]);
  await rig.reopen();
  assert.equal(rig.log.condition, "damaged");
  assert.deepEqual((await rig.read(0)).map(({ value }) => value), ["a"]);
  assert.deepEqual((await rig.read(1)).map(({ offset, value }) => [offset, value]), [[2, "c"]]);
  await assert.rejects(rig.values(), /is damaged/, "a walk must not pass the gap in silence");
});

Deno.test("a log is whole again once its damaged segment has been removed", async () => {
  using rig = await LogRig.open({ segmentBytes: 1 });
  for (const value of "abc") rig.append([value]);
  await rig.log.close();
  rig.drive.delete(rig.files(".log")[1]);
  await rig.reopen();
  rig.log.raiseHighWatermark(3);
  await rig.log.removeBefore(2);
  assert.deepEqual([rig.log.startOffset, rig.log.condition], [2, "whole"]);
});

for (const extension of [".checkpoint", ".idx"]) {
  Deno.test(`a damaged ${extension} file costs no record, epoch or producer`, async () => {
    using rig = await LogRig.open();
    for (let i = 0; i < 20; i++) {
      rig.append(["x".repeat(5000)], { epoch: i, producerId: 1, producerEpoch: 0, baseSequence: i });
    }
    await rig.log.close();
    const [path] = rig.files(extension);
    for (const position of [20, 170, -3]) rig.drive.flipBit(path, position);
    await rig.reopen();
    assert.equal(rig.log.condition, "whole");
    for (let i = 0; i < 20; i++) assert.equal((await rig.read(i))[0].offset, i);
    assert.equal(rig.log.epochs.at(13), 13);
    assert.equal(rig.log.producers.snapshot()[0].batches.at(-1).baseSequence, 19);
  });
}

Deno.test("a restart rewrites only what lies past the recovery point, which follows a write within seconds", async () => {
  using rig = await LogRig.open();
  rig.append(["x".repeat(100_000)]);
  await rig.world.sleep(6000);
  rig.append(["y"]);
  await rig.durable();
  rig.process.kill();
  const before = rig.drive.writtenBytes;
  await rig.reopen();
  assert.equal(rig.drive.writtenBytes - before, batchOf(["y"]).length);
});

Deno.test("a large tail is not left for the next crash to recover again", async () => {
  using rig = await LogRig.open();
  for (let i = 0; i < 3; i++) rig.append(["x".repeat(500_000)]);
  await rig.durable();
  rig.process.kill();
  await rig.reopen();
  await rig.world.until("the checkpoint", () => rig.log.recoveryPoint === 3, 1000);
});

Deno.test("the remains of a write that found the disk full cannot cost the next segment", async () => {
  for (let seed = 1; seed <= 60; seed++) {
    using rig = await LogRig.open({ seed, segmentBytes: 1000 });
    rig.append(["a"]);
    await rig.durable();
    rig.drive.fill(30);
    assert.throws(() => rig.append(["refused"]));
    rig.drive.free();
    rig.append(["b".repeat(1000)]);
    await rig.durable();
    rig.machine.cutPower();
    await rig.reopen();
    assert.equal((await rig.values()).length, 2, `Seed ${seed}`);
  }
});

Deno.test("a log that loses power while it starts over further on never ends earlier than it did", async () => {
  for (let seed = 1; seed <= 60; seed++) {
    using rig = await LogRig.open({ seed, segmentBytes: 100 });
    for (const value of "abcde") rig.append([value]);
    await rig.durable();
    rig.log.restartAt(5);
    await rig.world.sleep(seed / 2);
    assert.equal(rig.log.endOffset, 5);
    rig.machine.cutPower();
    await rig.reopen();
    assert.equal(rig.log.endOffset, 5, `seed ${seed}`);
  }
});
