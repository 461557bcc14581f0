import assert from "node:assert/strict";
import { setImmediate as nextTurn } from "node:timers/promises";
import { readingAhead, receiving, sourceOf } from "../../cli/backup/input.ts";

/** Each read fills its buffer at once, so a buffer that is reused too early shows. */
const fileOf = (pieces) => ({
  read(buffer) {
    const piece = pieces.shift();
    if (piece instanceof Error) return Promise.reject(piece);
    buffer.set(piece ?? []);
    return Promise.resolve(piece?.length ?? null);
  },
});

async function take(source, length) {
  const into = new Uint8Array(length);
  return [...into.subarray(0, await source(into))];
}

Deno.test("a file is read one chunk ahead, and its bytes come in order however they are asked for", async () => {
  const pieces = [[1, 2, 3], [4], [5, 6], [7, 8, 9]];
  const source = sourceOf(readingAhead(fileOf(pieces)));
  assert.deepEqual(await take(source, 2), [1, 2]);
  assert.equal(pieces.length, 2);
  assert.deepEqual(await take(source, 5), [3, 4, 5, 6, 7]);
  assert.deepEqual(await take(source, 5), [8, 9]);
  assert.deepEqual(await take(source, 5), []);
});

Deno.test("a read ahead that fails is reported only when its bytes are needed", async () => {
  const source = sourceOf(readingAhead(fileOf([[1, 2], new Error("bad sector")])));
  assert.deepEqual(await take(source, 2), [1, 2]);
  await nextTurn();
  await assert.rejects(take(source, 1), /bad sector/);
});

Deno.test("a reply that breaks off ends after the bytes that came", async () => {
  const source = sourceOf(receiving(ReadableStream.from(function* () {
    yield Uint8Array.of(1, 2, 3);
    yield Uint8Array.of(4);
    throw new Error("connection reset");
  }())));
  assert.deepEqual([await take(source, 2), await take(source, 5)], [[1, 2], [3, 4]]);
});
