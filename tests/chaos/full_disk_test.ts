import assert from "node:assert/strict";
import { appendFileSync, readdirSync, readFileSync, rmSync } from "node:fs";
import { join } from "node:path";
import { batchesIn, hasValidCrc } from "../../protocol/batch.ts";
import { startRivulet } from "../../scripts/harness/brokers.ts";
import { canMakeDisks, ScratchDisk } from "./scratch_disk.ts";
import { until } from "./until.ts";
import { assertSameRecords, freshRecords, User } from "./user.ts";

const DISK_MEGABYTES = 32;
const needsRoot = { ignore: !canMakeDisks };

Deno.test("a disk that producers fill refuses only records, until a deletion (needs root)", needsRoot, async () => {
  await using disk = await ScratchDisk.make(DISK_MEGABYTES);
  const dataDir = join(disk.path, "data");
  await using first = await startRivulet({ dataDir });
  await using user = await User.connect(first);
  for (const topic of ["orders", "ballast"]) await user.createTopic(topic);
  for (let batch = 0; batch < 10; batch++) await user.send("ballast", freshRecords(50, 10_000));

  const acknowledged = await sendUntilRefused(user);
  await assertFullButServing(first, user, acknowledged);
  await first.kill();

  await using second = await startRivulet({ dataDir });
  await using later = await User.connect(second);
  assert.equal(await later.committed("billing", "orders"), acknowledged.length);
  // The room that the last refused batch did not fit in may take a few more.
  acknowledged.push(...await sendUntilRefused(later));
  await assertFullButServing(second, later, acknowledged);

  await later.admin.deleteTopics({ topics: ["ballast"] });
  await assertResumes(second, later, acknowledged);
});

for (const restarts of [false, true]) {
  const name = `writes resume once another program frees the disk that it filled${restarts ? ", after a restart" : ""}`;
  Deno.test(`${name} (needs root)`, needsRoot, async () => {
    await using disk = await ScratchDisk.make(DISK_MEGABYTES);
    await using cleanup = new AsyncDisposableStack();
    const [dataDir, hog] = [join(disk.path, "data"), join(disk.path, "hog")];
    let broker = cleanup.use(await startRivulet({ dataDir }));
    let user = cleanup.use(await User.connect(broker));
    for (const topic of ["orders", "spare"]) await user.createTopic(topic);
    const acknowledged = await user.send("orders", freshRecords(10, 1000));

    fillDisk(hog);
    acknowledged.push(...await sendUntilRefused(user));
    await assertFullButServing(broker, user, acknowledged);
    await user.admin.deleteTopics({ topics: ["spare"] });

    if (restarts) {
      await broker.kill();
      broker = cleanup.use(await startRivulet({ dataDir }));
      user = cleanup.use(await User.connect(broker));
      await assertFullButServing(broker, user, acknowledged);
    }
    rmSync(hog);
    await assertResumes(broker, user, acknowledged);
  });
}

Deno.test("delete-oldest makes a ring of the disk, and spares a compacted topic (needs root)", needsRoot, async () => {
  await using disk = await ScratchDisk.make(DISK_MEGABYTES);
  const properties = { "disk.full.policy": "delete-oldest" };
  await using broker = await startRivulet({ dataDir: join(disk.path, "data"), properties });
  await using user = await User.connect(broker);
  await user.createTopic("settings", { "cleanup.policy": "compact" });
  await user.createTopic("ring");
  const settings = await user.send("settings", freshRecords(50, 10_000));
  await user.commit("billing", "settings", 7);

  const acknowledged = [];
  while (acknowledged.length < 3 * DISK_MEGABYTES * 100) {
    acknowledged.push(...await user.insist("ring", freshRecords(10, 10_000)));
  }

  const kept = await user.read("ring");
  assert.ok(kept.length > DISK_MEGABYTES * 100 / 2, `Only ${kept.length} records are left`);
  assertSameRecords(kept, acknowledged.slice(-kept.length));
  assertSameRecords(await user.read("settings"), settings);
  assert.equal(await user.committed("billing", "settings"), 7);
  assert.match(broker.output(), /the oldest \d+ records \(\d+ bytes\) have been dropped/);
});

/** To the last block, which a large write that fails can leave free. */
function fillDisk(path) {
  for (const bytes of [1 << 20, 4096]) {
    assert.throws(() => {
      for (let total = 0; total <= DISK_MEGABYTES << 20; total += bytes) {
        appendFileSync(path, new Uint8Array(bytes), { flush: true });
      }
    }, /ENOSPC|No space left/);
  }
}

async function sendUntilRefused(user) {
  const acknowledged = [];
  await assert.rejects(async () => {
    while (acknowledged.length < DISK_MEGABYTES * 100) {
      acknowledged.push(...await user.send("orders", freshRecords(10, 10_000)));
    }
  }, isRetriableStorageError);
  return acknowledged;
}

function isRetriableStorageError(error) {
  const { type, retriable } = error.cause ?? error;
  return type === "KAFKA_STORAGE_ERROR" && retriable;
}

async function assertFullButServing(broker, user, acknowledged) {
  for (let attempt = 0; attempt < 5; attempt++) {
    await assert.rejects(user.send("orders", freshRecords(10, 10_000)), isRetriableStorageError);
  }
  assertSameRecords(await user.read("orders"), acknowledged);
  await user.commit("billing", "orders", acknowledged.length);
  assert.equal(await user.committed("billing", "orders"), acknowledged.length);
  assertOnlyWholeBatches(join(broker.dataDir, "orders-0"));

  // Where another program took the room, one write has failed before the broker knew.
  const complaints = broker.output().match(/(?<=^\S+ (WARN|ERROR|FATAL) +)\S.*/gm).join("\n");
  assert.match(complaints, /^(Cannot write .*No space left.*\n)?The disk of \S+ is full.*$/);
}

async function assertResumes(broker, user, acknowledged) {
  const resumed = await user.insist("orders", freshRecords(10, 10_000));
  assert.equal(resumed[0].offset, acknowledged.length);
  assertSameRecords(await user.read("orders"), [...acknowledged, ...resumed]);
  await until("the log to say so", () => broker.output().includes("writes resume"));
}

function assertOnlyWholeBatches(directory) {
  for (const name of readdirSync(directory).filter((name) => name.endsWith(".log"))) {
    const bytes = readFileSync(join(directory, name));
    const intact = [...batchesIn(bytes)].filter((batch) => hasValidCrc(batch));
    assert.equal(intact.reduce((sum, { length }) => sum + length, 0), bytes.length, name);
  }
}
