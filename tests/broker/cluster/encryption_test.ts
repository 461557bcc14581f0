import assert from "node:assert/strict";
import { Seal } from "../../../broker/peers/seal.ts";
import { Site } from "../../sim/cluster/site.ts";
import { textOf, utf8 } from "../../support/records.ts";

const PEER_PORT = 9192;

Deno.test("whoever watches the peer links sees neither records nor names", async () => {
  using site = new Site({ settings: { expect: 3 } });
  let text = "";
  site.lan.tap = (packet, { localAddress, remoteAddress }) => {
    if ([localAddress.port, remoteAddress.port].includes(PEER_PORT)) text += textOf(packet);
  };
  for (let i = 0; i < 3; i++) site.addBox().start();
  await site.untilHealthy();
  await site.createTopic("card-payments");
  // The second is large enough to travel as a parcel.
  const values = ["card 4111 1111", "card 4111 1111".repeat(5000)];
  for (const value of values) assert.equal((await site.produce("card-payments", [value])).errorCode, 0);
  await site.followers("card-payments")[0].stop();
  assert.deepEqual(await site.readAll("card-payments"), values);
  assert.match(text, /"cluster":"shop"/); // The hellos, which show that the tap works.
  assert.doesNotMatch(text, /card 4111 1111|card-payments/);
});

Deno.test("a frame that is changed, cut, replayed or reflected does not open", () => {
  const [a, b] = [1, 2].map((fill) => new Uint8Array(32).fill(fill));
  const sent = [];
  const tag = new Seal(a, b).close([utf8("he"), utf8("llo")], (piece) => sent.push(...piece));
  const frame = Uint8Array.of(...sent, ...tag);
  const open = (seal, bytes) => seal.open(bytes.slice(0, 5), bytes.slice(5));
  const receiver = new Seal(b, a);
  assert.equal(textOf(open(receiver, frame)), "hello");
  assert.equal(open(receiver, frame), undefined);
  assert.equal(open(new Seal(a, b), frame), undefined);
  for (let at = 0; at < frame.length; at++) {
    assert.equal(open(new Seal(b, a), frame.with(at, frame[at] ^ 1)), undefined);
    assert.equal(open(new Seal(b, a), frame.subarray(0, at)), undefined);
  }
});
