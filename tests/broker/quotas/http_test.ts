import assert from "node:assert/strict";
import { Site } from "../../sim/cluster/site.ts";
import { utf8 } from "../../support/records.ts";
import { brokerWith, httpOf, NDJSON } from "../http/support.ts";
import { assertWithin, secondsFor, setQuota, write } from "./support.ts";

const HTTP = { "client-id": "http" };
const RECORDS = "/topics/orders/records";

Deno.test("a write over the quota gets 429 with Retry-After, and stores nothing", async () => {
  using sim = await brokerWith([[]]);
  await setQuota(sim.client, HTTP, { producer_byte_rate: 1000 });
  await sim.http.post(RECORDS, "1".repeat(14_500));
  const envelope = [{ records: [{ value: 2 }] }, { "content-type": "application/json" }];
  await sim.http.refuses(42901, /producer_byte_rate; try again in 5 s/, "POST", "/topics/orders", ...envelope);
  const refused = await sim.http.send("POST", RECORDS, "2");
  assert.deepEqual([refused.status, refused.headers.get("retry-after")], [429, "5"]);
  assert.equal((await sim.http.post(RECORDS, "3", { "client-id": "till" })).offset, 1);
  await sim.sleep(5000);
  assert.equal((await sim.http.post(RECORDS, "4")).offset, 2);
});

Deno.test("a stream of lines is taken at the client's rate", async () => {
  using sim = await brokerWith([[]]);
  await setQuota(sim.client, HTTP, { producer_byte_rate: 1000 });
  const lines = ReadableStream.from(Array.from({ length: 30 }, () => utf8(`${"1".repeat(999)}\n`)));
  assertWithin(await secondsFor(sim.clientHost, () => sim.http.post(RECORDS, lines, NDJSON)), 18, 20);
  assert.equal((await sim.client.readAll("orders")).length, 30);
});

Deno.test("every way to read is refused over the quota, except a stream of events, which is paced", async () => {
  using sim = await brokerWith([[]]);
  await write(sim.client, 25_000);
  for (let i = 0; i < 20; i++) await write(sim.client, 900);
  await setQuota(sim.client, HTTP, { consumer_byte_rate: 1000 });
  await sim.http.post("/consumers/g", { name: "c" });
  assert.equal((await sim.http.get(`${RECORDS}?format=text`)).records.length, 1);
  const partition = "/topics/orders/partitions/0/records";
  for (const path of [RECORDS, partition, `${partition}/0`, "/consumers/g/instances/c/records"]) {
    await sim.http.refuses(42901, /consumer_byte_rate/, "GET", path);
  }
  let text;
  const seconds = await secondsFor(sim.clientHost, async () => {
    const path = `${RECORDS}?partition=0&offset=1&limit=20&format=text`;
    text = await (await sim.http.send("GET", path, undefined, { accept: "text/event-stream" })).text();
  });
  assert.equal(text.match(/^data: /gm).length, 20);
  assertWithin(seconds - text.length / 1000, 13, 16);
});

Deno.test("a write that is passed on counts once, at the node that was asked", async () => {
  using site = await Site.form(3);
  await site.createTopic("orders");
  using client = await site.controller.connect();
  await setQuota(client, HTTP, { producer_byte_rate: 1000 });
  await site.sleep(1000);
  const [leader, other] = [site.leader("orders"), site.followers("orders")[0]].map((box) => httpOf(box.machine));
  await other.post(RECORDS, "1".repeat(12_500));
  await other.refuses(42901, /in 3 s/, "POST", RECORDS, "2");
  await leader.post(RECORDS, "3");
});
