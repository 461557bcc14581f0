import assert from "node:assert/strict";
import { realBroker } from "../../support/real.ts";
import { brokerWith } from "./support.ts";

const VALUE = "x".repeat(1_000_000);
/** So many replies with that value fill the room. */
const FULL_COUNT = 13;
const PAGE = "/topics/orders/records?format=text";
const EVENTS = { accept: "text/event-stream" };

async function openMany(count, open) {
  const replies = [];
  while (replies.length < count) replies.push(await open());
  return replies;
}

async function newConsumer({ post }, group, options = {}) {
  await post(`/consumers/${group}`, { "name": "c", "format": "text", "auto.offset.reset": "earliest", ...options });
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
    const replies = await openMany(FULL_COUNT + 6, () => open(sim.http));
    assert.equal((await sim.http.get(PAGE)).records[0].value, VALUE);
    const lengths = await Promise.all(replies.map((reply) => reply.bytes().then(({ length }) => length, () => 0)));
    assert.deepEqual([lengths[0], lengths.at(-1) >= VALUE.length], [0, true]);
    assert(lengths.reduce((sum, length) => sum + length) < FULL_COUNT * VALUE.length);
  });
}

Deno.test("readers that keep moving are not cut off, and a read that finds no room loses nothing", async () => {
  using sim = await brokerWith([[VALUE]]);
  const records = await newConsumer(sim.http, "patient");
  const replies = await openMany(FULL_COUNT, () => sim.http.send("GET", PAGE));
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
  const readers = (await openMany(FULL_COUNT, () => sim.http.send("GET", PAGE))).map(({ body }) => body.getReader());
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
    await openMany(FULL_COUNT + 1, async () => (await sim.http.send("GET", PAGE, undefined, headers)).body.cancel());
    await openMany(FULL_COUNT + 1, () => sim.http.send("HEAD", PAGE, undefined, headers));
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
  const [first, second] = await openMany(
    2,
    () => fetch(`${broker.httpUrl}/topics/orders/partitions/0/records/0`),
  );
  await assert.rejects(first.bytes());
  assert.equal((await second.bytes()).length, value.length);
});

Deno.test("over a real socket, a stream that was cut short is an error, and a consumer that hangs up misses nothing", async () => {
  await using broker = await realBroker({ "message.max.bytes": 30_000_000 });
  const client = await broker.connect();
  await client.createTopic("orders");
  assert.equal((await client.produce("orders", [VALUE.repeat(20)])).errorCode, 0);
  const post = async (path, body) =>
    (await fetch(broker.httpUrl + path, { method: "POST", body: JSON.stringify(body) })).text();
  const records = broker.httpUrl + await newConsumer({ post }, "hasty", { "auto.commit.enable": false });

  const stream = await fetch(`${broker.httpUrl}${PAGE}&limit=1`, { headers: EVENTS });
  const page = await fetch(records);
  await assert.rejects(stream.bytes());
  await page.body.cancel();
  assert.equal((await (await fetch(`${records}?timeout=5000`)).json())[0]?.offset, 0);
});

async function brokerWithPages(count) {
  const sim = await brokerWith([[]]);
  await openMany(count, () => sim.client.produce("orders", [VALUE]));
  return sim;
}

/** Leaves no room, until those readers are cut off. */
function fillRoom({ http }) {
  return openMany(FULL_COUNT, () => http.send("GET", PAGE));
}

for (const commitsItself of [true, false]) {
  Deno.test(`a consumer that is cut off gets that page again, with auto.commit.enable=${commitsItself}`, async () => {
    using sim = await brokerWithPages(3);
    const records = await newConsumer(sim.http, "slow", { "auto.commit.enable": commitsItself });
    const nextOffsets = async () => (await sim.http.get(records)).map(({ offset }) => offset);
    assert.deepEqual(await nextOffsets(), [0]);
    const slow = await sim.http.send("GET", records);
    await fillRoom(sim);
    assert.equal((await slow.bytes()).length, 0);
    assert.deepEqual([await nextOffsets(), await nextOffsets()], [[1], [2]]);
  });
}

Deno.test("a consumer gets a page again that it gave up on, or asked for with HEAD, but not one that it took", async () => {
  using sim = await brokerWithPages(2);
  const records = await newConsumer(sim.http, "hasty");
  await sim.http.send("HEAD", records);
  const first = (await sim.http.send("GET", records)).body.getReader();
  await first.read();
  await first.cancel();

  const { body, headers } = await sim.http.send("GET", records);
  const second = body.getReader();
  let text = "";
  while (text.length < Number(headers.get("content-length"))) {
    text += new TextDecoder().decode((await second.read()).value);
  }
  await second.cancel();
  assert.deepEqual([JSON.parse(text)[0].offset, (await sim.http.get(records))[0].offset], [0, 1]);
});

Deno.test("a page that is lost does not undo a seek that came after it", async () => {
  using sim = await brokerWith([[VALUE]]);
  const records = await newConsumer(sim.http, "skipping");
  const { body } = await sim.http.send("GET", records);
  await sim.http.post(records.replace("records", "positions/end"), { partitions: [] });
  await body.cancel();
  assert.deepEqual(await sim.http.get(records), []);
});

Deno.test("a stream that is cut off fails, and shows no id before the whole of its record", async () => {
  using sim = await brokerWith([[VALUE]]);
  const reader = (await sim.http.send("GET", `${PAGE}&limit=1`, undefined, EVENTS)).body.getReader();
  const text = new TextDecoder().decode((await reader.read()).value);
  await fillRoom(sim);
  await assert.rejects(reader.read());
  const lastId = [...text.matchAll(/^id: (.*)$/gm)].at(-1)[1];
  assert.equal((await sim.http.get(`${PAGE}&cursor=${lastId}`)).records.length, 1);
});

Deno.test("small records are read at once while there is no room, even as larger ones wait", async () => {
  using sim = await brokerWith([[VALUE]]);
  await sim.client.createTopic("readings");
  await sim.client.produce("readings", Array(1000).fill("y".repeat(1000)));
  await fillRoom(sim);
  const startMs = sim.world.nowMs;
  const waiting = Array.from({ length: 5 }, () => sim.http.get(PAGE));
  await sim.sleep(100);
  const { records, cursor } = await sim.http.get("/topics/readings/records");
  const [next] = (await sim.http.get(`/topics/readings/records?cursor=${cursor}`)).records;
  assert.equal(next.offset, records.length);
  assert.equal((await sim.http.send("GET", "/topics/readings/partitions/0/records/7")).status, 200);
  assert(sim.world.nowMs - startMs < 1000);
  await Promise.all(waiting);
});

Deno.test("a short page makes room for the next, and one that had all there was cuts nobody off", async () => {
  using sim = await brokerWith([[VALUE]]);
  await sim.client.createTopic("readings");
  await sim.client.produce("readings", Array(1000).fill("y".repeat(1000)));
  const [first, second] = (await fillRoom(sim)).map(({ body }) => body.getReader());
  await sim.sleep(6000);
  assert.equal((await sim.http.get("/topics/readings/records?partition=0&offset=999")).records.length, 1);
  assert.equal((await first.read()).done, false);
  const lengths = await openMany(2, async () => (await sim.http.get("/topics/readings/records")).records.length);
  assert.deepEqual([lengths[0] < 20, lengths[1], (await second.read()).done], [true, 1000, true]);
});

Deno.test("a reader that has stopped is cut off before an older one that is merely slow", async () => {
  using sim = await brokerWith([[VALUE]]);
  const [slow, stopped] = (await fillRoom(sim)).map(({ body }) => body.getReader());
  await sim.sleep(30_000);
  await slow.read();
  await sim.sleep(6000);
  await sim.http.get(PAGE);
  assert.deepEqual([(await slow.read()).done, (await stopped.read()).done], [false, true]);
});
