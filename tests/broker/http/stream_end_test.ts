import assert from "node:assert/strict";
import { simulateBroker } from "../../support/simulated_broker.ts";

async function streamOf(sim, query) {
  await sim.client.createTopic("orders");
  await sim.client.produce("orders", ["1", "2"]);
  const url = `http://localhost:8082/topics/orders/records${query}`;
  return await sim.machine.listeners.get(8082).respond(new Request(url, { headers: { accept: "text/event-stream" } }));
}

Deno.test("a stream that reaches its limit says that it is whole", async () => {
  using sim = await simulateBroker();
  assert.match(await (await streamOf(sim, "?limit=2")).text(), /"value":2.*\nid: \S+\n\n: end\n\n$/);
});

Deno.test("a stream that the broker's stop ends early says so", async () => {
  using sim = await simulateBroker();
  const text = (await streamOf(sim, "?limit=3")).text();
  await sim.sleep(100);
  await sim.broker.stop();
  assert.match(await text, /\nevent: error\ndata: \{"error_code":50301,.*stopping.*\n\n$/);
});
