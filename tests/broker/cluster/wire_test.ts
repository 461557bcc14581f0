import assert from "node:assert/strict";
import { Seal } from "../../../broker/peers/seal.ts";
import { FrameSizeError } from "../../../protocol/frames.ts";
import { encode, int32 } from "../../../protocol/schema.ts";
import { concat } from "../../../protocol/writer.ts";
import { wireOf } from "../../support/peer_wire.ts";

const KEY = new Uint8Array(32);

const framesOf = async (sizes) => {
  const { wire, sent } = wireOf(new Uint8Array(), new Seal(KEY, KEY));
  for (const size of sizes) await wire.send({ size }, new Uint8Array(size).fill(7));
  return concat(sent);
};

Deno.test("frames of any size arrive whole and in order", async () => {
  const aroundTheLimit = Array.from({ length: 60 }, (_, i) => 65_536 - i);
  const sizes = [0, 5_000_000, ...aroundTheLimit, 1];
  const { wire } = wireOf(await framesOf(sizes), new Seal(KEY, KEY));
  for (const size of sizes) {
    const { json, bytes } = await wire.receive();
    assert.deepEqual([json, bytes], [{ size }, new Uint8Array(size).fill(7)]);
  }
  assert.equal(await wire.receive(), undefined);
});

Deno.test("a length that no tag has vouched for gets no memory", async () => {
  for (const sizes of [[], [1_000_000]]) {
    const { wire } = wireOf(concat([await framesOf(sizes), encode(int32, 65_537)]), new Seal(KEY, KEY));
    for (const _ of sizes) await wire.receive();
    await assert.rejects(wire.receive(), FrameSizeError);
  }
});
