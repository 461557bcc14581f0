import assert from "node:assert/strict";
import { httpOf } from "../http/support.ts";
import { GroupClient, simulateGroups } from "./wire.ts";

Deno.test("a group whose member has yet to commit lags by all of its topic", async () => {
  using sim = await simulateGroups();
  const http = httpOf(sim.machine);
  await sim.client.produce("orders", ["a", "b", "c"]);
  await new GroupClient(sim, { groupId: "stuck" }).settle();
  const { lag, topics, partitions } = await http.get("/groups/stuck");
  assert.deepEqual([lag, topics, partitions], [3, ["orders"], []]);
  const metrics = await (await http.send("GET", "/metrics")).text();
  assert.match(metrics, /^rivulet_group_lag_records\{group="stuck",topic="orders"\} 3$/m);
});
