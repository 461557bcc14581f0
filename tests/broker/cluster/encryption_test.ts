import assert from "node:assert/strict";
import { Seal } from "../../../broker/cluster/peers/seal.ts";
import { Site } from "../../sim/cluster/site.ts";
import { textOf, utf8 } from "../../support/records.ts";

const PEER_PORT = 9192;
const PEM = "-----BEGIN ANY----- -----END ANY-----";
const TLS = { "ssl.keystore.key": PEM, "ssl.keystore.certificate.chain": PEM };

/** What somebody who watches the peer links sees while a record is replicated. */
async function overheard(...settingsOfBoxes) {
  using site = new Site({ settings: { expect: settingsOfBoxes.length } });
  let text = "";
  site.lan.tap = (packet, { localAddress, remoteAddress }) => {
    if ([localAddress.port, remoteAddress.port].includes(PEER_PORT)) text += textOf(packet);
  };
  for (const settings of settingsOfBoxes) site.addBox({ ...settings }).start();
  await site.untilHealthy();
  await site.createTopic("card-payments");
  assert.equal((await site.produce("card-payments", ["card 4111 1111"])).errorCode, 0);
  await site.followers("card-payments")[0].stop();
  assert.deepEqual(await site.readAll("card-payments"), ["card 4111 1111"]);
  return ["card 4111 1111", "card-payments"].map((secret) => text.includes(secret));
}

Deno.test("a peer link shows neither records nor names if either end has a TLS listener", async () => {
  assert.deepEqual(await overheard({}, {}, {}), [true, true]);
  assert.deepEqual(await overheard(TLS, TLS, TLS), [false, false]);
  assert.deepEqual(await overheard(TLS, {}, TLS), [false, false]);
});

for (const hides of [false, true]) {
  Deno.test(`a frame that is changed, cut, replayed or reflected does not open (${hides ? "encrypted" : "readable"})`, () => {
    const [a, b] = [1, 2].map((fill) => new Uint8Array(32).fill(fill));
    const frame = Uint8Array.from(new Seal(a, b, hides).close([utf8("he"), utf8("llo")]).flatMap((part) => [...part]));
    const open = (seal, bytes) => seal.open(bytes.slice(0, 5), bytes.slice(5));
    const receiver = new Seal(b, a, hides);
    assert.equal(textOf(open(receiver, frame)), "hello");
    assert.equal(open(receiver, frame), undefined);
    assert.equal(open(new Seal(a, b, hides), frame), undefined);
    for (let at = 0; at < frame.length; at++) {
      assert.equal(open(new Seal(b, a, hides), frame.with(at, frame[at] ^ 1)), undefined);
      assert.equal(open(new Seal(b, a, hides), frame.subarray(0, at)), undefined);
    }
  });
}
