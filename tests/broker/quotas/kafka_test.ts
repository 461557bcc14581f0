import assert from "node:assert/strict";
import { Image } from "../../../broker/metadata/image.ts";
import { quotaOf } from "../../../broker/metadata/quotas.ts";
import { Cleanup } from "../../../host/async.ts";
import { frameRequest } from "../../../protocol/api.ts";
import { ErrorCode } from "../../../protocol/errors.ts";
import { FrameReader } from "../../../protocol/frames.ts";
import { alterClientQuotasApi } from "../../../protocol/messages/alter_client_quotas.ts";
import { describeClientQuotasApi } from "../../../protocol/messages/describe_client_quotas.ts";
import { fetchApi } from "../../../protocol/messages/fetch.ts";
import { produceApi } from "../../../protocol/messages/produce.ts";
import { concat } from "../../../protocol/writer.ts";
import { batchOf } from "../../support/records.ts";
import { brokerWith } from "../http/support.ts";
import { assertWithin, entryOf, secondsFor, setQuota, tryQuota, write } from "./support.ts";

const CHATTY = { "client-id": "chatty" };
const LEAST_MEMORY = { "memory.max.bytes": 96 * 1024 * 1024 };

Deno.test("the most specific quota applies, in Kafka's order", () => {
  const order = ["ana", null, undefined]
    .flatMap((user) => ["till", null, undefined].map((clientId) => ({ user, clientId }))).slice(0, -1);
  const records = order.map((entity, at) => ({
    kind: "quota",
    quota: { entity, rates: { producer_byte_rate: at + 1 } },
  }));
  const find = (from, user, clientId, key = "producer_byte_rate") =>
    quotaOf(Image.of(records.slice(from)), key, { user, clientId });
  assert.deepEqual(order.map((_, at) => find(at, "ana", "till").bytesPerSecond), [1, 2, 3, 4, 5, 6, 7, 8]);
  assert.equal(find(0, "ana", "till", "consumer_byte_rate"), undefined);
  const shares = (user, clientId) =>
    order.map((_, at) => find(at, "ana", "till").sharedBy === find(at, user, clientId)?.sharedBy);
  assert.deepEqual(shares("ana", "other"), [false, false, true, false, false, true, false, false]);
  assert.deepEqual(shares("bo", "till"), [false, false, false, false, false, false, true, true]);
});

Deno.test("quotas are kept, described and removed, and those without effect are refused", async () => {
  using sim = await brokerWith([[]]);
  const describe = async (components = [], strict = false) =>
    (await sim.client.call(describeClientQuotasApi, { components, strict })).entries
      .map(({ entity, values }) => [...entity.map((it) => it.entityName), ...values.map((it) => it.value)]);
  await setQuota(sim.client, { user: "ana" }, { producer_byte_rate: 1, consumer_byte_rate: 2 });
  await setQuota(sim.client, { user: "ana", "client-id": null }, { producer_byte_rate: 3 });
  await setQuota(sim.client, CHATTY, { producer_byte_rate: 2 ** 63 });
  await tryQuota(sim.client, { user: "bo" }, { producer_byte_rate: 1 }, { validateOnly: true });
  for (
    const [entity, rates, message] of [
      [CHATTY, { request_percentage: 50 }, /not "request_percentage"/],
      [{ ip: "10.0.0.1" }, { connection_creation_rate: 1 }, /not for "ip"/],
      [CHATTY, { producer_byte_rate: 0 }, /whole number/],
      [CHATTY, { producer_byte_rate: 1.5 }, /whole number/],
      [CHATTY, { producer_byte_rate: NaN }, /whole number/],
      [{}, { producer_byte_rate: 1 }, /needs a user/],
      [{ user: "x".repeat(256) }, { producer_byte_rate: 1 }, /1 to 255/],
    ]
  ) {
    const { errorCode, errorMessage } = await tryQuota(sim.client, entity, rates);
    assert.equal(errorCode, ErrorCode.InvalidRequest);
    assert.match(errorMessage, message);
  }
  await sim.cutPowerAndRestart();
  assert.deepEqual(await describe(), [["ana", 1, 2], ["ana", null, 3], ["chatty", 2 ** 63]]);
  assert.deepEqual(await describe([{ entityType: "user", matchType: 0, match: "ana" }], true), [["ana", 1, 2]]);
  assert.deepEqual(await describe([{ entityType: "client-id", matchType: 1, match: null }]), [["ana", null, 3]]);
  await setQuota(sim.client, { user: "ana" }, { producer_byte_rate: null, consumer_byte_rate: null });
  assert.equal((await describe()).length, 2);
});

Deno.test("there can be 2,000 quotas", async () => {
  using sim = await brokerWith([[]]);
  const entries = Array.from({ length: 2001 }, (_, at) => entryOf({ user: `u${at}` }, { producer_byte_rate: 1 }));
  const refused = (await sim.client.call(alterClientQuotasApi, { entries })).entries.filter((it) => it.errorCode);
  assert.deepEqual(refused.map((it) => it.errorCode), [ErrorCode.PolicyViolation]);
  await setQuota(sim.client, { user: "u0" }, { producer_byte_rate: 2 });
});

Deno.test("a producer that ignores its throttle time is held to its rate, and slows no other", async () => {
  using sim = await brokerWith([[]]);
  await setQuota(sim.client, CHATTY, { producer_byte_rate: 10_000 });
  const chatty = await sim.connect("chatty");
  assert.equal(await write(chatty, 90_000), 0);
  assertWithin(await write(chatty, 30_000), 1900, 2100);
  const flood = secondsFor(sim.clientHost, () => Promise.all(Array.from({ length: 10 }, () => write(chatty, 20_000))));
  await sim.sleep(5000);
  assertWithin(await secondsFor(sim.clientHost, () => write(sim.client, 500_000)), 0, 0.5);
  assertWithin(await flood, 19, 21);
  assert.equal((await sim.client.readAll("orders")).length, 13);
});

Deno.test("a producer that connects anew for each request is slowed too", async () => {
  using sim = await brokerWith([[]]);
  await setQuota(sim.client, { "client-id": null }, { producer_byte_rate: 1000 });
  const seconds = await secondsFor(sim.clientHost, async () => {
    for (let run = 0; run < 20; run++) {
      using script = await sim.connect("script");
      await write(script, 2000);
    }
  });
  assertWithin(seconds, 28, 32);
});

Deno.test("a muted producer outlasts the idle limit, and goes on as soon as its quota is removed", async () => {
  using sim = await brokerWith([[]], { settings: { "connections.max.idle.ms": 10_000 } });
  await setQuota(sim.client, CHATTY, { producer_byte_rate: 1 });
  const chatty = await sim.connect("chatty");
  assert.equal(await write(chatty, 50_000), 300_000);
  const next = write(chatty, 50_000);
  await sim.sleep(60_000);
  await setQuota(await sim.connect(), CHATTY, { producer_byte_rate: null });
  assertWithin(await secondsFor(sim.clientHost, () => next), 0, 1.1);
});

/** Sends all of its requests at once and wants no reply, as a script does that then exits. */
async function sendAndForget(sim, count, bytes) {
  const script = await sim.connect("chatty");
  const topicData = [{ name: "orders", partitionData: [{ index: 0, records: batchOf(["1".repeat(bytes)]) }] }];
  const header = { version: 9, correlationId: 1, clientId: "chatty" };
  const frame = concat(frameRequest(produceApi, header, { acks: 0, topicData }));
  script.sendBytes(concat(Array(count).fill(frame)));
  await sim.sleep(20);
  return script;
}

Deno.test("what muted producers have sent ahead is counted and bounded, and stored in the end", async () => {
  using sim = await brokerWith([[]], { settings: LEAST_MEMORY });
  await setQuota(sim.client, CHATTY, { producer_byte_rate: 1 });
  const { requests } = sim.broker.services.memory.shares;
  const buffered = FrameReader.prototype.buffered;
  const buffers = new Map();
  using _restore = new Cleanup(() => FrameReader.prototype.buffered = buffered);
  FrameReader.prototype.buffered = function () {
    const frame = buffered.call(this);
    if (frame?.length > 100_000) buffers.set(this, frame.buffer);
    return frame;
  };
  for (let run = 0; run < 30; run++) await sendAndForget(sim, 5, 150_000);
  const heldBytes = new Set(buffers.values()).values().reduce((sum, { byteLength }) => sum + byteLength, 0);
  assert(heldBytes < requests.limitBytes / 2, `${heldBytes}`);
  assert(requests.usedBytes > 0);
  assert((await secondsFor(sim.clientHost, () => write(sim.client, 500_000))) < 0.1);

  await setQuota(sim.client, CHATTY, { producer_byte_rate: null });
  await sim.sleep(3000);
  assert.equal(sim.broker.services.replicas.partition("orders", 0).log.endOffset, 151);
  assert.equal(requests.usedBytes, 0);
});

Deno.test("muted connections make room for a new client", async () => {
  using sim = await brokerWith([[]], { settings: LEAST_MEMORY });
  await setQuota(sim.client, CHATTY, { producer_byte_rate: 1 });
  sim.client.close();
  const { connections } = sim.broker.services.memory.shares;
  while (connections.fits(9 * 1024)) (await sendAndForget(sim, 3, 500)).close();
  await sim.sleep(11_000);
  await write(await sim.connect("till"), 100);
});

Deno.test("a consumer is held to its rate, in small steps, however often it connects", async () => {
  using sim = await brokerWith([[]]);
  for (let i = 0; i < 100; i++) await write(sim.client, 4000);
  await setQuota(sim.client, { user: "ANONYMOUS" }, { consumer_byte_rate: 10_000 });
  const throttleTimes = [];
  const seconds = await secondsFor(sim.clientHost, async () => {
    for (let fetchOffset = 0; fetchOffset < 100; fetchOffset += 2) {
      using client = await sim.connect(`run-${fetchOffset}`);
      const topics = [{ topic: "orders", partitions: [{ partition: 0, fetchOffset, partitionMaxBytes: 1 << 20 }] }];
      const { responses, throttleTimeMs } = await client.call(fetchApi, { topics }, 12);
      assertWithin(responses[0].partitions[0].records.length, 8000, 10_000);
      throttleTimes.push(throttleTimeMs);
    }
  });
  assertWithin(seconds, 29, 31);
  assert.equal(throttleTimes[0], 0);
  assertWithin(throttleTimes.at(-1), 700, 900);
});
