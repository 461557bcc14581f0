import assert from "node:assert/strict";
import { ErrorCode } from "../../../protocol/errors.ts";
import { Site } from "../../sim/cluster/site.ts";
import { httpOf } from "../http/support.ts";

const REFUSED = { name: "KafkaError", code: ErrorCode.UnsupportedVersion };

Deno.test("a command that only a newer release knows is refused, not reported as done", async () => {
  using site = await Site.form(3);
  site.world.expectsBugs = true;
  const { metadata } = site.boxes.find((box) => box !== site.controller).services;
  await assert.rejects(metadata.submit({ kind: "renameTopic" }), REFUSED);
  await site.createTopic("orders");
});

Deno.test("so is such a request for a group's readers, and the coordinator carries on", async () => {
  using site = await Site.form(3);
  site.world.expectsBugs = true;
  await httpOf(site.controller.machine).post("/consumers/billing", { name: "c" });
  const coordinator = site.box(site.controller.services.groups.nodeOf("billing"));
  const { peers } = site.boxes.find((box) => box !== coordinator).services;
  const { link } = peers.get(site.image.directoryOf(coordinator.nodeId));
  const ask = (operation) =>
    link.call({ name: "readers", response: () => true }, { operation, args: [{ group: "billing", name: "c" }] });
  await assert.rejects(ask("pause"), REFUSED);
  assert.equal((await ask("use")).result.instance.format, "binary");
});
