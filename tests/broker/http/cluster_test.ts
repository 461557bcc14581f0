import assert from "node:assert/strict";
import { Site } from "../../sim/cluster/site.ts";
import { httpOf, valuesOf } from "./support.ts";

const PATH = "/topics/orders/records";

for (const seed of [1, 2, 3]) {
  Deno.test(`writes through a follower neither fail nor repeat while the leader loses power (seed ${seed})`, async () => {
    using site = await Site.form(3, { seed });
    await site.createTopic("orders");
    const http = httpOf(site.followers("orders")[0].machine);
    const offsets = new Map();
    const writers = Array.from({ length: 4 }, async (_, writer) => {
      for (let n = 0; n < 50; n++) offsets.set(`${writer}-${n}`, (await http.post(PATH, `${writer}-${n}`)).offset);
    });
    await site.world.until("some writes", () => offsets.size > 20);
    assert(offsets.size < 200);
    site.leader("orders").cutPower();
    await Promise.all(writers);
    assert.deepEqual(new Map((await site.readAll("orders")).map((value, offset) => [value, offset])), offsets);
    assert.equal((await http.get(PATH)).records.length, 200);
  });
}

Deno.test("a write that too few replicas can take is no success, and says whether it may be stored", async () => {
  using site = await Site.form(3);
  await site.createTopic("orders");
  const http = httpOf(site.leader("orders").machine);
  await http.post(PATH, "1");
  for (const box of site.followers("orders")) box.cutPower();
  const unsure = await http.refuses(50302, /may or may not/, "POST", PATH, "2");
  assert.deepEqual([unsure.stored, unsure.unconfirmed], [0, 1]);
  const { offsets } = await http.refuses(50301, /./, "POST", "/topics/orders", { records: [{ value: 3 }] });
  assert.equal(offsets[0].offset, null);
});

for (const query of ["", "?group=billing"]) {
  Deno.test(`a page without records is not given while a leader cannot be reached (${query || "alone"})`, async () => {
    using site = await Site.form(3);
    await site.createTopic("orders");
    const http = httpOf(site.followers("orders")[0].machine);
    await http.post(PATH, "1");
    site.leader("orders").cutPower();
    assert.deepEqual(valuesOf(await http.get(PATH + query)), [1]);

    const survivor = site.running.find(({ machine }) => machine !== site.leader("orders").machine);
    site.leader("orders").cutPower();
    await httpOf(survivor.machine).refuses(50301, /orders-0 has no leader/, "GET", PATH);
  });
}

Deno.test("any node serves any consumer, also once its coordinator is dead", async () => {
  using site = await Site.form(3);
  await site.createTopic("orders", { partitions: 3 });
  const [a, b, c] = site.boxes.map(({ machine }) => httpOf(machine));
  for (const partition of [0, 1, 2]) await a.post(`${PATH}?partition=${partition}`, `${partition}`);
  const base = "/consumers/billing/instances/one";
  await a.post("/consumers/billing", { "name": "one", "format": "json", "auto.offset.reset": "earliest" });
  await b.post(`${base}/subscription`, { topics: ["orders"] });
  assert.deepEqual(valuesOf(await c.get(`${base}/records`)), [0, 1, 2]);
  await a.post(`${base}/offsets`);

  site.box(site.controller.services.groups.nodeOf("billing")).cutPower();
  const survivor = httpOf(site.running[0].machine);
  await survivor.post(`${PATH}?partition=1`, "3");
  assert.deepEqual(valuesOf(await survivor.get(`${base}/records?timeout=20000`)), [3]);
});

Deno.test("readers of a partition that has no leader hold up neither other readers nor a commit", async () => {
  using site = await Site.form(3);
  await site.createTopic("lone", { replicationFactor: 1 });
  await site.createTopic("orders");
  const lost = site.leader("lone");
  const http = httpOf(site.boxes.find((box) => box !== lost).machine);
  for (const topic of ["lone", "orders"]) await http.post(`/topics/${topic}/records`, "1");
  await http.post("/consumers/billing", { name: "one" });
  lost.cutPower();
  await site.sleep(8000);

  let refusedCount = 0;
  const stuck = Array.from({ length: 8 }, async () => {
    await http.refuses(50301, /no leader/, "GET", "/topics/lone/partitions/0/records?offset=0");
    refusedCount++;
  });
  await site.sleep(100);
  assert.deepEqual(valuesOf(await http.get(PATH)), [1]);
  await http.post("/consumers/billing/instances/one/offsets", {
    offsets: [{ topic: "lone", partition: 0, offset: 0 }],
  });
  assert.equal(refusedCount, 0);
  await Promise.all(stuck);
});

Deno.test("a consumer gets its page again if the node that was sending it is stopped", async () => {
  using site = await Site.form(3);
  await site.createTopic("orders");
  const base = "/consumers/billing/instances/c";
  const first = httpOf(site.leader("orders").machine);
  await first.post(PATH, "x".repeat(200_000));
  await first.post("/consumers/billing", { "name": "c", "format": "text", "auto.offset.reset": "earliest" });
  await first.post(`${base}/subscription`, { topics: ["orders"] });
  const [sender, other] = site.boxes.filter(({ broker }) => broker.nodeId !== broker.services.groups.nodeOf("billing"));
  const { body } = await httpOf(sender.machine).send("GET", `${base}/records`);
  await body.getReader().read();
  await sender.stop();
  assert.equal((await httpOf(other.machine).get(`${base}/records?timeout=5000`)).length, 1);
});
