import assert from "node:assert/strict";
import { httpOf } from "../http/support.ts";
import { siteWithUplink } from "./support.ts";

for (const nodes of [1, 3]) {
  Deno.test(`deleting a topic is a loss exactly if it has a backlog, however new, among ${nodes} node(s)`, async () => {
    using site = await siteWithUplink({ nodes });
    for (const topic of ["orders", "sensors.door", "sensors.empty", "local"]) await site.createTopic(topic);
    await site.produce("sensors.door", ["sent"]);
    await site.untilForwarded();
    await site.http.delete("/topics/sensors.door");
    const restoreLink = site.cutLink();
    for (const topic of ["orders", "local"]) await site.produce(topic, ["unsent"]);
    for (const topic of ["sensors.empty", "local", "orders"]) await site.http.delete(`/topics/${topic}`);
    site.boxes[0].cutPower();
    await site.boxes[0].start();
    restoreLink();
    await site.sleep(30_000);
    const { problems } = await site.untilForwarded();
    const listed = problems.map(({ kind, topic, loss }) => [kind, topic, loss?.events]);
    assert.deepEqual(listed, [["unforwarded-records", "orders", 1]]);
  });
}

Deno.test("deleting a topic that has only just been created is no loss", async () => {
  using site = await siteWithUplink({ nodes: 3 });
  for (const { machine } of site.boxes) {
    await httpOf(machine).post("/topics", { name: "orders", partitions: 6 });
    await httpOf(machine).delete("/topics/orders");
  }
  assert.deepEqual((await site.untilForwarded()).problems, []);
});
