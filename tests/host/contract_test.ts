/** What the broker relies on, asked of each host alike. */
import assert from "node:assert/strict";
import { Buffer } from "node:buffer";
import { randomBytes } from "node:crypto";
import { denoHost } from "../../host/deno/mod.ts";
import { BLOCK_BYTES } from "../../host/mod.ts";
import { concat } from "../../protocol/writer.ts";
import { World } from "../sim/world.ts";
import { evictFromPageCache } from "../support/page_cache.ts";
import { silentLogger, temporaryDirectory } from "../support/real.ts";
import { textOf, utf8 } from "../support/records.ts";

const hosts = {
  "Deno with sendfile": (stack) => [denoHost(silentLogger), stack.use(temporaryDirectory()).path],
  "Deno without FFI": (stack) => [denoHost(silentLogger, { ffi: false }), stack.use(temporaryDirectory()).path],
  "the simulator": (stack) => [stack.use(new World()).addMachine("box").spawn().host, ""],
};

function contract(name, test) {
  for (const [hostName, make] of Object.entries(hosts)) {
    Deno.test(`${name}, on ${hostName}`, async () => {
      await using stack = new AsyncDisposableStack();
      await test(...make(stack), stack);
    });
  }
}

async function connectedPair({ network }, stack) {
  const accepted = Promise.withResolvers();
  const { address } = stack.use(network.listen({ host: "127.0.0.1", port: 0 }, accepted.resolve));
  const pair = [await network.connect(address, 5000), await accepted.promise];
  stack.defer(() => pair.forEach((connection) => connection.close()));
  return pair;
}

async function receiveAll(connection) {
  const chunks = [];
  for (let chunk, count; (count = await connection.read(chunk = new Uint8Array(50_000)));) {
    chunks.push(chunk.subarray(0, count));
  }
  return concat(chunks);
}

contract(
  "a file is written at positions, truncated without holes, and read short at its end",
  async ({ disk }, directory) => {
    using file = disk.create(`${directory}/a`);
    file.write(utf8("hello world"), 0);
    file.truncate(5);
    file.write(utf8("!!"), 5);
    file.write(utf8("J"), 0);
    await file.sync();
    const bytes = new Uint8Array(20);
    assert.equal(textOf(bytes.subarray(0, await file.read(bytes, 0))), "Jello!!");
    assert.equal(await file.read(bytes, 7), 0);
  },
);

contract(
  "a durable file is overwritten in place, from a buffer that may be reused at once",
  async (host, directory) => {
    const expected = new Uint8Array(16 * BLOCK_BYTES);
    using plain = host.disk.create(`${directory}/a`);
    plain.write(expected, 0);
    await plain.sync();
    using file = host.disk.openDurable(`${directory}/a`);
    // Enough writes for a quick disk to prove itself, so that every way of writing is used.
    for (let i = 1; i <= 40; i++) {
      const bytes = new Uint8Array(1 + (1 + i % 7) * BLOCK_BYTES).subarray(1).fill(i);
      expected.set(bytes, i % 6 * BLOCK_BYTES);
      const written = file.write(bytes, i % 6 * BLOCK_BYTES);
      bytes.fill(0);
      await written;
      assert.equal(Buffer.compare(await host.disk.readFile(`${directory}/a`), expected), 0);
    }
  },
);

contract("the size of a directory is that of all the files below it", ({ disk }, directory) => {
  disk.makeDirectory(`${directory}/a/b`);
  for (const path of ["a/x", "a/b/y"]) {
    using file = disk.create(`${directory}/${path}`);
    file.write(new Uint8Array(100), 0);
  }
  assert.deepEqual(["a", "a/x", "missing"].map((path) => disk.sizeOf(`${directory}/${path}`)), [200, 100, 0]);
});

contract("a lock keeps out a second holder until it is released", ({ disk }, directory) => {
  {
    using first = disk.lock(`${directory}/lock`);
    assert(first);
    assert.equal(disk.lock(`${directory}/lock`), undefined);
  }
  using again = disk.lock(`${directory}/lock`);
  assert(again);
});

contract("more files are usable at once than have descriptors", async ({ disk }, directory, stack) => {
  const files = Array.from({ length: 300 }, (_, i) => stack.use(disk.create(`${directory}/${i}`)));
  for (const round of [0, 1]) files.forEach((file, i) => file.write(Uint8Array.of(i + round), round));
  await Promise.all(files.map(async (file, i) => {
    await file.sync();
    const bytes = new Uint8Array(2);
    await file.read(bytes, 0);
    assert.deepEqual(bytes, Uint8Array.of(i, i + 1));
  }));
});

contract(
  "bytes and slices of any size arrive in order, also from a file that is gone",
  async (host, directory, stack) => {
    // Larger than the socket's buffers, so that the sender has to wait for the reader.
    const content = new Uint8Array(randomBytes(20_000_000));
    const file = host.disk.create(`${directory}/a`);
    file.write(content, 0);
    const ranges = [[5, 10], [100, 70_000], [0, 0], [7, 65_536], [3, content.length - 3], [9, 60_000], [11, 60_000]];
    const parts = ranges.flatMap(([position, length], i) => [
      content.subarray(i, i + 40_000 * i),
      stack.use(file.slice(position, length)),
    ]);
    const expected = concat(
      ranges.flatMap(([position, length], i) => [parts[2 * i], content.subarray(position, position + length)]),
    );
    file[Symbol.dispose]();
    await host.disk.remove(`${directory}/a`);

    const [client, server] = await connectedPair(host, stack);
    const [received] = await Promise.all([receiveAll(client), server.send(parts).then(() => server.close())]);
    assert.equal(Buffer.compare(received, expected), 0);
  },
);

contract("a slice arrives whole whether all, some or none of it is cached", async (host, directory, stack) => {
  const content = new Uint8Array(randomBytes(1_500_000));
  using file = host.disk.create(`${directory}/a`);
  file.write(content, 0);
  await file.sync();
  for (const evicted of [undefined, [1 << 19, 1 << 19], [0, content.length]]) {
    if (directory && evicted) evictFromPageCache(`${directory}/a`, ...evicted);
    using slice = file.slice(7, content.length - 20);
    const [client, server] = await connectedPair(host, stack);
    const [received] = await Promise.all([receiveAll(client), server.send([slice]).then(() => server.close())]);
    assert.equal(Buffer.compare(received, content.subarray(7, -13)), 0);
  }
});

contract("sending a slice that was truncated away fails rather than hangs", async (host, directory, stack) => {
  using file = host.disk.create(`${directory}/a`);
  file.write(new Uint8Array(200_000), 0);
  using slice = file.slice(0, 200_000);
  file.truncate(10);
  const [, server] = await connectedPair(host, stack);
  await assert.rejects(server.send([slice]), /truncated/);
});

contract("closing a connection ends the reads at both ends", async (host, _, stack) => {
  const [client, server] = await connectedPair(host, stack);
  const reads = [client.read(new Uint8Array(1)), server.read(new Uint8Array(1))];
  server.close();
  assert.deepEqual(await Promise.all(reads), [0, 0]);
});

contract("a timer of more than 25 days does not fire at once", async ({ clock }) => {
  let hasFired = false;
  using _long = clock.after(2 ** 31 + 1000, () => hasFired = true);
  await new Promise((resolve) => clock.after(5, resolve));
  assert.equal(hasFired, false);
});
