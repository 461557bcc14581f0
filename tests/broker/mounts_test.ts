/** A node whose disk is mounted late. The simulated machine tells of its mounts as Linux does. */
import assert from "node:assert/strict";
import { ErrorCode } from "../../protocol/errors.ts";
import { MountTable } from "../../storage/mount_table.ts";
import { Site } from "../sim/cluster/site.ts";
import { utf8 } from "../support/records.ts";

const ROOT = "1 0 8:1 / / rw - ext4 /dev/sda1 rw";
const DISK = "2 1 8:17 / /data rw shared:5 - ext4 /dev/sdb1 rw";
const FSTAB = "# /dev/sdc1 /data ext4\n/dev/sda1 / ext4 defaults\n/dev/sda2 none swap sw\n";

/** A lone box whose disk for /data is not mounted. */
function boxWithoutDisk(settings = {}) {
  const site = new Site();
  const box = site.addOutsider("box", "10.0.0.9", settings);
  const { machine, machine: { drive } } = box;
  const { disk } = machine.spawn().host;
  const setFile = (path, text) => {
    disk.makeDirectory(path.slice(0, path.lastIndexOf("/")));
    disk.create(path).write(utf8(text), 0);
  };
  const setMounts = (...lines) => setFile("/proc/self/mountinfo", [ROOT, ...lines].join("\n"));
  setMounts();
  setFile("/etc/fstab", FSTAB);
  let dataDrive;
  return Object.assign(box, {
    logged: (pattern) => site.logged(pattern),
    disk,
    setFile,
    setMounts,
    mount(line = DISK) {
      machine.mounts.set("/data", dataDrive ??= machine.mount("/data"));
      setMounts(line);
    },
    unmount(...lines) {
      machine.mounts.delete("/data");
      setMounts(...lines);
    },
    async write(value) {
      using client = await box.connect();
      await client.tryCreateTopic("orders");
      assert.equal((await client.produce("orders", [value])).errorCode, ErrorCode.None);
      return await client.readAll("orders");
    },
    /** Starts it, and returns the promise of its being ready in an object. */
    async assertWaits(remedy) {
      const ready = box.start();
      await site.sleep(10_000);
      const { status, body } = await box.http("/readyz");
      assert.equal(status, 503);
      assert.match(body.message, /The disk of \/data is not mounted at \/data/);
      assert.match(body.message, remedy);
      assert(!drive.find("/data"), "Something was written under the mount point");
      return { ready };
    },
    [Symbol.dispose]: () => site[Symbol.dispose](),
  });
}

Deno.test("a first start waits for a disk that fstab lists, says so, and carries on by itself", async () => {
  using box = boxWithoutDisk();
  box.setFile("/etc/fstab", `${FSTAB}LABEL=my\\040disk\t/data ext4 nofail 0 2\n`);
  const { ready } = await box.assertWaits(/remove its line from \/etc\/fstab/);
  assert.equal(box.logged(/warn Waiting for a disk/).length, 1);
  assert((await box.http("/cluster")).body.problemDetails.some(({ kind }) => kind === "disk-not-mounted"));
  box.mount();
  await ready;
  assert.deepEqual(await box.write("a"), ["a"]);
  assert.deepEqual((await box.http("/cluster")).body.problems, []);
});

const ABSENCES = {
  "nothing": [],
  "an automounter": ["2 1 0:40 / /data rw - autofs systemd-1 rw"],
  "a sandbox's or a container's view of the bare directory": ["2 1 8:1 /data /data rw - ext4 /dev/sda1 rw"],
  "another directory of a container's host": ["2 1 8:2 /mnt/disk /data rw - ext4 /dev/sda2 rw"],
};

for (const [what, lines] of Object.entries(ABSENCES)) {
  Deno.test(`a node waits for the disk that it had, when ${what} is in its place`, async () => {
    using box = boxWithoutDisk();
    box.mount();
    await box.start();
    await box.write("a");
    await box.stop();
    box.unmount(...lines);
    await box.assertWaits(/delete \/state\/mounts\/%2Fdata/);
    await box.stop();
    assert.equal(box.failure, undefined);
    const { ready } = await box.assertWaits(/mount it/);
    box.mount();
    await ready;
    assert.deepEqual(await box.write("b"), ["a", "b"]);
  });
}

Deno.test("a node goes on without a disk that is gone for good once it is told to", async () => {
  using box = boxWithoutDisk();
  box.mount();
  await box.start();
  await box.stop();
  box.unmount();
  const { ready } = await box.assertWaits(/gone for good/);
  await box.disk.remove("/state/mounts/%2Fdata");
  await ready;
  assert.deepEqual(await box.write("a"), ["a"]);
});

Deno.test("a directory that is deleted on purpose gives a fresh broker, and one on the root notes no mount", async () => {
  using box = boxWithoutDisk();
  for (const isOnDisk of [false, true]) {
    if (isOnDisk) box.mount();
    for (const value of "ab") {
      await box.start();
      assert.deepEqual(await box.write(value), [value]);
      await box.stop();
      await box.disk.remove("/data");
    }
    assert.equal(box.disk.exists("/state/mounts"), isOnDisk);
  }
});

Deno.test("the notes of mount points that have gone do not pile up", async () => {
  using box = boxWithoutDisk();
  for (let i = 0; i < 40; i++) box.setFile(`/state/mounts/%2Fscratch${i}`, "");
  box.mount();
  await box.start();
  assert.deepEqual(box.disk.list("/state/mounts"), ["%2Fdata"]);
});

Deno.test("a further directory is not made under its mount point at the first start", async () => {
  using box = boxWithoutDisk({ "log.dirs": "/first,/data/logs" });
  box.setFile("/etc/fstab", "/dev/sdb1 /data ext4");
  await box.start();
  await box.write("a");
  assert(!box.disk.exists("/data"));
  assert.match((await box.http("/cluster")).body.problems.join(), /not mounted at \/data/);
  box.mount();
  await box.site.world.until("the directory", () => box.services.logs.volumes.length === 2);
});

Deno.test("a mount that another hides is not on the way to a path", async () => {
  using box = boxWithoutDisk();
  box.setMounts("2 1 8:17 / /my\\040disks/a rw - ext4 x rw", "3 1 8:33 / /my\\040disks rw - ext4 y rw");
  const table = await MountTable.read(box.disk);
  assert.deepEqual(table.along("/my disks/a/data").map(({ point }) => point), ["/my disks"]);
});
