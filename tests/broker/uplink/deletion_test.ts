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

/** Deletes `orders`, and runs `meanwhile` after its backlog has been counted. */
async function deleteOrders(site, meanwhile) {
  const { metadata } = site.boxes[0].services;
  const submit = metadata.submit.bind(metadata);
  metadata.submit = async (command, ...rest) => {
    if (command.kind === "deleteTopic") await meanwhile();
    return await submit(command, ...rest);
  };
  await site.http.delete("/topics/orders");
}

async function assertLossOfOrders(site) {
  await site.sleep(15_000);
  const { problems } = await site.untilForwarded();
  assert.deepEqual(problems.map(({ kind, topic }) => [kind, topic]), [["unforwarded-records", "orders"]]);
}

for (const nodes of [1, 3]) {
  Deno.test(`a record that is acknowledged while its topic is being deleted is a loss, among ${nodes} node(s)`, async () => {
    using site = await siteWithUplink({ nodes });
    await site.createTopic("orders");
    await site.produce("orders", ["sent"]);
    await site.untilForwarded();
    const restoreLink = site.cutLink();
    await deleteOrders(site, () => site.produce("orders", ["late"]));
    restoreLink();
    await assertLossOfOrders(site);
  });
}

Deno.test("so is one whose only replica is down when the deletion takes effect", async () => {
  using site = await siteWithUplink({ nodes: 3 });
  await site.createTopic("orders", { partitions: 3, replicationFactor: 1 });
  const leader = site.boxes[1];
  const partition = [0, 1, 2].find((index) => site.leader("orders", index) === leader);
  const restoreLink = site.cutLink();
  await deleteOrders(site, async () => {
    await site.http.post(`/topics/orders/records?partition=${partition}`, "late");
    await leader.stop();
  });
  await leader.start();
  restoreLink();
  await assertLossOfOrders(site);
});
