import assert from "node:assert/strict";
import { MemoryShare } from "../../host/memory_share.ts";
import { USUAL_BATCH_BYTES } from "../../storage/batch_cursor.ts";
import { Scratch } from "../../storage/scratch.ts";

Deno.test("shrinking gives back the idle buffers, and leaves alone one that is in use", async () => {
  const share = new MemoryShare("tests", 16 * USUAL_BATCH_BYTES, () => 0);
  using scratch = new Scratch(share);
  const lengthAfter = (done) => scratch.lend((buffer) => done.then(() => buffer.length));
  const { promise, resolve } = Promise.withResolvers();
  const slow = lengthAfter(promise);
  await Promise.all([lengthAfter(Promise.resolve()), lengthAfter(Promise.resolve())]);
  assert.equal(share.usedBytes, 3 * USUAL_BATCH_BYTES);

  scratch.shrink();
  assert.equal(share.usedBytes, USUAL_BATCH_BYTES);
  resolve();
  assert.equal(await slow, USUAL_BATCH_BYTES);
  scratch.shrink();
  assert.equal(share.usedBytes, 0);
  assert.equal(await lengthAfter(promise), USUAL_BATCH_BYTES);
});
