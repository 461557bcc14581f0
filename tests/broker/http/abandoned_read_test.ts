import assert from "node:assert/strict";
import { Site } from "../../sim/cluster/site.ts";
import { httpOf, valuesOf } from "./support.ts";

const BASE = "/consumers/billing/instances/one";
const LARGE = "x".repeat(300_000);

/** An instance that commits by itself, and two nodes to reach it by. */
async function setUp(site) {
  await site.createTopic("orders");
  const [first, second] = site.boxes.map(({ machine }) => httpOf(machine));
  await first.post("/consumers/billing", { "name": "one", "format": "text", "auto.offset.reset": "earliest" });
  await first.post(`${BASE}/subscription`, { topics: ["orders"] });
  return [first, second];
}

Deno.test("a read that its client has given up on unnoticed takes no records once there is a later one", async () => {
  using site = await Site.form(3);
  const [first, second] = await setUp(site);
  const abandoned = first.get(`${BASE}/records?timeout=30000`);
  await site.sleep(1000);
  assert.deepEqual(await second.get(`${BASE}/records?timeout=0`), []);
  await site.produce("orders", ["0"]);
  assert.deepEqual(await abandoned, []);
  assert.deepEqual(valuesOf(await second.get(`${BASE}/records`)), ["0"]);
  assert.deepEqual(await second.get(`${BASE}/records`), []);
});

Deno.test("a page that has stalled goes to the next read, and is not finished as well", async () => {
  using site = await Site.form(3);
  const [first, second] = await setUp(site);
  await site.produce("orders", [LARGE]);
  const stalled = await first.send("GET", `${BASE}/records`);
  assert.equal((await second.get(`${BASE}/records`)).length, 1);
  assert((await stalled.bytes()).length < Number(stalled.headers.get("content-length")));
  assert.deepEqual(await second.get(`${BASE}/records`), []);
});

for (const [method, path] of [["POST", "/offsets"], ["DELETE", ""]]) {
  Deno.test(`${method} of the instance${path} commits no page that has stalled`, async () => {
    using site = await Site.form(3);
    const [first, second] = await setUp(site);
    await site.produce("orders", ["small"]);
    await first.get(`${BASE}/records`);
    await site.produce("orders", [LARGE]);
    await first.send("GET", `${BASE}/records`);
    assert((await second.call(method, BASE + path, {})).status < 300);
    assert.deepEqual((await second.get("/groups/billing")).partitions.map(({ offset }) => offset), [1]);
  });
}

Deno.test("a page comes again if its node loses power while it sends it", async () => {
  using site = await Site.form(3);
  await setUp(site);
  await site.produce("orders", [LARGE]);
  const coordinator = site.box(site.controller.services.groups.nodeOf("billing"));
  const sender = site.boxes.find((box) => box !== coordinator);
  await httpOf(sender.machine).send("GET", `${BASE}/records`);
  sender.cutPower();
  await site.sleep(10_000);
  assert.equal((await httpOf(coordinator.machine).get(`${BASE}/records`)).length, 1);
});

Deno.test("scripts that read one instance at once are given each record once", async () => {
  using site = await Site.form(3);
  const nodes = await setUp(site);
  await site.produce("orders", ["0", "1"]);
  const pages = await Promise.all(nodes.map((http) => http.get(`${BASE}/records`)));
  assert.deepEqual(valuesOf(pages.flat()), ["0", "1"]);
});

Deno.test("a stalled page whose connection ends late does not bring back what the next read was given", async () => {
  using site = await Site.form(3);
  const [first, second] = await setUp(site);
  await site.produce("orders", [LARGE]);
  const stalled = await first.send("GET", `${BASE}/records`);
  await second.get(`${BASE}/records`);
  await stalled.body.cancel();
  assert.deepEqual(await second.get(`${BASE}/records`), []);
});
