import assert from "node:assert/strict";
import { existsSync, readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { Process, RIVULET_FROM_SOURCE, startRivulet } from "../../scripts/harness/processes.ts";
import { DRAFT_FILE } from "../../storage/segment_draft.ts";
import { canMakeDisks, ScratchDisk } from "./scratch_disk.ts";
import { until } from "./until.ts";
import { assertSameRecords, freshRecords, User } from "./user.ts";

const needsRoot = { ignore: !canMakeDisks };

Deno.test("a second log dir is cut and restored while the first serves on (needs root)", needsRoot, async () => {
  await using home = await ScratchDisk.make(64);
  await using extra = await ScratchDisk.make(64);
  const [dataDir, extraDir] = [home, extra].map(({ path }) => join(path, "data"));
  // `startRivulet` gives --data-dir, which overrules log.dirs.
  const args = ["--port", "0", "--http-port", "0", "--set", `log.dirs=${dataDir},${extraDir}`];
  await using broker = new Process([...RIVULET_FROM_SOURCE, "serve", ...args]);
  const [, bootstrapServers] = await broker.until("its ready line", () => /Kafka on (\S+),/.exec(broker.stderr));
  await using user = await User.connect({ bootstrapServers });
  const acknowledged = { left: [], right: [] };
  const write = async (topic) => acknowledged[topic].push(...await user.insist(topic, freshRecords(10, 1000)));
  for (const topic of ["left", "right"]) {
    await user.createTopic(topic);
    await write(topic);
  }
  const [spared, struck] = [dataDir, extraDir].map((directory) =>
    ["left", "right"].find((topic) => existsSync(join(directory, `${topic}-0`)))
  );

  extra.cutPower();
  await assert.rejects(user.send(struck, freshRecords(10, 1000)), (error) => (error.cause ?? error).retriable);
  await until("the failure to be logged", () => broker.stderr.includes("its partitions are offline"));
  await write(spared);
  assertSameRecords(await user.read(spared), acknowledged[spared]);

  // A disk cannot be unmounted, and so not be checked or changed, until the broker has let go of its files.
  await until("the disk to be free", () => extra.restorePower().then(() => true, () => false), 100);
  await until("the directory to return", () => broker.stderr.includes(`${extraDir} is back online`));
  for (const topic of [spared, struck]) {
    await write(topic);
    assertSameRecords(await user.read(topic), acknowledged[topic]);
  }
});

Deno.test("the scrub finds a flipped bit, and only its batch is lost (needs root)", needsRoot, async () => {
  await using disk = await ScratchDisk.make(64);
  const dataDir = join(disk.path, "data");
  await using broker = await startRivulet({ dataDir, properties: { "log.scrub.interval.ms": 200 } });
  await using user = await User.connect(broker);
  await user.createTopic("orders");
  const batches = [];
  while (batches.length < 5) batches.push(await user.send("orders", freshRecords(10, 1000)));

  const directory = join(dataDir, "orders-0");
  flipBitOf(batches[2][5].value, join(directory, "00000000000000000000.log"));
  await until("the scrub", () => broker.output().includes("Offsets 20 to 29 of orders-0 were damaged"));

  batches.push(await user.send("orders", freshRecords(10, 1000)));
  assert.equal(batches.at(-1)[0].offset, 50);
  const survivors = batches.toSpliced(2, 1).flat();
  assertSameRecords(await user.read("orders"), survivors);
  assert.equal(readdirSync(directory).filter((name) => name.endsWith(".damaged")).length, 1);

  disk.cutPower();
  await broker.kill();
  await disk.restorePower();
  await using restarted = await startRivulet({ dataDir });
  await using later = await User.connect(restarted);
  assertSameRecords(await later.read("orders"), survivors);
});

const CUTS = 5;
const KEYS = 500;

Deno.test(`${CUTS} power cuts during compaction lose no key and revive none (needs root)`, needsRoot, async () => {
  await using disk = await ScratchDisk.make(256);
  const options = { dataDir: join(disk.path, "data"), properties: { "log.cleaner.backoff.ms": 10 } };
  const directory = join(options.dataDir, "state-0");
  /** What was sent at each offset, be it acknowledged or not. */
  const history = [];
  let acknowledgedEnd = 0;

  for (let cut = 0;; cut++) {
    await using broker = await startRivulet(options);
    await using user = await User.connect(broker);
    if (cut === 0) await user.createTopic("state", COMPACT_EAGERLY);
    assert.doesNotMatch(broker.output(), /^\S+ (ERROR|FATAL)/m);

    // With a record at the end that stays, the reader knows when it is done.
    const [last] = await user.insist("state", [{ key: "end", value: `${cut}` }]);
    assert.ok(last.offset >= acknowledgedEnd, `Cut ${cut} lost acknowledged offsets`);
    history.splice(last.offset, Infinity, last);
    acknowledgedEnd = history.length;
    const records = await user.read("state");
    for (const record of records) assert.deepEqual(record, history[record.offset]);
    assert.deepEqual(latestValues(records), latestValues(history), `After cut ${cut}`);
    if (cut === CUTS) {
      return await until(
        "compaction to go on",
        async () => (await user.read("state")).length < history.length / 2,
        500,
      );
    }

    let hasPower = true;
    const load = (async () => {
      while (hasPower) {
        const batch = Array.from({ length: 50 }, (_, index) => update(history.length + index));
        history.push(...batch);
        await user.send("state", batch);
        if (hasPower) acknowledgedEnd = history.length;
        await sleep(50);
      }
    })().then(() => undefined, (error) => hasPower ? error : undefined);

    await until("more records", () => acknowledgedEnd > last.offset + 2 * KEYS);
    await until("a segment to be rewritten", () => existsSync(join(directory, DRAFT_FILE)), 1);
    // Later and later, to meet the steps that follow too.
    if (cut > 0) await sleep(3 * cut);
    disk.cutPower();
    hasPower = false;
    await broker.kill();
    assert.ifError(await load);
    await disk.restorePower();
  }
});

const COMPACT_EAGERLY = {
  "cleanup.policy": "compact",
  "segment.bytes": 128 * 1024,
  "min.cleanable.dirty.ratio": 0.01,
  "delete.retention.ms": 0,
};

/** Keys recur unevenly, so that batches are emptied in part. Every seventh update deletes. */
function update(offset) {
  const key = `${(Math.imul(offset, 0x9e3779b1) >>> 8) % KEYS}`;
  return { offset, key, value: offset % 7 === 0 ? null : `${offset}`.padEnd(1000) };
}

function latestValues(records) {
  const latest = new Map(records.map(({ key, value }) => [key, value?.trim()]));
  return new Map([...latest].filter(([, value]) => value !== undefined));
}

function flipBitOf(text, path) {
  const bytes = readFileSync(path);
  using file = Deno.openSync(path, { write: true });
  const position = file.seekSync(bytes.indexOf(text), Deno.SeekMode.Start);
  file.writeSync(Uint8Array.of(bytes[position] ^ 1));
  file.syncSync();
}
