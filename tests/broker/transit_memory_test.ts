import assert from "node:assert/strict";
import * as fc from "fast-check";
import { isJson } from "../../broker/base/json_syntax.ts";
import { Codec } from "../../protocol/compression/mod.ts";
import { ErrorCode } from "../../protocol/errors.ts";
import { apiVersionsApi } from "../../protocol/messages/api_versions.ts";
import { encode, int32 } from "../../protocol/schema.ts";
import { RIVULET_FROM_SOURCE, startRivulet } from "../../scripts/harness/brokers.ts";
import { until } from "../chaos/until.ts";
import { Site } from "../sim/cluster/site.ts";
import { realBroker } from "../support/real.ts";
import { batchOf } from "../support/records.ts";
import { brokerWith, httpOf, NDJSON } from "./http/support.ts";

const MIB = 1024 * 1024;
/** It leaves 4.5 MiB for requests, 2.9 MiB for replies and 2.2 MiB for connections. */
const LEAST_MEMORY = { "memory.max.bytes": 96 * MIB, "message.max.bytes": 20 * MIB };
const times = (count, make) => Array.from({ length: count }, (_, i) => make(i));
const encoder = new TextEncoder();
const chunked = (text) => ReadableStream.from([encoder.encode(text)]);

Deno.test("HTTP writes to an offline partition are bounded, and hold up no other write", async () => {
  using site = await Site.form(3);
  await site.createTopic("offline", { replicationFactor: 1 });
  await site.createTopic("orders");
  const lost = site.leader("offline");
  await lost.stop();
  await site.sleep(5000);
  const box = site.leader("orders");
  const http = httpOf(box.machine);
  const { requests } = box.broker.services.memory.shares;
  const post = (topic, body, headers?) => http.call("POST", `/topics/${topic}/records`, body, headers);

  const stuck = [
    ...times(160, () => post("offline", chunked("hi"))),
    ...times(40, () => post("offline", "x".repeat(500_000))),
    ...times(10, () => post("offline", chunked(`"${"x".repeat(100_000)}"\n`.repeat(3)), NDJSON)),
  ];
  await site.sleep(1000);
  assert(requests.usedBytes > MIB && requests.usedBytes < requests.limitBytes / 8, `${requests.usedBytes}`);
  const startMs = site.world.nowMs;
  const answers = await Promise.all(times(20, () => post("orders", "y".repeat(500_000))));
  assert.deepEqual(new Set(answers.map(({ status }) => status)), new Set([200]));
  assert(site.world.nowMs - startMs < 1000);

  const refusals = await Promise.all(stuck);
  assert(refusals.every(({ status }) => status === 503));
  assert(refusals.some(({ body }) => /memory.max.bytes/.test(body.message)));
  assert.equal(requests.usedBytes, 0);
});

Deno.test("small HTTP writes to an offline partition do not pile up either", async () => {
  using site = await Site.form(3, { settings: LEAST_MEMORY });
  await site.createTopic("offline", { replicationFactor: 1 });
  const lost = site.leader("offline");
  await lost.stop();
  await site.sleep(5000);
  const http = httpOf(site.boxes.find((box) => box !== lost).machine);
  const refusals = [];
  const posts = times(700, async () => {
    refusals.push(await http.call("POST", "/topics/offline/records", "x".repeat(7000)));
  });
  await site.sleep(1000);
  assert(refusals.length > 100, `${refusals.length} were refused at once`);
  assert.match(refusals[0].body.message, /memory.max.bytes/);
  await Promise.all(posts);
});

Deno.test("what is very large is refused for as long as the process has no room for it", async () => {
  using sim = await brokerWith([[]], { settings: LEAST_MEMORY });
  const { host, memory } = sim.broker.services;
  let roomBytes = 0;
  host.resident = { roomBytes: () => roomBytes, makeRoom: (bytes) => bytes <= roomBytes };
  const value = "x".repeat(5 * MIB);
  const packed = batchOf([value], { codec: Codec.Gzip });
  const { errorCode, errorMessage } = await sim.client.produce("orders", packed);
  assert.deepEqual([errorCode, /memory.max.bytes/.test(errorMessage)], [ErrorCode.NotEnoughReplicas, true]);
  await assert.rejects((await sim.connect()).produce("orders", [value]));
  await sim.http.refuses(50301, /memory.max.bytes/, "POST", "/topics/orders/records", value.slice(2 * MIB));
  assert.equal(memory.conditions[0].kind, "memory-full");
  assert.equal((await sim.client.produce("orders", ["x".repeat(MIB)])).baseOffset, 0);

  roomBytes = 6 * MIB;
  assert.equal((await sim.client.produce("orders", packed)).baseOffset, 1);
  assert.equal((await sim.client.produce("orders", [value])).baseOffset, 2);
});

Deno.test("unfinished requests hold up no small one, and large ones all get their turn", async () => {
  using sim = await brokerWith([[]], { settings: LEAST_MEMORY });
  const { requests } = sim.broker.services.memory.shares;
  for (let i = 0; i < 5; i++) (await sim.connect()).sendBytes(encode(int32, MIB + 1), new Uint8Array(MIB));
  await sim.sleep(100);
  assert(requests.usedBytes <= requests.limitBytes / 2);
  const startMs = sim.world.nowMs;
  assert.equal((await sim.client.produce("orders", ["x".repeat(16_000)])).errorCode, 0);
  assert(sim.world.nowMs - startMs < 100);

  const write = async () => (await (await sim.connect()).produce("orders", ["x".repeat(1_000_000)])).errorCode;
  assert.deepEqual(await Promise.all(times(10, write)), Array(10).fill(0));
  await sim.sleep(100);
  assert.equal(requests.usedBytes, 0);
});

Deno.test("a record that memory can never hold is refused by the setting's name, and its client carries on", async () => {
  using sim = await brokerWith([[]], { settings: LEAST_MEMORY });
  const { maxBatchBytes } = sim.broker.services.requestMemory;
  const tooLong = "x".repeat(maxBatchBytes + 10_000);
  for (const batch of [[tooLong], [tooLong.slice(10_000)], batchOf([tooLong], { codec: Codec.Gzip })]) {
    const { errorCode, errorMessage } = await sim.client.produce("orders", batch);
    assert.deepEqual([errorCode, /memory.max.bytes/.test(errorMessage)], [ErrorCode.MessageTooLarge, true]);
  }
  await sim.http.refuses(41301, /memory.max.bytes/, "POST", "/topics/orders/records", chunked(tooLong));
  await sim.http.refuses(41301, /memory.max.bytes/, "POST", "/topics/orders", chunked(tooLong.slice(6 * MIB)));
  assert.equal((await sim.client.produce("orders", [tooLong.slice(11_000)])).baseOffset, 0);

  const other = await sim.connect();
  other.sendBytes(encode(int32, 20 * MIB), new Uint8Array(MIB).fill(1));
  assert(await other.isClosedByBroker());
  assert.equal(sim.logged(/can never fit.*memory.max.bytes/).length, 1);
});

Deno.test("the retry of a batch that was stored with more memory gets its offset, not a refusal", async () => {
  using sim = await brokerWith([["first"]], { settings: { "message.max.bytes": 20 * MIB } });
  const batchAt = (baseSequence) =>
    batchOf(["x".repeat(5 * MIB), "y".repeat(5 * MIB)], { producerId: 7, producerEpoch: 0, baseSequence });
  assert.equal((await sim.client.produce("orders", batchAt(0))).baseOffset, 1);
  await sim.restart(LEAST_MEMORY);
  const { errorCode, baseOffset } = await sim.client.produce("orders", batchAt(0));
  assert.deepEqual([errorCode, baseOffset], [ErrorCode.None, 1]);
  assert.equal((await sim.client.produce("orders", batchAt(2))).errorCode, ErrorCode.MessageTooLarge);
  assert.equal((await sim.client.produce("orders", ["last"])).baseOffset, 3);
});

Deno.test("records that were stored with more memory are read in every format, one at a time", async () => {
  using sim = await brokerWith([[]], { settings: { "message.max.bytes": 20 * MIB } });
  const text = `é"😀\r\n${"x".repeat(1000)}`.repeat(3000);
  const json = JSON.stringify([text, { n: -1.5e3 }], null, 1);
  const huge = "x".repeat(10 * MIB);
  for (const value of [text, json, huge]) await sim.client.produce("orders", [value]);
  await sim.http.post("/topics/orders/records", new Uint8Array(3 * MIB).fill(0xff));
  await sim.restart(LEAST_MEMORY);
  const { requests, replies } = sim.broker.services.memory.shares;
  assert(sim.broker.services.requestMemory.maxBatchBytes < huge.length);

  const path = (offset) => `/topics/orders/records?partition=0&offset=${offset}&limit=1`;
  const records = await Promise.all(times(4, async (offset) => (await sim.http.get(path(offset))).records[0]));
  assert.deepEqual(records.map(({ value_format }) => value_format), ["text", undefined, "text", "binary"]);
  assert(records[0].value === text && records[1].value[0] === text && records[2].value === huge);
  assert(records[3].value === "/".repeat(4 * MIB));
  const events = await (await sim.http.send("GET", path(1), undefined, { accept: "text/event-stream" })).text();
  const lines = events.split("\n").filter((line) => line.startsWith("data: ")).map((line) => line.slice(6));
  assert(JSON.parse(lines.join("\n")).value[0] === text);
  assert((await (await sim.http.send("GET", "/topics/orders/partitions/0/records/2")).text()) === huge);
  assert((await (await sim.connect()).fetch("orders", 2)).values[0] === huge);

  const stalled = await sim.http.send("GET", path(2));
  assert.equal((await sim.http.get(path(0))).records.length, 1);
  assert.equal((await stalled.bytes()).length, 0);
  assert.deepEqual([requests.usedBytes, replies.usedBytes], [0, 0]);
});

Deno.test("long text counts as JSON exactly where JSON.parse takes it", () => {
  const parses = (text) => {
    try {
      return JSON.parse(text) !== undefined;
    } catch {
      return false;
    }
  };
  const edit = fc.constantFrom("", ...'"\\,:[]{} \n0-.eu');
  fc.assert(
    fc.property(fc.json(), fc.nat(), fc.nat(2), edit, (json, position, cut, insert) => {
      const at = position % json.length;
      const text = json.slice(0, at) + insert + json.slice(at + cut);
      assert.equal(isJson(encoder.encode(text)), parses(text), text);
    }),
    { numRuns: 3000 },
  );
});

Deno.test("at the memory for connections, idle ones make room and busy ones stay", async () => {
  using sim = await brokerWith([[]], { settings: LEAST_MEMORY });
  const greet = async () => {
    const client = await sim.connect();
    await client.call(apiVersionsApi, {});
    return client;
  };
  const { connections } = sim.broker.services.memory.shares;
  const sending = await sim.connect();
  sending.sendBytes(encode(int32, MIB), new Uint8Array(1000));
  const crowd = [];
  while (connections.fits(9 * 1024)) crowd.push(await greet());
  assert(crowd.length > 250);
  assert(await (await sim.connect()).isClosedByBroker());
  assert.equal(sim.logged(/memory for connections is full; raise memory.max.bytes/).length, 1);

  await sim.sleep(11_000);
  await sim.client.produce("orders", ["a"]);
  await greet();
  assert(await crowd[0].isClosedByBroker());
  assert(sim.broker.services.memory.shares.requests.usedBytes > 0, "a request that is arriving keeps its connection");
  for (const client of [sim.client, crowd[1]]) assert.equal((await client.produce("orders", ["b"])).errorCode, 0);
});

/** Sends a GET on a connection of its own, which stays open. */
async function leak(sockets, url, path) {
  const socket = sockets.use(await Deno.connect({ hostname: "127.0.0.1", port: Number(new URL(url).port) }));
  await socket.write(encoder.encode(`GET ${path} HTTP/1.1\r\nHost: box\r\n\r\n`));
  return socket;
}

async function replyOn(socket) {
  const buffer = new Uint8Array(4096);
  return new TextDecoder().decode(buffer.subarray(0, await socket.read(buffer) ?? 0));
}

Deno.test("leaked HTTP connections are closed before the descriptors run out, and a long poll is not", async () => {
  await using broker = await startRivulet({
    command: ["sh", "-c", 'ulimit -n 256 && exec "$@"', "sh", ...RIVULET_FROM_SOURCE],
  });
  const post = async () =>
    (await fetch(`${broker.httpUrl}/topics/orders/records`, { method: "POST", body: "1" })).json();
  await post();
  using sockets = new DisposableStack();
  const poll = await leak(sockets, broker.httpUrl, "/topics/orders/partitions/0/records?offset=1&timeout=60000");
  for (let i = 0; i < 300; i++) {
    assert.match(await replyOn(await leak(sockets, broker.httpUrl, "/healthz")), /200 OK/);
  }
  await until("a write", async () => (await post().catch(() => ({}))).offset === 1);
  assert.match(await replyOn(poll), /"offset":1/);
  assert.match((await broker.stop()).stderr, /Closing idle HTTP connections.*ulimit -n/);
});

Deno.test("while too many HTTP connections are in use, a new one is refused, but not a probe", async () => {
  await using broker = await realBroker(LEAST_MEMORY);
  await (await broker.connect()).createTopic("orders");
  using sockets = new DisposableStack();
  const ask = async (path) => replyOn(await leak(sockets, broker.httpUrl, path));
  await until("a refusal", async () => {
    for (let i = 0; i < 20; i++) await leak(sockets, broker.httpUrl, "/topics/orders/records?timeout=60000");
    return /503 [^]*memory.max.bytes/.test(await ask("/topics"));
  });
  assert.match(await ask("/healthz"), /200 OK/);
});
