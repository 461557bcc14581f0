/** Open transactions under `disk.full.policy=delete-oldest`. */
import assert from "node:assert/strict";
import { brokerWithOrders } from "./support.ts";

const RECORD = "x".repeat(50_000);
const settings = { "disk.max.bytes": 4_000_000, "disk.full.policy": "delete-oldest" };

async function turnRing(sim, partition, afterEach) {
  for (let i = 0; i < 100; i++) {
    assert.equal((await sim.client.produce("orders", [RECORD], { partition })).errorCode, 0, `Record ${i}`);
    await afterEach?.(i);
    await sim.sleep(20);
  }
}

for (const isModern of [true, false]) {
  Deno.test(`a transaction that pins the ring is aborted whole (${isModern ? "new" : "old"} protocol)`, async () => {
    using sim = await brokerWithOrders({ settings });
    const till = await sim.producer("till", { timeoutMs: 900_000, isModern });
    await till.write(["first"]);
    await turnRing(sim, 0, (i) => i === 55 && till.write(["second"]));
    assert.notEqual(await sim.outcome(till.end(true)), "None");
    assert.equal(sim.logged(/Aborting the transaction of "till".*delete-oldest/).length, 1);
    await sim.cutPowerAndRestart();
    const from = (await sim.client.listOffset("orders", -2)).offset;
    assert(from > 0 && (await sim.client.readAll("orders")).includes("second"));
    assert.deepEqual(new Set(await sim.committed({ from })), new Set([RECORD]));
  });
}

Deno.test("a transaction that holds back little of the ring is left to commit", async () => {
  using sim = await brokerWithOrders({ settings });
  const till = await sim.producer("till", { timeoutMs: 900_000 });
  await till.write(["first"]);
  await turnRing(sim, 1);
  await till.finish(true);
  assert.deepEqual(await sim.committed(), ["first"]);
});

Deno.test("short transactions commit while the ring turns", async () => {
  using sim = await brokerWithOrders({ settings });
  const till = await sim.producer();
  await turnRing(sim, 1, async (i) => {
    await till.write([RECORD]);
    if (i % 10 === 9) await till.finish(true);
  });
  assert.deepEqual(sim.logged(/Aborting/), []);
});
