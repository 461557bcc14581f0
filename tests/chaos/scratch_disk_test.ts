import assert from "node:assert/strict";
import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { run } from "../../scripts/harness/command.ts";
import { canMakeDisks, ScratchDisk } from "./scratch_disk.ts";

const needsRoot = { ignore: !canMakeDisks };

Deno.test("a power cut keeps what was synced, loses the rest and fails later I/O (needs root)", needsRoot, async () => {
  await using disk = await ScratchDisk.make(16);
  const file = join(disk.path, "file");
  writeFileSync(file, "synced", { flush: true });
  writeFileSync(file, ", then only cached", { flag: "a" });

  disk.cutPower();
  assert.throws(() => writeFileSync(file, "too late", { flag: "a" }), { code: "EIO" });
  await disk.restorePower();

  assert.equal(readFileSync(file, "utf8"), "synced");
});

Deno.test("a scratch disk leaves alone any other file system at its path (needs root)", needsRoot, async () => {
  await using disk = await ScratchDisk.make(16);
  // A second scratch disk, so that a broken guard would harm nothing.
  await using other = await ScratchDisk.make(16);
  await using cleanup = new AsyncDisposableStack();
  await run(["mount", "--bind", other.path, disk.path]);
  cleanup.defer(() => run(["umount", disk.path]));

  assert.throws(() => disk.cutPower(), /is not the disk that was made there/);
  await assert.rejects(disk.restorePower(), /is not the disk that was made there/);

  writeFileSync(join(disk.path, "file"), "still running", { flush: true });
  assert.equal(readFileSync(join(other.path, "file"), "utf8"), "still running");
});

Deno.test("a scratch disk is unmounted and removed, even with its power off (needs root)", needsRoot, async () => {
  const disk = await ScratchDisk.make(16);
  disk.cutPower();
  await disk[Symbol.asyncDispose]();

  assert.equal(readFileSync("/proc/mounts", "utf8").includes(disk.path), false);
  assert.equal(existsSync(dirname(disk.path)), false);
});
