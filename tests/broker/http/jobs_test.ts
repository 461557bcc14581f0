import assert from "node:assert/strict";
import { Verdict } from "../../../broker/access/share/in_flight.ts";
import { incrementalAlterConfigsApi } from "../../../protocol/messages/incremental_alter_configs.ts";
import { Site } from "../../sim/cluster/site.ts";
import { ShareSession } from "../../support/share_member.ts";
import { setQuota } from "../quotas/support.ts";
import { brokerWith, httpOf, valuesOf } from "./support.ts";

const GROUP = "/groups/workers";
const TAKE = `${GROUP}/take?topic=orders`;
const GROUP_RESOURCE = 32;
const LAPSE_MS = 31_000;
const numbers = (count) => Array.from({ length: count }, (_, i) => i);
const deliveriesIn = (jobs) => jobs.map((job) => [job.value, job.delivery_count]);

function workerAt(http) {
  const receiptsOf = (jobs) => ({ receipts: jobs.map(({ receipt }) => receipt) });
  return {
    take: async (query = "") => (await http.post(TAKE + query)).records,
    settle: (action, ...jobs) => http.post(`${GROUP}/${action}`, receiptsOf(jobs)),
    isRefused: (action, ...jobs) => http.refuses(40903, /hold no lock/, "POST", `${GROUP}/${action}`, receiptsOf(jobs)),
  };
}

async function queueWith(partitions, groupConfigs = {}) {
  const sim = await brokerWith(partitions);
  const configs = Object.entries(groupConfigs).map(([name, value]) => ({ name, value: String(value) }));
  const resources = [{ resourceType: GROUP_RESOURCE, resourceName: "workers", configs }];
  assert.equal((await sim.client.call(incrementalAlterConfigsApi, { resources })).responses[0].errorCode, 0);
  return Object.assign(sim, workerAt(sim.http));
}

Deno.test("a new group gets the jobs that were posted before it, exactly as many as it asks for", async () => {
  using sim = await queueWith([numbers(500), [500]]);
  const jobs = [];
  for (const [query, count] of [["", 1], ["&limit=7", 7], ["&limit=1000", 493], ["", 0]]) {
    const taken = await sim.take(query);
    assert.equal(taken.length, count);
    jobs.push(...taken);
  }
  assert.deepEqual(valuesOf(jobs), numbers(501));
  assert.deepEqual(await sim.settle("acknowledge", ...jobs.slice(1)), { count: 500 });
  const { groups: [{ type, lag }] } = await sim.http.get("/groups");
  assert.deepEqual([type, lag], ["share", 1]);
});

Deno.test("a group's own share.auto.offset.reset says where it starts", async () => {
  using sim = await queueWith([[1]], { "share.auto.offset.reset": "latest" });
  assert.deepEqual(await sim.take(), []);
  const waiting = sim.take("&timeout=5000&format=text");
  await sim.sleep(700);
  await sim.client.produce("orders", ["2"]);
  assert.deepEqual(deliveriesIn(await waiting), [["2", 1]]);
});

Deno.test("a job that is released or lapses comes again, and one that is rejected or extended does not", async () => {
  using sim = await queueWith([numbers(5)]);
  const [acknowledged, released, rejected, extended] = await sim.take("&limit=5");
  await sim.settle("acknowledge", acknowledged);
  await sim.settle("reject", rejected);
  await sim.sleep(20_000);
  await sim.settle("extend", extended);
  await sim.http.post(`${GROUP}/release?receipt=${released.receipt}`);
  assert.deepEqual(deliveriesIn(await sim.take("&limit=5")), [[1, 2]]);
  assert.deepEqual(deliveriesIn(await sim.take("&limit=5&timeout=15000")), [[4, 2]]);
  await sim.settle("acknowledge", extended);
});

Deno.test("a receipt may be sent again, but not once its lock has gone to another worker", async () => {
  using sim = await queueWith([numbers(3)]);
  const [done, released, late] = await sim.take("&limit=3");
  for (let i = 0; i < 2; i++) await sim.settle("acknowledge", done);
  await sim.isRefused("release", done);
  await sim.isRefused("extend", done);
  await sim.settle("release", released);
  await sim.sleep(LAPSE_MS);
  const others = await sim.take("&limit=3");
  await sim.settle("release", released);
  for (const action of ["acknowledge", "release", "reject", "extend"]) await sim.isRefused(action, late);
  assert.deepEqual(await sim.settle("acknowledge", ...others), { count: 2 });
  const { count, stale } = await sim.isRefused("acknowledge", done, released, late);
  assert.deepEqual([count, stale], [1, [released.receipt, late.receipt]]);
});

Deno.test("a receipt stays stale when more locks have ended than the leader remembers", async () => {
  using sim = await queueWith([numbers(2400)]);
  const [late] = await sim.take();
  await sim.sleep(LAPSE_MS);
  await sim.settle("acknowledge", ...await sim.take());
  for (let i = 0; i < 3; i++) {
    const jobs = await sim.take("&limit=800");
    await sim.settle("release", ...jobs.filter((_, at) => at % 2 === 0));
  }
  await sim.isRefused("acknowledge", late);
});

Deno.test("a receipt of another group, of a deleted topic or group, or with a typo settles nothing", async () => {
  using sim = await queueWith([[1]]);
  const [job] = await sim.take();
  const path = `${GROUP}/acknowledge?receipt=`;
  await sim.http.refuses(
    40001,
    /not a receipt of group "others"/,
    "POST",
    `/groups/others/reject?receipt=${job.receipt}`,
  );
  for (const text of ["", "null", job.receipt.replace(".0.0.", ".0.1.")]) {
    await sim.http.refuses(40001, /not a receipt/, "POST", path + text);
  }
  await sim.http.refuses(40001, /Name the jobs/, "POST", `${GROUP}/acknowledge`);
  await sim.http.delete(GROUP);
  await sim.isRefused("acknowledge", job);
  assert.deepEqual(deliveriesIn(await sim.take()), [[1, 1]]);
  await sim.isRefused("acknowledge", job);
  await sim.http.delete("/topics/orders");
  await sim.http.refuses(40401, /deleted/, "POST", path + job.receipt);
  await sim.http.refuses(40401, /orders/, "POST", TAKE);
});

Deno.test("one slow job holds up no others, however many pass it", async () => {
  using sim = await queueWith([numbers(1001)], { "share.partition.max.record.locks": 100 });
  const [slow] = await sim.take();
  let doneCount = 0;
  for (let jobs; (jobs = await sim.take("&limit=1000")).length > 0; doneCount += jobs.length) {
    assert(jobs.length <= 99);
    await sim.settle("acknowledge", ...jobs);
  }
  assert.equal(doneCount, 1000);
  await sim.settle("acknowledge", slow);
  assert.equal((await sim.http.get(GROUP)).lag, 0);
});

Deno.test("neither a worker that hangs up nor max_bytes uses up a delivery", async () => {
  using sim = await queueWith([[]]);
  const hangUp = new AbortController();
  const request = new Request(`http://box${TAKE}&timeout=60000`, { method: "POST", signal: hangUp.signal });
  const abandoned = sim.machine.listeners.get(8082).respond(request);
  await sim.sleep(2100);
  hangUp.abort();
  await sim.client.produce("orders", ["1", "2", "3"]);
  await abandoned;
  assert.deepEqual(deliveriesIn(await sim.take("&limit=3&max_bytes=1")), [[1, 1]]);
  assert.deepEqual(deliveriesIn(await sim.take("&limit=3")), [[2, 1], [3, 1]]);
});

Deno.test("a job that reaches the limit of deliveries is a problem until that is acknowledged", async () => {
  using sim = await queueWith([[7]], { "share.delivery.count.limit": 2 });
  await sim.settle("release", ...await sim.take());
  await sim.take();
  await sim.sleep(LAPSE_MS + 2000);
  assert.deepEqual(await sim.take(), []);
  const [{ kind, topic, summary, loss }] = (await sim.http.get("/cluster")).problemDetails;
  assert.deepEqual([kind, topic, loss.records], ["given-up-records", "orders", 1]);
  assert.match(summary, /"workers" has given up offset 0 of orders-0/);
});

Deno.test("a last lock that lapses after its group was reset or deleted gives up nothing", async () => {
  const reset = (http) => http.post(`${GROUP}/reset`, { topic: "orders", to: "earliest" });
  for (const startOver of [reset, (http) => http.delete(GROUP)]) {
    using sim = await queueWith([[7]], { "share.delivery.count.limit": 2 });
    await sim.settle("release", ...await sim.take());
    await sim.take();
    await startOver(sim.http);
    await sim.sleep(LAPSE_MS + 2000);
    assert.deepEqual((await sim.http.get("/cluster")).problemDetails, []);
    assert.equal(sim.broker.services.meters.counts.shareRecordsGivenUp, 0);
    assert.deepEqual(deliveriesIn(await sim.take()), [[7, 1]]);
  }
});

Deno.test("a lock from before a reset cannot be extended", async () => {
  using sim = await queueWith([[7]]);
  const [job] = await sim.take();
  await sim.http.post(`${GROUP}/reset`, { topic: "orders", to: "earliest" });
  await sim.isRefused("extend", job);
});

Deno.test("a reset reaches a worker that is waiting", async () => {
  using sim = await queueWith([[1]]);
  await sim.settle("acknowledge", ...await sim.take());
  const waiting = sim.take("&timeout=5000");
  await sim.sleep(1000);
  await sim.http.post(`${GROUP}/reset`, { topic: "orders", to: "earliest" });
  assert.deepEqual(deliveriesIn(await waiting), [[1, 1]]);
});

Deno.test("scripts and Kafka's share consumers divide one group's records, but a consumer group's id is refused", async () => {
  using sim = await queueWith([numbers(4)]);
  const [first] = await sim.take();
  const { topicId } = await sim.client.describeTopic("orders");
  const member = new ShareSession(await sim.connect(), "workers", "m", topicId);
  assert.deepEqual((await member.fetch()).ranges, [[1, 3, 1]]);
  await member.acknowledge([[1, 2, Verdict.Accept], [3, 3, Verdict.Release]]);
  assert.deepEqual(deliveriesIn(await sim.take("&limit=4")), [[3, 2]]);
  await sim.settle("release", first);
  assert.deepEqual((await member.fetch()).ranges, [[0, 0, 2]]);

  await sim.http.post("/groups/billing/reset", { topic: "orders", to: "earliest" });
  await sim.http.refuses(40901, /not a share group/, "POST", "/groups/billing/take?topic=orders");
});

Deno.test("a worker that is over its quota is refused before it takes anything", async () => {
  using sim = await queueWith([["x".repeat(50_000), 2]]);
  await setQuota(sim.client, { user: "ANONYMOUS" }, { consumer_byte_rate: 2000 });
  await sim.settle("acknowledge", ...await sim.take());
  await sim.http.refuses(42901, /consumer_byte_rate/, "POST", TAKE);
  await sim.sleep(LAPSE_MS);
  assert.deepEqual(deliveriesIn(await sim.take()), [[2, 1]]);
});

Deno.test("an idle queue gives its memory back", async () => {
  using sim = await queueWith([numbers(3), numbers(3)]);
  await sim.settle("acknowledge", ...await sim.take("&limit=6"));
  const { groups } = sim.broker.services.memory.shares;
  const whileLoaded = groups.usedBytes;
  await sim.sleep(720_000);
  assert(groups.usedBytes <= whileLoaded - 4096, `${whileLoaded} bytes became ${groups.usedBytes}`);
  assert.deepEqual([await sim.take(), (await sim.http.get(GROUP)).lag], [[], 0]);
});

Deno.test("any node takes from every leader in turn, and an acknowledgement outlasts its leader", async () => {
  using site = await Site.form(3);
  await site.createTopic("orders", { partitions: 3 });
  const workers = new Map(site.boxes.map((box) => [box, workerAt(httpOf(box.machine))]));
  const [a, b] = workers.values();
  for (const partition of [0, 1, 2]) {
    const records = numbers(30).map((n) => ({ partition, value: 30 * partition + n }));
    await httpOf(site.boxes[0].machine).post("/topics/orders", { records });
  }
  const done = [];
  for (let i = 0; i < 20; i++) done.push(...await a.take());
  assert.equal(new Set(done.map(({ partition }) => partition)).size, 3);
  await b.settle("acknowledge", ...done);
  const held = await b.take("&limit=100");
  assert.equal(held.length, 70);

  const [survivor] = site.followers("orders");
  site.leader("orders").cutPower();
  const worker = workers.get(survivor);
  assert.deepEqual(await worker.settle("acknowledge", ...done), { count: 20 });
  const lost = held.filter(({ partition }) => partition === 0);
  assert.equal((await worker.isRefused("acknowledge", ...held)).stale.length, lost.length);
  const again = await worker.take("&limit=100");
  assert.deepEqual(deliveriesIn(again), deliveriesIn(lost));
  await worker.settle("acknowledge", ...again);
  await worker.isRefused("acknowledge", ...lost);
});
