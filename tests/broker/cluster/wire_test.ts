import assert from "node:assert/strict";
import { Link } from "../../../broker/peers/link.ts";
import { Parcel } from "../../../broker/peers/parcel.ts";
import { Seal } from "../../../broker/peers/seal.ts";
import { FrameSizeError } from "../../../protocol/frames.ts";
import { MalformedError } from "../../../protocol/reader.ts";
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

function parcelOf(bytes) {
  const random = { keyCount: 0, bytes: (length) => new Uint8Array(length).fill(++random.keyCount) };
  return { parcel: new Parcel(bytes, random), random };
}

Deno.test("a parcel is encrypted once for all links, and arrives in its place among other frames", async () => {
  const content = Uint8Array.from({ length: 300_000 }, (_, i) => i % 251);
  const { parcel, random } = parcelOf(content);
  const [first, second, late] = [1, 2, 3].map(() => wireOf(new Uint8Array(), new Seal(KEY, KEY)));
  const send = ({ wire }) => [wire.send({ n: 1 }), wire.sendParcel({ n: 2 }, parcel), wire.send({ n: 3 }, KEY)];
  await Promise.all([first, second].flatMap(send));
  assert.equal(random.keyCount, 1);
  await Promise.all(send(late)); // The ciphertext's memory has gone back to the pool by now.
  for (const { sent } of [first, second, late]) {
    assert.notDeepEqual(sent[1].subarray(0, 100), content.subarray(0, 100));
    const { wire } = wireOf(concat(sent), new Seal(KEY, KEY));
    for (const [i, expected] of [new Uint8Array(), content, KEY].entries()) {
      const { json, bytes } = await wire.receive();
      assert.deepEqual([json.n, bytes], [i + 1, expected]);
    }
  }
});

Deno.test("a parcel with any byte changed does not arrive", async () => {
  const { wire, sent } = wireOf(new Uint8Array(), new Seal(KEY, KEY));
  await wire.sendParcel({}, parcelOf(new Uint8Array(20)).parcel);
  const frames = concat(sent);
  for (let at = 0; at < frames.length; at++) {
    const { wire } = wireOf(frames.with(at, frames[at] ^ 4), new Seal(KEY, KEY));
    assert.equal(await wire.receive().catch((error) => assert(error instanceof MalformedError)), undefined);
  }
});

Deno.test("a peer of protocol 1 is sent no parcel", async () => {
  for (const version of [1, 2]) {
    const { wire, sent } = wireOf(new Uint8Array(), new Seal(KEY, KEY));
    const link = new Link(wire, { protocol: { version } }, { clusterId: () => "shop" });
    await link.notify({ name: "deliver" }, { bytes: KEY }, parcelOf(KEY).parcel);
    const { json, bytes } = await wireOf(concat(sent), new Seal(KEY, KEY)).wire.receive();
    assert.deepEqual([json.parcelLength, bytes], [version === 1 ? undefined : KEY.length, KEY]);
  }
});
