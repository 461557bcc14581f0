import assert from "node:assert/strict";
import { realBroker } from "../../support/real.ts";
import { brokerWith } from "./support.ts";

/** 34 replies with one of these fill the room. */
const VALUE = "x".repeat(1_000_000);
const PAGE = "/topics/orders/records?format=text";
const EVENTS = { accept: "text/event-stream" };

async function openMany(count, open) {
  const replies = [];
  while (replies.length < count) replies.push(await open());
  return replies;
}

async function newConsumer({ post }, group) {
  await post(`/consumers/${group}`, { "name": "c", "format": "text", "auto.offset.reset": "earliest" });
  await post(`/consumers/${group}/instances/c/subscription`, { topics: ["orders"] });
  return `/consumers/${group}/instances/c/records`;
}

let groupCount = 0;
const WAYS = {
  "a topic's page": ({ send }) => send("GET", PAGE),
  "a stream": ({ send }) => send("GET", `${PAGE}&limit=1`, undefined, EVENTS),
  "a partition's page": ({ send }) => send("GET", "/topics/orders/partitions/0/records"),
  "one value": ({ send }) => send("GET", "/topics/orders/partitions/0/records/0"),
  "a consumer's page": async (http) => http.send("GET", await newConsumer(http, `g${groupCount++}`)),
};

for (const [way, open] of Object.entries(WAYS)) {
  Deno.test(`of readers that never take ${way}, the oldest are cut off to make room`, async () => {
    using sim = await brokerWith([[VALUE]]);
    const replies = await openMany(40, () => open(sim.http));
    assert.equal((await sim.http.get(PAGE)).records[0].value, VALUE);
    const lengths = await Promise.all(replies.map(async (reply) => (await reply.bytes()).length));
    assert.deepEqual([lengths[0], lengths.at(-1) >= VALUE.length], [0, true]);
    assert(lengths.reduce((sum, length) => sum + length) <= 32 * 1024 * 1024);
  });
}

Deno.test("readers that keep moving are not cut off, and a read that finds no room loses nothing", async () => {
  using sim = await brokerWith([[VALUE]]);
  const records = await newConsumer(sim.http, "patient");
  const replies = await openMany(34, () => sim.http.send("GET", PAGE));
  const readings = replies.map(async ({ body, headers }) => {
    let length = 0;
    for await (const chunk of body) {
      length += chunk.length;
      await sim.sleep(1000);
    }
    assert.equal(length, Number(headers.get("content-length")));
  });
  await sim.http.refuses(50301, /readers that are slow/, "GET", records);
  assert.equal((await sim.http.post("/topics/orders", { records: [{ value: "YQ==" }] })).offsets[0].offset, 1);
  assert.equal((await sim.http.get(records))[0].offset, 0);
  await Promise.all(readings);
});

Deno.test("readers that trickle make room after 30 s", async () => {
  using sim = await brokerWith([[VALUE]]);
  const readers = (await openMany(34, () => sim.http.send("GET", PAGE))).map(({ body }) => body.getReader());
  for (let round = 0; round < 8; round++) {
    await sim.sleep(4000);
    for (const reader of readers) await reader.read();
  }
  const startMs = sim.world.nowMs;
  assert.equal((await sim.http.get(PAGE)).records.length, 1);
  assert(sim.world.nowMs - startMs < 1000);
  assert.deepEqual([(await readers[0].read()).done, (await readers[1].read()).done], [true, false]);
});

Deno.test("a reader that has gone holds nothing, nor does HEAD", async () => {
  using sim = await brokerWith([[VALUE]]);
  const startMs = sim.world.nowMs;
  for (const headers of [{}, EVENTS]) {
    await openMany(35, async () => (await sim.http.send("GET", PAGE, undefined, headers)).body.cancel());
    await openMany(35, () => sim.http.send("HEAD", PAGE, undefined, headers));
  }
  assert(sim.world.nowMs - startMs < 4000);
});

Deno.test("over a real socket, a reply that was cut short is an error to its reader", async () => {
  await using broker = await realBroker({ "message.max.bytes": 30_000_000 });
  const client = await broker.connect();
  await client.createTopic("orders");
  // Far more than the kernel's buffers take.
  const value = VALUE.repeat(20);
  assert.equal((await client.produce("orders", [value])).errorCode, 0);
  const [first, second, third] = await openMany(
    3,
    () => fetch(`${broker.httpUrl}/topics/orders/partitions/0/records/0`),
  );
  await assert.rejects(first.bytes());
  for (const reply of [second, third]) assert.equal((await reply.bytes()).length, value.length);
});
