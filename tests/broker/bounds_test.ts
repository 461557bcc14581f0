/** Fixed limits of docs/limits.md, each at the limit and one past it. Those of memory are tried with their shares. */
import assert from "node:assert/strict";
import { Codec } from "../../protocol/compression/mod.ts";
import { ErrorCode } from "../../protocol/errors.ts";
import { apiVersionsApi } from "../../protocol/messages/api_versions.ts";
import { fetchApi } from "../../protocol/messages/fetch.ts";
import { produceApi } from "../../protocol/messages/produce.ts";
import { encodeBatch } from "../../protocol/records.ts";
import { encode, int32 } from "../../protocol/schema.ts";
import { Site } from "../sim/cluster/site.ts";
import { batchOf } from "../support/records.ts";
import { TransactionalRequests } from "../support/transactions.ts";
import { Member } from "./groups/consumer/member.ts";
import { GroupClient, simulateGroups } from "./groups/wire.ts";
import { brokerWith } from "./http/support.ts";
import { metricsOf } from "./status/support.ts";
import { brokerWithOrders } from "./transactions/support.ts";

const { None } = ErrorCode;
const MIB = 2 ** 20;
const times = (count, make) => Array.from({ length: count }, (_, at) => make(at));
const JSON_BODY = { "content-type": "application/json" };

Deno.test("a cluster of 16 nodes works, and refuses another", async () => {
  using site = await Site.form(16);
  const failure = await site.addBox().start();
  assert.match(failure.message, /already has 16 nodes; decommission/);
  await site.createTopic("orders");
  assert.equal((await site.produce("orders", ["a"])).errorCode, None);
});

Deno.test("a request may be as large as socket.request.max.bytes", async () => {
  using sim = await brokerWith([[]], { settings: { "socket.request.max.bytes": 2 * MIB } });
  const [fitting, larger] = [await sim.connect(), await sim.connect()];
  larger.sendBytes(encode(int32, 2 * MIB + 1));
  assert(await larger.isClosedByBroker());
  assert.equal(sim.logged(/socket.request.max.bytes/).length, 1);
  // ApiVersions 0, from a client without an id.
  const header = Uint8Array.of(0, 18, 0, 0, 0, 0, 0, 1, 255, 255);
  fitting.sendBytes(encode(int32, 2 * MIB), header, new Uint8Array(2 * MIB - header.length));
  assert(!await fitting.isClosedByBroker());
});

Deno.test("a Produce may name 20,000 partitions, and a record may have 10,000 headers", async () => {
  using sim = await brokerWith([[]]);
  const headers = Array(10_000).fill({ key: new Uint8Array(0), value: null });
  const records = encodeBatch([{ key: null, value: null, timestamp: 1, headers }]);
  const produce = (count) => {
    const partitionData = times(count, (index) => ({ index, records: index === 0 ? records : null }));
    return sim.client.call(produceApi, { acks: -1, topicData: [{ name: "orders", partitionData }] }, 12);
  };
  assert.equal((await produce(20_000)).responses[0].partitionResponses[0].errorCode, None);
  await assert.rejects(produce(20_001));
  assert.equal(sim.logged(/names more partitions than a cluster can have/).length, 1);
});

Deno.test("no compressed batch is begun once a Produce has taken 250 ms", async () => {
  using sim = await brokerWith([[], [], [], []]);
  const { clock } = sim.process.host;
  const monotonicMs = clock.monotonicMs.bind(clock);
  let spentMs = 0;
  clock.monotonicMs = () => monotonicMs() + spentMs;
  // Virtual time stands still during a request, so each batch is made to cost some.
  for (const partition of sim.broker.services.replicas.all()) {
    const produce = partition.produce.bind(partition);
    partition.produce = (...args) => {
      spentMs += 249;
      produce(...args);
    };
  }
  const partitionData = [Codec.Gzip, Codec.Gzip, Codec.Gzip, Codec.None]
    .map((codec, index) => ({ index, records: batchOf(["a"], { codec }) }));
  const request = { acks: -1, timeoutMs: 30_000, topicData: [{ name: "orders", partitionData }] };
  const [{ partitionResponses }] = (await sim.client.call(produceApi, request, 12)).responses;
  assert.deepEqual(partitionResponses.map(({ errorCode }) => errorCode), [None, None, ErrorCode.RequestTimedOut, None]);
  assert.equal((await sim.client.produce("orders", partitionData[2].records, { partition: 2 })).baseOffset, 0);
});

Deno.test("the default memory serves 1,500 connections, and not 1,550", async () => {
  using sim = await brokerWith([[]]);
  const greet = async () => (await sim.connect()).call(apiVersionsApi, {}, 0);
  for (let count = 1; count < 1500; count += 100) await Promise.all(times(100, greet));
  await assert.rejects(async () => {
    for (let count = 0; count < 50; count++) await greet();
  });
  assert.equal(sim.logged(/memory for connections is full; raise memory.max.bytes/).length, 1);
  assert.equal((await sim.client.produce("orders", ["a"])).errorCode, None);
});

Deno.test("the default memory holds fetch sessions of 13,000 partitions, and further consumers go without", async () => {
  using sim = await brokerWith(times(100, (at) => at === 0 ? ["a"] : []));
  const partitions = times(100, (partition) => ({ partition, fetchOffset: 0, partitionMaxBytes: MIB }));
  const request = { sessionEpoch: 0, maxBytes: MIB, topics: [{ topic: "orders", partitions }] };
  const open = async () => (await sim.connect()).call(fetchApi, request, 12);
  const replies = await Promise.all(times(145, open));
  const count = replies.filter(({ sessionId }) => sessionId !== 0).length;
  assert(count >= 130 && count < 145, `${count}`);
  assert(replies.every(({ responses }) => responses[0].partitions[0].records.length > 0));
});

Deno.test("a transaction may ask for a timeout of 15 minutes", async () => {
  using sim = await brokerWithOrders();
  await sim.producer();
  const start = (timeoutMs) => sim.outcome(new TransactionalRequests("slow", { timeoutMs }).init());
  assert.deepEqual([await start(900_000), await start(900_001)], ["None", "InvalidTransactionTimeout"]);
});

Deno.test("a member may have 10,000 topic names, an id of 255 characters and a pattern of 2,000", async () => {
  using sim = await simulateGroups();
  const join = async (memberId, fields?) => (await new Member(sim, memberId).send(fields)).errorCode;
  assert.equal(await join("a", { subscribedTopicNames: times(10_000, (at) => `topic-${at}`) }), None);
  assert.equal(await join("m".repeat(255)), None);
  assert.equal(await join("b", { subscribedTopicRegex: "t".repeat(2000) }), None);
  assert.equal(await join("c", { subscribedTopicRegex: "t".repeat(2001) }), ErrorCode.InvalidRegularExpression);
  assert.equal(await join("d", { subscribedTopicRegex: "t{1000}".repeat(9) }), None);
});

Deno.test("a classic member may have nearly 1 MiB of metadata", async () => {
  using sim = await simulateGroups();
  const protocols = [{ name: "range", metadata: new Uint8Array(MIB - 4096) }];
  assert.equal((await new GroupClient(sim).join({ protocols })).errorCode, None);
});

Deno.test("an envelope may have 8 MiB, and another JSON body 1 MiB", async () => {
  using sim = await brokerWith([[]]);
  const bodies = [
    ["/topics/orders", { records: times(10, () => ({ value: "x".repeat(800_000) })) }, 8 * MIB],
    ["/topics", { name: "sales" }, MIB],
  ];
  for (const [path, json, bytes] of bodies) {
    const named = new RegExp(`over the limit of ${bytes} bytes`);
    await sim.http.refuses(41301, named, "POST", path, JSON.stringify(json).padEnd(bytes + 1), JSON_BODY);
    await sim.http.post(path, JSON.stringify(json).padEnd(bytes), JSON_BODY);
  }
  assert.equal((await sim.client.readAll("orders")).length, 10);
});

Deno.test("an envelope may have nearly 250,000 JSON values", async () => {
  using sim = await brokerWith([[]]);
  const envelopeOf = (count) => ({ records: [{ value: Array(count).fill(0) }] });
  await sim.http.post("/topics/orders", envelopeOf(249_990), JSON_BODY);
  await sim.http.refuses(41301, /250000 JSON values/, "POST", "/topics/orders", envelopeOf(250_000), JSON_BODY);
});

Deno.test("a read waits for 60 s, returns 2 MiB and leases for an hour at most", async () => {
  using sim = await brokerWith([[]]);
  const path = "/topics/orders/records?format=text";
  const startMs = sim.world.nowMs;
  await sim.http.get(`${path}&timeout=600000`);
  assert.equal(Math.round((sim.world.nowMs - startMs) / 1000), 60);

  for (let count = 0; count < 30; count++) await sim.client.produce("orders", ["x".repeat(100_000)]);
  const countFor = async (bytes) => (await sim.http.get(`${path}&max_bytes=${bytes}`)).records.length;
  const count = await countFor(2 * MIB);
  assert(count === 20 || count === 21, `${count}`);
  assert.equal(await countFor(20 * MIB), count);

  await sim.http.get(`${path}&group=office&lease=3600000`);
  await sim.http.refuses(40001, /lease.*3600000/, "GET", `${path}&group=office&lease=3600001`);
});

Deno.test("the metrics show the 1,000 busiest topics, and count the rest", async () => {
  using sim = await brokerWith([[]]);
  for (let at = 0; at < 1001; at++) await sim.http.post(`/topics/topic-${at}/records`, at === 500 ? "a" : "more");
  const samples = await metricsOf(sim);
  const shown = new Set(Object.keys(samples).flatMap((name) => name.match(/topic-\d+/) ?? []));
  assert.deepEqual([shown.size, shown.has("topic-500")], [1000, false]);
  assert.equal(samples['rivulet_omitted_series{of="topic"}'], 1);
});
