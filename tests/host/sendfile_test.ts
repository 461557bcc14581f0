/** Which sends may run on the event loop, and what becomes of one whose client has gone. */
import assert from "node:assert/strict";
import fs from "node:fs";
import { DenoConnection } from "../../host/deno/connection.ts";
import { DenoDisk } from "../../host/deno/disk.ts";
import { loadLibc } from "../../host/deno/libc.ts";
import { evictFromPageCache } from "../support/page_cache.ts";
import { temporaryDirectory } from "../support/real.ts";

const MIB = 1 << 20;
const PIECE_BYTES = 64 * 1024;
const ignore = Deno.build.os !== "linux";

/** A synced file of 3 MiB, and another that stands in for a socket that is never full. */
function openFiles(stack) {
  const { path: directory } = stack.use(temporaryDirectory());
  const path = `${directory}/a`;
  const [file, sink] = [path, `${directory}/b`].map((path) => stack.adopt(fs.openSync(path, "w+"), fs.closeSync));
  // Linux may cache all of one write as a unit, which could not be evicted in part.
  for (let at = 0; at < 3 * MIB; at += PIECE_BYTES) fs.writeSync(file, new Uint8Array(PIECE_BYTES));
  fs.fsyncSync(file);
  return { path, file, sink };
}

function canProbePageCache() {
  using stack = new DisposableStack();
  return stack.use(loadLibc()).readCached(openFiles(stack).file, new Uint8Array(1), 0) === 1;
}

Deno.test("only a short range that is cached throughout is sent on the event loop", {
  ignore: ignore || !canProbePageCache(),
}, async () => {
  using stack = new DisposableStack();
  const libc = stack.use(loadLibc());
  const threadOf = async (length, evicted?) => {
    const { path, file, sink } = openFiles(stack);
    if (evicted) evictFromPageCache(path, ...evicted);
    const sending = libc.sendfile(sink, file, 0, length, libc.isCached(file, 0, length));
    const thread = await Promise.race([sending, "pending"]) === "pending" ? "pool" : "event loop";
    assert.equal(await sending, length);
    return thread;
  };
  assert.equal(await threadOf(2 * MIB), "event loop");
  assert.equal(await threadOf(3 * MIB), "pool");
  for (const position of [0, MIB / 2, MIB]) {
    assert.equal(await threadOf(1.5 * MIB, [position, PIECE_BYTES]), "pool", `with a hole at ${position}`);
  }
});

Deno.test("a file tells which ranges are cached, and counts a read or a probe that misses", {
  ignore: ignore || !canProbePageCache(),
}, async () => {
  using stack = new DisposableStack();
  const { path } = openFiles(stack);
  const file = stack.use(new DenoDisk(stack.use(loadLibc())).open(path));
  await file.read(new Uint8Array(10), 5);
  assert.deepEqual([file.isCached(5, 10), file.isCached(5, 3 * MIB - 5), file.cacheMisses], [true, true, 0]);
  evictFromPageCache(path, MIB, PIECE_BYTES);
  assert.deepEqual([file.isCached(5, MIB - 5), file.isCached(5, MIB - 4), file.cacheMisses], [true, false, 1]);
  assert.equal(file.isCached(MIB + PIECE_BYTES, MIB), true);
  await file.read(new Uint8Array(2 * MIB), 0);
  assert.deepEqual([file.isCached(0, 3 * MIB), file.cacheMisses], [true, 2]);
});

Deno.test("a send to a client that has gone fails on either thread, and no SIGPIPE ends the process", {
  ignore,
}, async () => {
  using stack = new DisposableStack();
  const libc = stack.use(loadLibc());
  const file = stack.use(new DenoDisk(libc).open(openFiles(stack).path));
  const listener = stack.use(Deno.listen({ hostname: "127.0.0.1", port: 0 }));
  for (const length of [MIB, 3 * MIB]) {
    (await Deno.connect(listener.addr)).close();
    const server = stack.adopt(new DenoConnection(await listener.accept(), libc), (server) => server.close());
    using slice = file.slice(0, length);
    await assert.rejects(async () => {
      while (true) await server.send([slice]);
    });
    await assert.rejects(server.send([slice]), { code: "EPIPE" });
  }
});
