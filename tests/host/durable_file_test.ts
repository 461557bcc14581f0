/** What becomes of a direct write that fails. The contract test covers those that succeed. */
import assert from "node:assert/strict";
import { Buffer } from "node:buffer";
import fs from "node:fs";
import { DenoDisk } from "../../host/deno/disk.ts";
import { DenoDurableFile } from "../../host/deno/durable_file.ts";
import { loadLibc } from "../../host/deno/libc.ts";
import { BLOCK_BYTES, SyncError } from "../../host/mod.ts";
import { errnoError } from "../sim/drive.ts";
import { temporaryDirectory } from "../support/real.ts";

const BLOCKING_BYTES = BLOCK_BYTES;
const POOLED_BYTES = 8 * BLOCK_BYTES;
const POSITION = 2 * BLOCK_BYTES;

function canWriteDirectly() {
  using directory = temporaryDirectory();
  try {
    const { O_CREAT, O_WRONLY, O_DIRECT } = fs.constants;
    fs.closeSync(fs.openSync(`${directory.path}/a`, O_CREAT | O_WRONLY | O_DIRECT));
    return true;
  } catch {
    return false;
  }
}

const ignore = Deno.build.os !== "linux" || !canWriteDirectly();

function replace(stack, owner, name, replacement) {
  stack.adopt(owner[name], (original) => owner[name] = original);
  owner[name] = replacement;
}

/** A file on a disk that has proved to be quick. `calls` lists what it asks of the pool and of the page cache. */
async function openQuickFile(stack) {
  const path = `${stack.use(temporaryDirectory()).path}/journal`;
  const libc = stack.use(loadLibc());
  const cached = new DenoDisk(libc).create(path);
  cached.write(new Uint8Array(POSITION + POOLED_BYTES), 0);
  replace(stack, performance, "now", () => 0);
  const rig = {
    libc,
    calls: [],
    warnings: [],
    pool: libc.writeInPool,
    write: cached.write.bind(cached),
    sync: cached.sync.bind(cached),
  };
  const noted = (name) => (...args) => (rig.calls.push(name), rig[name](...args));
  Object.assign(cached, { write: noted("write"), sync: noted("sync") });
  const file = stack.use(
    new DenoDurableFile(path, cached, { writeInPool: noted("pool") }, { warn: (line) => rig.warnings.push(line) }),
  );
  while (rig.calls.at(-1) !== "pool") await file.write(new Uint8Array(POOLED_BYTES), POSITION);

  /** Reuses the buffer at once, as the journal does. */
  rig.store = async (length, value) => {
    rig.calls = [];
    const bytes = new Uint8Array(length).fill(value);
    const written = file.write(bytes, POSITION);
    bytes.fill(0xee);
    await written;
    const stored = fs.readFileSync(path).subarray(POSITION, POSITION + length);
    assert.equal(Buffer.compare(stored, bytes.fill(value)), 0);
    return rig.calls;
  };
  return rig;
}

Deno.test("a write that fails in the pool, or ends short, is made anew through the cache, as are all later ones", {
  ignore,
}, async () => {
  for (const count of [0, BLOCK_BYTES]) {
    using stack = new DisposableStack();
    const rig = await openQuickFile(stack);
    assert.deepEqual(await rig.store(POOLED_BYTES, 1), ["pool"]);
    assert.deepEqual(await rig.store(BLOCKING_BYTES, 2), []);
    rig.pool = (file, bytes, position) =>
      rig.libc.writeInPool(count ? file : -1, bytes.subarray(0, BLOCK_BYTES), position);
    assert.deepEqual(await rig.store(POOLED_BYTES, 3), ["pool", "write", "sync"]);
    assert.deepEqual(await rig.store(POOLED_BYTES, 4), ["write", "sync"]);
    assert.deepEqual(await rig.store(BLOCKING_BYTES, 5), ["write", "sync"]);
    assert.equal(rig.warnings.length, 1);
    assert.match(rig.warnings[0], new RegExp(`journal failed after ${count} of ${POOLED_BYTES} bytes`));
  }
});

Deno.test("the second attempt tells a full disk from a broken one", { ignore }, async () => {
  const failures = {
    write: errnoError("ENOSPC", "No space left on device"),
    sync: new SyncError("journal", errnoError("EIO", "the drive failed")),
  };
  for (const [step, failure] of Object.entries(failures)) {
    using stack = new DisposableStack();
    const rig = await openQuickFile(stack);
    rig.pool = () => Promise.resolve(0);
    rig[step] = () => {
      if (step === "write") throw failure;
      return Promise.reject(failure);
    };
    await assert.rejects(rig.store(POOLED_BYTES, 1), (error) => error === failure);
  }
});

Deno.test(
  "a write on the event loop is made anew only if the file system refuses its block size",
  { ignore },
  async () => {
    using stack = new DisposableStack();
    const rig = await openQuickFile(stack);
    let code = "EIO";
    replace(stack, fs, "writeSync", () => {
      throw errnoError(code, "the write failed");
    });
    await assert.rejects(rig.store(BLOCKING_BYTES, 1), { code });
    assert.deepEqual(rig.calls, []);
    code = "EINVAL";
    assert.deepEqual(await rig.store(BLOCKING_BYTES, 2), ["write", "sync"]);
  },
);
