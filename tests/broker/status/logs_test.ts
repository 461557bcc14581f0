import assert from "node:assert/strict";
import { Site } from "../../sim/cluster/site.ts";

Deno.test("a controller's death is told on every node, with what became of its partitions, and only once", async () => {
  using site = await Site.form(3);
  await site.createTopic("orders", { partitions: 3 });
  const dead = site.controller;
  site.world.lines.length = 0;
  dead.cutPower();
  await site.sleep(300_000);

  const { controller } = site;
  const bystander = site.running.find((box) => box !== controller);
  const logOf = ({ name }) => site.logged(new RegExp(` ${name} (info|warn|error) `)).map((line) => line.slice(18));
  assert.deepEqual(logOf(bystander), [`Node ${controller.nodeId} is now the controller`]);
  assert.deepEqual(logOf(controller).map((line) => line.replace(/\d leads.*/, "leads")), [
    "This node is now the controller",
    `Node ${dead.nodeId} does not answer, and is fenced`,
    "Node leads",
    `Node ${dead.nodeId} is out of sync: orders-0, orders-1, orders-2`,
  ]);
});
