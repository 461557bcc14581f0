import assert from "node:assert/strict";
import * as fc from "fast-check";
import { concat } from "../../protocol/writer.ts";
import { GatheredFile, WriteBuffers } from "../../storage/gathered_file.ts";
import { unbudgetedMemory } from "../../storage/storage_memory.ts";
import { World } from "../sim/world.ts";
import { textOf, utf8 } from "../support/records.ts";

function rigIn(world, { roomBytes = Infinity, reportFault = assert.ifError } = {}) {
  const machine = world.addMachine("box");
  const { host } = machine.spawn();
  const memory = unbudgetedMemory();
  const buffers = new WriteBuffers({ host, memory, reportFault }, () => roomBytes);
  return {
    drive: machine.drive,
    share: memory.background,
    buffers,
    create: (path) => new GatheredFile(host.disk.create(path)),
  };
}

const steps = fc.array(
  fc.record({
    which: fc.nat(2),
    action: fc.constantFrom("gather", "gather", "gather", "write", "truncate", "wait"),
    size: fc.nat(5000),
    back: fc.nat(9000),
  }),
  { maxLength: 40, size: "max" },
);

Deno.test("files that share too few buffers read as plain files would", () =>
  fc.assert(
    fc.property(steps, async (steps) => {
      using world = new World();
      const { drive, buffers, create } = rigIn(world, { roomBytes: 40_000 });
      const files = ["/a", "/b", "/c"].map((path) => ({ path, file: create(path), model: new Uint8Array() }));
      for (const [i, { which, action, size, back }] of steps.entries()) {
        const it = files[which];
        if (action === "wait") await world.sleep(size / 100);
        else if (action === "truncate") it.file.truncate((it.model = it.model.slice(0, -size)).length);
        else {
          const bytes = Uint8Array.from({ length: size }, (_, at) => i + at);
          it.file[action](bytes, it.model.length, buffers);
          it.model = concat([it.model, bytes]);
        }
        assert.equal(it.file.size, it.model.length);
        const position = Math.max(0, it.model.length - back);
        const expected = it.model.subarray(position, position + size);
        const into = new Uint8Array(size);
        assert.deepEqual(into.subarray(0, await it.file.read(into, position)), expected);
        if (i % 3 > 0) continue;
        using slice = it.file.slice(position, expected.length);
        await slice.read(into.fill(0).subarray(0, slice.length), 0);
        assert.deepEqual(into.subarray(0, slice.length), expected);
      }
      await world.sleep(30);
      for (const { path, model } of files) assert.deepEqual(drive.read(path), model);
    }),
    { seed: 1, numRuns: 60 },
  ));

Deno.test("bytes that find the disk full stay readable, and are written once there is room", async () => {
  using world = new World();
  const faults = [];
  const { drive, buffers, create } = rigIn(world, { reportFault: ({ code }) => faults.push(code) });
  const file = create("/a");
  file.gather(utf8("waiting"), 0, buffers);
  drive.fill(3);
  await world.sleep(100);
  assert.equal(faults[0], "ENOSPC");
  await assert.rejects(file.sync(), { code: "ENOSPC" });
  const into = new Uint8Array(file.size);
  await file.read(into, 0);
  assert.equal(textOf(into), "waiting");
  drive.free();
  await world.sleep(1000);
  assert.equal(textOf(drive.read("/a")), "waiting");
});

Deno.test("readers that hold on to their slices get only so many copies, and then slices of the file", () => {
  using world = new World();
  const { drive, buffers, create } = rigIn(world);
  const file = create("/a");
  const bytes = new Uint8Array(32 * 1024);
  const hold = (count) => {
    const held = new DisposableStack();
    for (let i = 0; i < count; i++) held.use(file.slice(0, bytes.length));
    return held;
  };
  file.gather(bytes, 0, buffers);
  hold(64).dispose();
  using _copies = hold(64);
  assert.equal(drive.read("/a").length, 0);
  using _oneMore = hold(1);
  assert.equal(drive.read("/a").length, bytes.length);
});

Deno.test("buffers take half of their share at most, none of a full one, and give it back when idle", async () => {
  using world = new World();
  const { drive, share, buffers, create } = rigIn(world);
  const bytes = new Uint8Array(8 * 1024);
  for (let i = 0; i < 1000; i++) create(`/${i}`).gather(bytes, 0, buffers);
  assert.equal(share.usedBytes, share.limitBytes / 2);
  assert.equal(drive.read("/999").length, bytes.length);
  await world.sleep(3000);
  assert.equal(share.usedBytes, 0);
  share.take(share.limitBytes);
  create("/late").gather(bytes, 0, buffers);
  assert.equal(drive.read("/late").length, bytes.length);
});
