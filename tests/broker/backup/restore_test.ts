import assert from "node:assert/strict";
import { ArchiveWriter, BadArchive } from "../../../broker/backup/archive.ts";
import { manifestEntry, parseManifest } from "../../../broker/backup/manifest.ts";
import { concat } from "../../../protocol/writer.ts";
import { Site } from "../../sim/cluster/site.ts";
import { Drive } from "../../sim/drive.ts";
import { committedOn, readerOf, restoreOn, takeBackup } from "../../support/backup.ts";

const VALUES = Array.from({ length: 6 }, (_, at) => `${at}`.repeat(400));

async function backedUp() {
  const site = await Site.form(1);
  await site.createTopic("orders", { partitions: 2, configs: { "segment.bytes": 1024 } });
  for (const partition of [0, 1]) for (const value of VALUES) await site.produce("orders", [value], { partition });
  const bytes = await takeBackup(site.boxes[0].machine);
  await site.boxes[0].stop();
  return Object.assign(site, { bytes, box: site.addOutsider("spare", "10.8.0.1") });
}

async function entriesOf(bytes) {
  const entries = [];
  for (let archive = readerOf(bytes), entry; (entry = await archive.next());) {
    entries.push({ ...entry, bytes: entry.bytes.slice() });
  }
  return entries;
}

/** With checksums that are right. */
function archiveOf(entries) {
  const writer = new ArchiveWriter(0);
  return concat([...entries.flatMap((entry) => writer.add(entry)), ...writer.end()]);
}

Deno.test("an archive that is cut anywhere, or has a flipped bit, is refused", async () => {
  using site = await backedUp();
  const { bytes } = site;
  const entries = await entriesOf(bytes);
  for (let at = 0; at < bytes.length; at += 7) {
    await assert.rejects(entriesOf(bytes.subarray(0, at)), /it is cut off/);
    const read = await entriesOf(bytes.with(at, bytes[at] ^ 1 << at % 8)).catch((error) => {
      assert(error instanceof BadArchive, error);
    });
    // Tar has several ways to pad a header's own checksum, which is in its bytes 148 to 155.
    if (read) assert.deepEqual([read, (at - 148) % 512 < 8], [entries, true]);
  }
});

Deno.test("a failed restore leaves no records and nothing that starts, and can be run again", async () => {
  using site = await backedUp();
  const { bytes, box } = site;
  await assert.rejects(restoreOn(box.machine, bytes.subarray(0, -1)), /it is cut off/);
  assert.deepEqual(box.machine.drive.list("/data"), ["lock", "rivulet-restore-unfinished"]);
  assert.match((await box.start()).message, /a restore to it did not finish/);
  await restoreOn(box.machine, bytes);
  await assert.rejects(restoreOn(box.machine, bytes), /it holds .*; pass an empty directory/);
  assert.ifError(await box.start());
  assert(box.partition("orders").log.segments.length >= 3);
});

Deno.test("a power cut during a restore leaves all of it, nothing, or a directory that refuses to start", async () => {
  using site = await backedUp();
  const { bytes, box, box: { machine } } = site;
  const outcomes = new Set();
  for (let delayMs = 0, isDone = false; !isDone; delayMs += 1) {
    machine.drive = new Drive();
    restoreOn(machine, bytes).then(() => isDone = true);
    await site.sleep(delayMs);
    machine.cutPower();
    if (!machine.drive.find("/data") || machine.drive.list("/data").every((name) => name === "lock")) continue;
    const failure = await box.start();
    outcomes.add(failure ? "refused" : "whole");
    if (failure) {
      assert(!isDone);
      assert.match(failure.message, /a restore to it did not finish/);
      await restoreOn(machine, bytes);
      assert.ifError(await box.start());
    }
    await site.sleep(200);
    for (const index of [0, 1]) {
      assert.deepEqual((await committedOn(box, "orders", index)).map((it) => it.value), VALUES);
    }
    box.cutPower();
  }
  assert.deepEqual([...outcomes].sort(), ["refused", "whole"]);
});

Deno.test("an archive with right checksums and wrong contents is refused, and nothing is written elsewhere", async () => {
  using site = await backedUp();
  const { machine } = site.box;
  const [first, ...records] = await entriesOf(site.bytes);
  const manifest = parseManifest(first);
  const renamed = JSON.parse(JSON.stringify(manifest).replaceAll('"orders"', '"../orders"'));
  for (
    const [entries, reason] of [
      [records, /it has no manifest/],
      [[manifestEntry({ ...manifest, format: 2, release: "9.0.0" })], /use release 9.0.0, which wrote it in format 2/],
      [[manifestEntry(renamed), ...records], /no possible site/],
      [[manifestEntry({ ...manifest, partitions: manifest.partitions.slice(1) })], /no possible site/],
      [[first, records[0]], /it lacks records of orders-0/],
      [[first, records[0], ...records], /in orders-0, the batch after offset 2 is out of place/],
      [[first, ...records, { name: "../stray.log", bytes: records[0].bytes }], /does not list/],
    ]
  ) {
    await assert.rejects(restoreOn(machine, archiveOf(entries)), reason);
    assert(machine.drive.list("/").every((name) => name === "data"));
  }
});
