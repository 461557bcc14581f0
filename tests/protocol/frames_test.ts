import assert from "node:assert/strict";
import * as fc from "fast-check";
import { FrameReader, freeLoan } from "../../protocol/frames.ts";
import { bytes, encode } from "../../protocol/schema.ts";
import { concat } from "../../protocol/writer.ts";

/** Delivers the frames at most `step` bytes a read, and notes how far each read got. */
function connectionWith(frames, step = Infinity) {
  const stream = concat(frames.map((frame) => encode(bytes, frame)));
  const connection = {
    position: 0,
    read(into) {
      const chunk = stream.subarray(connection.position, connection.position + Math.min(step, into.length));
      into.set(chunk);
      connection.position += chunk.length;
      return Promise.resolve(chunk.length);
    },
  };
  return connection;
}

const frameOf = (length, seed = 0) => new Uint8Array(length).map((_, at) => at * 7 + seed);
const lendRounded = (length) => freeLoan(new Uint8Array(2 ** Math.ceil(Math.log2(length))));

Deno.test("frames of any sizes come out whole, however the stream is cut", async () => {
  const sizes = fc.array(fc.oneof(fc.nat(300), fc.nat(40_000), fc.constantFrom(4092, 8188, 8189, 16_380)));
  await fc.assert(fc.asyncProperty(sizes, fc.integer({ min: 3, max: 100_000 }), async (sizes, step) => {
    const frames = sizes.map(frameOf);
    using reader = new FrameReader(connectionWith(frames, step), 40_000, lendRounded);
    for (const frame of frames) assert.deepEqual(await reader.read(), frame);
    assert.equal(await reader.read(), undefined);
  }));
});

Deno.test("a read takes in the frames that follow only if another like this one would fit", async () => {
  for (const [bufferBytes, position] of [[16_000, 10_008], [32_000, 30_012]]) {
    const connection = connectionWith([frameOf(10_000), frameOf(10_000), frameOf(10_000)]);
    using reader = new FrameReader(connection, 10_000, () => freeLoan(new Uint8Array(bufferBytes)));
    await reader.read();
    assert.equal(connection.position, position);
  }
});
