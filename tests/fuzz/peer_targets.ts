/** What other nodes send. No socket is opened. */
import assert from "node:assert/strict";
import { Buffer } from "node:buffer";
import { EventEmitter } from "node:events";
import multicastDns from "multicast-dns";
import * as is from "../../broker/base/shape.ts";
import { PROTOCOL, Refusal, shakeHands } from "../../broker/peers/handshake.ts";
import { Link, method } from "../../broker/peers/link.ts";
import { Parcel } from "../../broker/peers/parcel.ts";
import { Seal } from "../../broker/peers/seal.ts";
import { Beacon } from "../../host/deno/mdns_beacon.ts";
import { Service } from "../../host/deno/mdns_records.ts";
import { KafkaError } from "../../protocol/errors.ts";
import { MalformedError } from "../../protocol/reader.ts";
import { concat } from "../../protocol/writer.ts";
import { wireOf } from "../support/peer_wire.ts";
import { isAccepted, mutate, mutateJson } from "./mutate.ts";

const ID = "A".repeat(22);
const KEY = new Uint8Array(32);
/** A frame with these must be announced. */
const LONG_BYTES = new Uint8Array(66_000);
const SECRETS = { secret: "secret", oldSecret: "old secret" };
const HELLO = {
  protocol: PROTOCOL,
  cluster: "shop",
  directoryId: ID,
  incarnation: ID,
  uptimeMs: 5,
  host: "10.0.0.2",
  port: 9093,
  nonce: ID,
};
const echo = method("echo", is.object({ offset: is.natural }), is.object({ bytes: is.bytes }));
const logger = { warn() {}, error: assert.fail };
const ENVELOPES = [
  { method: "echo", cluster: "shop", id: 1, body: { bytes: true, offset: 7 } },
  { method: "echo", cluster: "shop", body: { offset: 7 } },
  { id: 1, body: { bytes: true } },
  { id: 1, error: { errorCode: 6, errorMessage: "Not the leader" } },
];

/** The frames of these messages, with either the JSON of one or the bytes changed. */
async function mutatedFrames(random, messages, seal?) {
  const { wire, sent } = wireOf(new Uint8Array(), seal);
  const changed = random.chance(0.5) ? random.pick(messages) : undefined;
  for (const json of messages) {
    const sentJson = json === changed ? mutateJson(random, json) : json;
    if (seal && random.chance(0.1)) await wire.sendParcel(sentJson, new Parcel(KEY, random));
    else await wire.send(sentJson, seal && random.chance(0.1) ? LONG_BYTES : KEY);
  }
  return changed ? concat(sent) : mutate(random, concat(sent));
}

export function peerHandshakes(random) {
  return {
    async run() {
      const hello = random.chance(0.1) ? { ...HELLO, wantsEncryption: true } : HELLO;
      const { wire } = wireOf(await mutatedFrames(random, [hello, { proof: KEY.toHex(), key: "A".repeat(43) }]));
      return await isAccepted([MalformedError, Refusal], async () => {
        assert.equal(await shakeHands(wire, random.pick(["dialler", "listener"]), HELLO, SECRETS, random), undefined);
      });
    },
  };
}

/** Encrypted frames and their envelopes. */
export function peerMessages(random) {
  return {
    async run() {
      let isHandled = false;
      const { wire } = wireOf(
        await mutatedFrames(random, [random.pick(ENVELOPES)], new Seal(KEY, KEY)),
        new Seal(KEY, KEY),
      );
      const handlers = new Map([["echo", { ...echo, handle: (body) => (isHandled = true, body) }]]);
      const link = new Link(wire, HELLO, { logger, handlers, clusterId: () => "shop", nameOf: () => "node 2" });
      const isAnswered = await isAccepted([KafkaError], () => link.call(echo, {}));
      await link.closed;
      return isHandled || isAnswered;
    },
  };
}

export async function discoveryPackets(random) {
  const seeds = [];
  const socket = Object.assign(new EventEmitter(), {
    bind: (_port, _address, onBound) => queueMicrotask(onBound),
    send(packet, ...rest) {
      seeds.push(packet);
      rest.at(-1)();
    },
    close() {},
  });
  const mdns = multicastDns({ socket, multicast: false });
  let found;
  const attachment = { address: "10.0.0.1", netmask: "255.0.0.0" };
  const beacon = new Beacon(() => mdns, attachment, new Service("shop", 9093), (address) => found = address);
  await new Promise((resolve) => mdns.respond(new Service("shop", 9093).announcement("10.0.0.2"), resolve));
  const [query, announcement] = seeds;
  return {
    run() {
      found = undefined;
      const packet = mutate(random, random.chance(0.2) ? query : announcement);
      socket.emit("message", Buffer.from(packet), { address: "10.0.0.2" });
      assert(!found || (found.host === "10.0.0.2" && found.port > 0));
      return found !== undefined;
    },
    [Symbol.dispose]: () => beacon[Symbol.dispose](),
  };
}
