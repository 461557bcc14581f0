import assert from "node:assert/strict";
import { JournalRig } from "./support.ts";

const SEEDS = Array.from({ length: 12 }, (_, i) => i + 1);

/** Returns a function that gives all that has been logged since. */
function captureLog({ world }) {
  const lines = [];
  world.note = (line) => lines.push(line);
  return () => lines.join("\n");
}

Deno.test("one sync acknowledges many logs, and then an idle directory writes nothing", async () => {
  const names = [..."abcdefgh"];
  using rig = await JournalRig.open({ names });
  await rig.begin();
  const syncs = rig.drive.syncCount;
  await Promise.all(names.map((name) => rig.write("x", name)));
  assert.equal(rig.drive.syncCount - syncs, 1);
  await rig.world.sleep(20_000);
  const written = rig.drive.writtenBytes;
  await rig.world.sleep(60_000);
  assert.deepEqual([rig.drive.writtenBytes, rig.rounds], [written, []]);
});

Deno.test("an orderly stop leaves all in the segments, and no ring", async () => {
  using rig = await JournalRig.open();
  await rig.begin();
  await rig.write("last");
  await rig.store.close({ checkpoint: true });
  assert.equal(rig.drive.find("/data/journal"), undefined);
  await rig.cutPowerAndReopen();
  assert.deepEqual(await rig.values(), ["first", "last"]);
  assert(!rig.store.mayLackEnd(rig.stored()));
});

Deno.test("whatever is done to the logs, and whenever the process stops, exactly what was durable is promised", async () => {
  for (let seed = 1; seed <= Number(Deno.env.get("JOURNAL_SEEDS") ?? 40); seed++) {
    const names = [..."abc"];
    using rig = await JournalRig.open({ seed, names, journalBytes: 32_768 << seed % 5, segmentBytes: 20_000 });
    const { random } = rig.world;
    const models = names.map((name) => ({ name, written: [], promised: 0 }));

    const work = async (model, process) => {
      const log = rig.log(model.name);
      let isPromising = true;
      const note = () => model.promised = isPromising ? log.durableOffset : model.promised;
      log.onDurable(note);
      while (true) {
        await process.sleep(random.between(0, 4));
        if (random.chance(0.02)) log.checkpoint().catch(() => {});
        if (random.chance(0.02)) log.roll();
        if (random.chance(0.02)) {
          // What is acknowledged from the page cache is promised only by a later sync.
          log.configure({ ...log.settings, flushMessages: isPromising ? 1000 : 1, flushMs: 50 });
          if (!isPromising) await log.sync();
          isPromising = !isPromising;
        }
        if (random.chance(0.02)) {
          const offset = random.integer(0, log.endOffset);
          model.promised = Math.min(model.promised, offset);
          log.onDurable(() => {});
          await log.truncateTo(offset);
          log.onDurable(note);
          model.written.length = offset;
        }
        const value = `${random.fraction()}`.repeat(random.chance(0.03) ? 600 : random.integer(1, 30));
        rig.append(value, model.name);
        model.written.push(value);
      }
    };

    for (let life = 0; life < 5; life++) {
      for (const model of models) {
        work(model, rig.process).catch((error) => assert.match(error.message, /offline|closed|EIO/));
      }
      await rig.world.sleep(random.between(0, 300));
      if (random.chance(0.3)) {
        if (random.chance(0.5)) rig.drive.failNextSync = true;
        else rig.store.close({ checkpoint: true });
        await rig.world.sleep(random.between(0, 40));
        rig.drive.failNextSync = false;
      }
      for (let isInterrupted = true; isInterrupted;) {
        if (random.chance(0.6)) rig.machine.cutPower();
        else rig.process.kill();
        const opening = rig.reopen();
        isInterrupted = random.chance(0.4);
        await (isInterrupted ? rig.world.sleep(random.between(0, 25)) : opening);
      }

      for (const model of models) {
        const values = await rig.values(model.name);
        assert(
          values.length >= model.promised,
          `Seed ${seed}: ${model.promised} were durable, ${values.length} are back`,
        );
        assert.deepEqual(values, model.written.slice(0, values.length), `Seed ${seed}`);
        assert(rig.log(model.name).condition !== "damaged" && !rig.store.mayLackEnd(rig.stored()), `Seed ${seed}`);
        Object.assign(model, { written: values, promised: values.length });
      }
    }
  }
});

Deno.test("a replay brings back nothing that a restart of the log or a deletion removed", async () => {
  using rig = await JournalRig.open({ names: ["a", "b"] });
  await rig.begin();
  await rig.write("removed");
  await rig.log().restartAt(0);
  await rig.write("deleted", "b");
  await rig.store.delete(rig.stored("b"));
  await rig.create("b");
  await rig.cutPowerAndReopen();
  assert.deepEqual([await rig.values("a"), await rig.values("b")], [[], []]);
});

Deno.test("a batch in a new segment is not acknowledged before the segment's name is on disk", async () => {
  for (const seed of SEEDS) {
    using rig = await JournalRig.open({ seed });
    await rig.begin();
    await rig.write("old");
    rig.log().roll();
    rig.drive.syncMs = [50, 50];
    rig.log().sync();
    await rig.world.sleep(1);
    rig.drive.syncMs = [1, 1];
    await rig.write("new");
    await rig.cutPowerAndReopen();
    assert.deepEqual(await rig.values(), ["first", "old", "new"]);
  }
});

Deno.test("the remains of a write that found the disk full are not taken for damage", async () => {
  for (let seed = 1; seed <= 40; seed++) {
    using rig = await JournalRig.open({ seed });
    await rig.begin();
    rig.drive.fill(3000);
    assert.throws(() => rig.append("too long to be gathered".repeat(1500)));
    rig.drive.free();
    await rig.write("small");
    await rig.cutPowerAndReopen();
    assert.deepEqual([rig.log().condition, await rig.values()], ["whole", ["first", "small"]]);
  }
});

Deno.test("a start that was killed before it had durably emptied the journal cannot have a truncation undone", async () => {
  for (const seed of SEEDS) {
    using rig = await JournalRig.open({ seed });
    await rig.begin();
    await rig.write("truncated");
    await rig.world.sleep(0);
    rig.process.kill();
    rig.reopen();
    while (rig.rounds.length > 0) await rig.world.sleep(0.05);
    rig.process.kill();
    await rig.reopen();
    await rig.log().truncateTo(1);
    await rig.cutPowerAndReopen();
    assert.deepEqual(await rig.values(), ["first"]);
  }
});

Deno.test("with no room for a ring, logs sync for themselves", async () => {
  using rig = await JournalRig.open();
  rig.directory.releaseReserve();
  await Promise.all([rig.write("a"), Promise.try(() => rig.append("b"))]);
  await rig.world.sleep(10_000);
  assert.deepEqual([rig.drive.find("/data/journal"), rig.log().durableOffset], [undefined, 2]);
});

Deno.test("a ring that finds no room on a disk that copies on write is left, and later made anew", async () => {
  using rig = await JournalRig.open();
  await rig.begin();
  rig.drive.copiesOnWrite = true;
  rig.drive.fill(1000);
  await rig.write("synced");
  rig.drive.free();
  await rig.world.sleep(10_000);
  await rig.begin();
  await rig.write("journaled");
  assert.equal(rig.rounds.length, 1);
  await rig.cutPowerAndReopen();
  assert.deepEqual(await rig.values(), ["first", "synced", "first", "journaled"]);
  assert(!rig.store.mayLackEnd(rig.stored()));
});

Deno.test("a failed write of the journal acknowledges nothing, and takes the directory offline", async () => {
  using rig = await JournalRig.open();
  await rig.begin();
  rig.drive.failNextSync = true;
  rig.append("a");
  assert.match((await rig.directory.failure).message, /journal failed: EIO/);
  await rig.world.sleep(10_000);
  assert.equal(rig.log().durableOffset, 1);
});

for (const [place, skip] of [["header", 10], ["body", 100]]) {
  Deno.test(`damage to a round's ${place} is remembered until it has been reported, and spares later rounds`, async () => {
    using rig = await JournalRig.open({ names: ["a", "b"] });
    await rig.begin();
    await rig.write("lost");
    await rig.write("kept", "b");
    await rig.world.sleep(0);
    rig.machine.cutPower();
    rig.drive.flipBit("/data/journal", rig.rounds[0].position + skip);
    await rig.reopen();
    await rig.cutPowerAndReopen();
    assert(rig.store.mayLackEnd(rig.stored()));
    assert.deepEqual(await rig.values("b"), ["kept"]);
    await rig.store.forgetJournalDamage([rig.directory]);
    await rig.cutPowerAndReopen();
    assert(!rig.store.mayLackEnd(rig.stored()));
  });
}

Deno.test("damage to the last records is no torn write, once a moment has passed", async () => {
  using rig = await JournalRig.open();
  await rig.begin();
  await rig.write("last");
  await rig.world.sleep(200);
  rig.drive.flipBit("/data/journal", rig.rounds[0].position + 100);
  await rig.cutPowerAndReopen();
  assert(rig.store.mayLackEnd(rig.stored()));
});

for (const names of [["journal"], ["journal-head"], ["journal", "journal-head"]]) {
  Deno.test(`a missing ${names.join(" and ")} counts as damage`, async () => {
    using rig = await JournalRig.open();
    await rig.begin();
    await rig.write("last");
    for (const name of names) rig.drive.delete(`/data/${name}`);
    const logged = captureLog(rig);
    await rig.cutPowerAndReopen();
    assert(rig.store.mayLackEnd(rig.stored()));
    assert.match(logged(), new RegExp(`error /data/${names[0]} is missing`));
    await rig.cutPowerAndReopen();
    assert(rig.store.mayLackEnd(rig.stored()));
  });
}

Deno.test("a ring without its head is set aside", async () => {
  using rig = await JournalRig.open();
  await rig.begin();
  await rig.write("last");
  const ring = rig.drive.read("/data/journal");
  rig.drive.delete("/data/journal-head");
  await rig.cutPowerAndReopen();
  assert.deepEqual(rig.drive.read(`/data/set-aside/${rig.drive.list("/data/set-aside")[0]}`), ring);
});

Deno.test("a copy of a directory that was stopped in order needs neither of the journal's files", async () => {
  using rig = await JournalRig.open();
  await rig.begin();
  await rig.write("last");
  await rig.store.close({ checkpoint: true });
  rig.drive.delete("/data/journal-head");
  await rig.cutPowerAndReopen();
  assert(!rig.store.mayLackEnd(rig.stored()));
});

Deno.test("no crash while a ring is made or removed looks like a missing journal", async () => {
  for (const isKilled of [false, true]) {
    for (let syncs = 1, isOver = false; !isOver; syncs++) {
      using rig = await JournalRig.open({ seed: syncs });
      const limit = rig.drive.syncCount + syncs;
      rig.begin().then(() => rig.write("last")).then(() => rig.store.close({ checkpoint: true })).then(() =>
        isOver = true
      );
      while (!isOver && rig.drive.syncCount < limit) await rig.world.sleep(0.2);
      if (isKilled) {
        rig.process.kill();
        await rig.reopen();
      }
      rig.journalBytes = 0;
      await rig.cutPowerAndReopen();
      assert(!rig.store.mayLackEnd(rig.stored()), `Sync ${syncs}`);
    }
  }
});

Deno.test("a replay is logged, and does not miss a partition that was deleted", async () => {
  using rig = await JournalRig.open({ names: ["a", "b"] });
  await rig.begin();
  for (const value of ["first", "last"]) await rig.write(value, "b");
  await rig.store.delete(rig.stored("b"));
  await rig.write("last");
  const logged = captureLog(rig);
  await rig.cutPowerAndReopen();
  assert.match(logged(), /info Replayed \/data\/journal/);
  assert.doesNotMatch(logged(), /warn/);
});

Deno.test("a partition that a replay missed may lack its end whenever it turns up, but its successor does not", async () => {
  using rig = await JournalRig.open();
  await rig.begin();
  await rig.write("last");
  const backup = rig.drive.clone();
  rig.drive.delete("/data/a-0");
  const logged = captureLog(rig);
  await rig.cutPowerAndReopen();
  assert.match(logged(), /warn .* none of log.dirs, or in several: a-0;/);
  await rig.cutPowerAndReopen();
  assert(!rig.store.mayLackEnd(rig.stored()));
  await rig.store.forgetJournalDamage([rig.directory]);
  rig.drive.restore("/data/a-0", backup);
  await rig.cutPowerAndReopen();
  assert(rig.store.mayLackEnd(rig.stored()));
  await rig.store.forgetJournalDamage([rig.directory]);
  await rig.cutPowerAndReopen();
  assert(!rig.store.mayLackEnd(rig.stored()));
});

Deno.test("batches behind a damaged round are kept as a damaged tail, which a follower copies again", async () => {
  let damagedCount = 0;
  for (const seed of SEEDS) {
    using rig = await JournalRig.open({ seed });
    await rig.begin();
    await rig.write("lost");
    await rig.write("later");
    await rig.world.sleep(0);
    rig.machine.cutPower();
    rig.drive.flipBit("/data/journal", rig.rounds[0].position + 40);
    await rig.reopen();
    const { recoveryPoint, damagedTail, endOffset } = rig.log();
    assert.deepEqual([recoveryPoint, endOffset], [0, 3]);
    if (damagedTail?.offset === 1) damagedCount++;
  }
  assert(damagedCount > 0);
});

Deno.test("a ring that drains a few logs in time stops growing, since every start writes it anew", async () => {
  using rig = await JournalRig.open({ journalBytes: 32 << 20, segmentBytes: 64 << 20 });
  await rig.begin();
  const value = "x".repeat(60_000);
  // That is 6 MB a second at most, and enough to fill half of a ring of 16 MiB.
  for (let i = 0; i < 300; i++) await Promise.all([rig.write(value), rig.world.sleep(10)]);
  assert.equal(rig.drive.read("/data/journal").length, 16 << 20);
});

Deno.test("a batch over 128 KiB goes round the journal, and a flood keeps the ring to its limit", async () => {
  using rig = await JournalRig.open({ journalBytes: 1 << 20, segmentBytes: 64 << 20 });
  await rig.begin();
  const isJournalled = async (letter, bytes) => {
    await rig.write(letter.repeat(bytes));
    return new TextDecoder().decode(rig.drive.read("/data/journal")).includes(letter.repeat(100));
  };
  for (let count = 0; count < 100; count++) await rig.write("x".repeat(60_000));
  await rig.world.sleep(1000);
  assert.equal(rig.drive.read("/data/journal").length, 1 << 20);
  assert.deepEqual([await isJournalled("y", (128 << 10) - 100), await isJournalled("z", 128 << 10)], [true, false]);
  const { endOffset } = rig.log();
  await rig.cutPowerAndReopen();
  assert.equal(rig.log().endOffset, endOffset);
});

Deno.test("records of very many logs can be read while they wait, and reach their segments within a second", async () => {
  const names = ["a", ...Array.from({ length: 140 }, (_, i) => `log${i}`)];
  using rig = await JournalRig.open({ names });
  await rig.begin();
  // The reserve bounds what may wait in memory.
  rig.directory.holdReserve(4 << 20);
  const storedBytes = () => rig.drive.read(rig.log("log139").segments[0].path).length;
  for (const value of ["x", "y", "z"]) {
    await Promise.all(names.map((name) => rig.write(value, name)));
    await rig.world.sleep(50);
  }
  assert(storedBytes() < rig.log("log139").size);
  assert.deepEqual(await rig.values("log139"), ["x", "y", "z"]);
  await rig.world.sleep(1000);
  assert.equal(storedBytes(), rig.log("log139").size);
});
