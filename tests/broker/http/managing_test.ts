import assert from "node:assert/strict";
import { brokerWith, valuesOf } from "./support.ts";

Deno.test("a topic is created, altered and deleted, by the rules for Kafka clients", async () => {
  using sim = await brokerWith([[]]);
  const { http } = sim;
  const made = await http.post("/topics", { name: "prices", partitions: 2, configs: { "retention.ms": 5000 } });
  assert.deepEqual([made.partitions.length, made.configs["retention.ms"]], [2, "5000"]);
  await http.refuses(40902, /exists/, "POST", "/topics", { name: "prices" });
  await http.refuses(40001, /retention\.mz/, "POST", "/topics", { name: "x", configs: { "retention.mz": 1 } });
  await http.refuses(40001, /3/, "POST", "/topics", { name: "x", replication_factor: 3 });
  await http.refuses(42201, /partitons/, "POST", "/topics", { name: "x", partitons: 3 });
  await http.refuses(40001, /only grow/, "PATCH", "/topics/prices", { partitions: 1, configs: { "retention.ms": 1 } });
  assert.equal((await http.get("/topics/prices")).configs["retention.ms"], "5000");
  const changed = await http.patch("/topics/prices", { partitions: 3, configs: { "retention.ms": null } });
  assert.deepEqual([changed.partitions.length, changed.configs["retention.ms"]], [3, "604800000"]);
  await http.delete("/topics/prices");
  await http.refuses(40401, /does not exist/, "DELETE", "/topics/prices");
  assert.deepEqual(await http.get("/topics"), ["orders"]);
});

Deno.test("a group shows its lag, and is reset and deleted", async () => {
  using sim = await brokerWith([[1, 2, 3], [4]]);
  const { http } = sim;
  const name = "<b>a/b</b>";
  const path = `/groups/${encodeURIComponent(name)}`;
  const read = () => http.get(`/topics/orders/records?group=${encodeURIComponent(name)}`);
  await http.refuses(40405, /no group/, "GET", path);
  await http.post(`${path}/commit`, await read());
  assert.deepEqual((await http.get("/groups")).groups.map(({ group, lag }) => [group, lag]), [[name, 0]]);
  assert.equal((await http.post(`${path}/reset`, { topic: "orders", partition: 0, offset: 1 })).lag, 2);
  assert.deepEqual(valuesOf(await read()), [2, 3]);
  assert.equal((await http.post(`${path}/reset`, { topic: "orders", to: "earliest" })).lag, 4);
  assert.deepEqual(valuesOf(await read()), [1, 2, 3, 4]);
  await http.refuses(41601, /orders-1 ends at 1/, "POST", `${path}/reset`, { topic: "orders", offset: 2 });
  await http.delete(path);
  assert.deepEqual(await http.get("/groups"), { groups: [], complete: true });
});

Deno.test("the OpenAPI description has the parameters and bodies that the routes check", async () => {
  using sim = await brokerWith([[]]);
  const { paths } = await sim.http.get("/openapi.json");
  const parameters = paths["/topics/{topic}/records"].get.parameters.map((it) => [it.name, it.in, it.required]);
  assert.deepEqual(parameters.slice(0, 2), [["topic", "path", true], ["group", "query", false]]);
  assert.deepEqual(paths["/topics"].post.requestBody.content["application/json"].schema.required, ["name"]);
  const references = JSON.stringify(paths).match(/"\$ref":"[^"]*"/g) ?? [];
  assert.deepEqual(references, []);
});
