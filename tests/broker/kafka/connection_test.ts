import assert from "node:assert/strict";
import { handlers } from "../../../broker/kafka/handlers.ts";
import { frameRequest } from "../../../protocol/api.ts";
import { ErrorCode } from "../../../protocol/errors.ts";
import { apiVersionsApi } from "../../../protocol/messages/api_versions.ts";
import { metadataApi } from "../../../protocol/messages/metadata.ts";
import { produceApi } from "../../../protocol/messages/produce.ts";
import { decode, encode, int32 } from "../../../protocol/schema.ts";
import { concat } from "../../../protocol/writer.ts";
import { utf8 } from "../../support/records.ts";
import { simulateBroker } from "../../support/simulated_broker.ts";

const MIB = 1024 * 1024;
const framed = (...bytes) => concat([encode(int32, bytes.length), Uint8Array.from(bytes)]);

Deno.test("every advertised version of every API answers an empty request", async () => {
  using sim = await simulateBroker();
  const { apiKeys } = await sim.client.call(apiVersionsApi, {}, 0);
  assert.equal(apiKeys.length, handlers.length);
  for (const { apiKey, minVersion, maxVersion } of apiKeys) {
    const { api } = handlers.find(({ api }) => api.key === apiKey);
    for (let version = minVersion; version <= maxVersion; version++) await sim.client.call(api, { acks: 1 }, version);
  }
  assert.deepEqual(sim.logged(/ error /), []);
});

Deno.test("an ApiVersions from the future is answered in version 0, on a connection that stays open", async () => {
  using sim = await simulateBroker();
  sim.client.sendBytes(framed(0, 18, 0, 99, 0, 0, 0, 7, 255, 255, 1, 2, 3));
  const response = decode(apiVersionsApi.response, (await sim.client.frames.read()).subarray(4));
  assert.equal(response.errorCode, ErrorCode.UnsupportedVersion);
  assert.deepEqual(response.apiKeys, [{ apiKey: 18, minVersion: 0, maxVersion: apiVersionsApi.maxVersion }]);
  assert.equal(
    (await sim.client.call(apiVersionsApi, { clientSoftwareName: "a", clientSoftwareVersion: "1" })).errorCode,
    0,
  );
});

Deno.test("a malformed frame closes its own connection only, and the log says why", async () => {
  using sim = await simulateBroker();
  for (
    const [bytes, reason] of [
      [encode(int32, -1), /-1 bytes is outside the limit/],
      [encode(int32, 2 ** 31 - 1), /socket.request.max.bytes/],
      [utf8("GET / HTTP/1.1\r\n"), /speaks HTTP/],
      [Uint8Array.of(0x16, 3, 1, 2, 0), /speaks TLS/],
      [framed(), /does not fit/],
      [framed(3, 231, 0, 0, 0, 0, 0, 1, 255, 255), /API 999 is not supported/],
      [framed(0, 1, 0, 3, 0, 0, 0, 1, 255, 255), /Fetch version 3/],
      [framed(0, 3, 0, 1, 0, 0, 0, 1, 255, 255, 127, 255, 255, 255), /count of 2147483647/],
    ]
  ) {
    const stranger = await sim.connect();
    stranger.sendBytes(bytes);
    assert(await stranger.isClosedByBroker());
    assert.match(sim.world.lines.at(-1), reason);
  }
  assert.equal((await sim.client.call(metadataApi, { topics: [] })).brokers.length, 1);
});

Deno.test("mutated requests never harm the broker or another client", async () => {
  using sim = await simulateBroker();
  const { random } = sim.world;
  const sample = (type) => {
    if (type.fields) return Object.fromEntries(type.fields.map((field) => [field.name, sample(field.type)]));
    if (type.element) return Array.from({ length: random.integer(0, 2) }, () => sample(type.element));
    if (type.kind === "string") return random.pick(["", "a", "orders", "__proto__", "\n", "x".repeat(32_767)]);
    if (type.kind.startsWith("int")) return random.pick([-2, -1, 0, 0, 1, 1, 2, 4, 10_000, 2 ** 31 - 1, 2 ** 63]);
    return type.kind === "bool" ? random.chance(0.5) : type.zero;
  };
  await sim.client.createTopic("orders");
  for (let i = 0; i < 3000; i++) {
    const { api } = random.pick(handlers.filter(({ api }) => !/CreateTopics|CreatePartitions/.test(api.name)));
    const header = { version: random.integer(api.minVersion, api.maxVersion), correlationId: i, clientId: null };
    const frame = concat(frameRequest(api, header, sample(api.request)));
    if (random.chance(0.3)) frame[random.integer(8, frame.length - 1)] = random.integer(0, 255);
    using stranger = await sim.connect();
    stranger.sendBytes(frame);
    await sim.sleep(5);
  }
  assert.deepEqual(sim.logged(/ error /).slice(0, 1), []);
  await sim.client.createTopic("after");
});

Deno.test("requests that stall half sent hold up neither small requests nor, for long, large ones", async () => {
  using sim = await simulateBroker({ settings: { "message.max.bytes": 8 * MIB, "socket.request.max.bytes": 9 * MIB } });
  await sim.client.createTopic("orders");
  const stalled = [];
  for (const size of [9 * MIB, ...Array(16).fill(2 * MIB - 4)]) {
    stalled.push(await sim.connect());
    stalled.at(-1).sendBytes(encode(int32, size), new Uint8Array(5000));
  }
  await sim.sleep(10);
  const secondsFor = async (bytes) => {
    const startMs = sim.world.nowMs;
    assert.equal((await sim.client.produce("orders", ["x".repeat(bytes)])).errorCode, 0);
    return (sim.world.nowMs - startMs) / 1000;
  };
  assert(await secondsFor(100) < 0.1);
  assert(await secondsFor(100_000) < 3);
  assert(await secondsFor(7 * MIB) < 3);
  assert(await stalled[0].isClosedByBroker());
});

Deno.test("an idle connection is closed, and one whose request we are holding is not", async () => {
  using sim = await simulateBroker({ settings: { "connections.max.idle.ms": 1000 } });
  await sim.client.createTopic("orders");
  const idle = await sim.connect();
  assert.equal((await sim.client.fetch("orders", 0, { maxWaitMs: 5000 })).errorCode, 0);
  assert(await idle.isClosedByBroker());
});

Deno.test("producers that are always in the middle of a request neither starve another nor are evicted", async () => {
  using sim = await simulateBroker();
  await sim.client.createTopic("orders");
  const topicData = [{ name: "nowhere", partitionData: [{ records: new Uint8Array(600_000) }] }];
  const frame = concat(
    frameRequest(produceApi, { version: 9, correlationId: 1, clientId: null }, { acks: 1, topicData }),
  );
  const producers = await Promise.all(Array.from({ length: 32 }, () => sim.connect()));
  const endAndStartOfNext = concat([frame.subarray(1000), frame.subarray(0, 1000)]);
  for (const producer of producers) producer.sendBytes(frame.subarray(0, 1000));
  await sim.sleep(100);
  const answeredMs = sim.client.produce("orders", ["x".repeat(5000)]).then(() => sim.world.nowMs);
  for (let round = 0; round < 3; round++) {
    await sim.sleep(1500);
    for (const producer of producers) producer.sendBytes(endAndStartOfNext);
  }
  assert(await answeredMs < 2500);
  assert.deepEqual(sim.logged(/Closing the connection/), []);
});

Deno.test("a quick request is answered after the long poll that came before it", async () => {
  using sim = await simulateBroker();
  await sim.client.createTopic("orders");
  const startMs = sim.world.nowMs;
  const fetched = sim.client.fetch("orders", 0, { maxWaitMs: 5000 });
  const described = sim.client.describeTopic("orders");
  // The client refuses a reply with another request's correlation id.
  assert.deepEqual([(await fetched).values, (await described).name], [[], "orders"]);
  assert(sim.world.nowMs - startMs >= 5000);
});
