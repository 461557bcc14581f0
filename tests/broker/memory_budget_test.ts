import assert from "node:assert/strict";
import { MemoryBudget } from "../../broker/base/memory_budget.ts";
import { Site } from "../sim/cluster/site.ts";
import { httpOf } from "./http/support.ts";
import { brokerWithOrders } from "./transactions/support.ts";

const MIB = 1024 * 1024;
const budgetOf = (memoryLimitBytes, setting = null) => new MemoryBudget({ clock: {}, memoryLimitBytes }, setting);

Deno.test("the budget is 256 MiB, or the cgroup's limit if that is less", () => {
  const limits = [Infinity, 1024 * MIB, 128 * MIB, 10 * MIB];
  assert.deepEqual(limits.map((limit) => budgetOf(limit).maxBytes / MIB), [256, 256, 128, 96]);
  assert.equal(budgetOf(1024 * MIB, 512 * MIB).maxBytes, 512 * MIB);
  assert.throws(() => budgetOf(256 * MIB, 512 * MIB), /memory\.max\.bytes.*the cgroup allows 268435456/);
});

Deno.test("a refusal for want of memory names the setting, and is a problem for five minutes", async () => {
  using site = await Site.form(1);
  const [box] = site.boxes;
  const { groups } = box.services.memory.shares;
  const problems = async () => (await box.http("/cluster")).body.problemDetails;
  groups.take(1000);
  assert.match(groups.refuse(), /consumer groups.*raise memory\.max\.bytes/);
  assert.deepEqual((await problems()).map(({ kind }) => kind), ["memory-full"]);
  const metrics = await (await httpOf(box.machine).send("GET", "/metrics")).text();
  assert.match(metrics, /^rivulet_memory_share_used_bytes\{share="groups"\} 1000$/m);
  groups.take(groups.limitBytes);
  assert.match((await problems())[0].summary, /now 100% full/);
  groups.release(groups.limitBytes);
  assert.match((await problems())[0].summary, /now 0% full/, "an operator sees that deleting has helped");
  await site.sleep(301_000);
  assert.deepEqual(await problems(), []);
});

Deno.test("the log says why a topic does not fit", async () => {
  using sim = await brokerWithOrders();
  await sim.client.tryCreateTopic("wide", { partitions: 10_000 });
  assert.equal(sim.logged(/too little for \d+ partitions.*memory\.max\.bytes/).length, 1);
});
