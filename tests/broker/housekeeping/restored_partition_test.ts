/** A partition's directory that is put back from an earlier copy, while the rest of the node is as it was. */
import assert from "node:assert/strict";
import { Site } from "../../sim/cluster/site.ts";
import { brokerWith, valuesOf } from "../http/support.ts";
import { OFFSET_BLOCK } from "../../../broker/metadata/offset_limits.ts";

const DIRECTORY = "/data/orders-0";

const putBack = (drive, copy) => Object.assign(drive.find(DIRECTORY), copy.find(DIRECTORY));

const lossesOf = ({ services }) => services.metadata.image.losses.open.map(({ topic }) => topic);

Deno.test("a group skips nothing in a partition that has gone back, and the loss is reported once", async () => {
  using sim = await brokerWith([[1, 2]]);
  const read = async () => {
    const page = await sim.http.get("/topics/orders/records?group=billing");
    await sim.http.post(`/groups/billing/commit?cursor=${page.cursor}`);
    return valuesOf(page);
  };
  await sim.broker.stop();
  const copy = sim.drive.clone();
  await sim.start();
  await sim.client.produce("orders", ["3", "4"]);
  assert.deepEqual(await read(), [1, 2, 3, 4]);
  await sim.broker.stop();
  putBack(sim.drive, copy);
  await sim.start();
  await sim.sleep(3000);
  assert.equal((await sim.client.produce("orders", ["5", "6", "7"])).baseOffset, OFFSET_BLOCK);
  await sim.cutPowerAndRestart();
  assert.deepEqual(await read(), [5, 6, 7]);
  assert.deepEqual(lossesOf(sim.broker), ["orders"]);
  assert.equal(sim.broker.services.metadata.image.losses.open[0].events, 1);
});

Deno.test("a replica that has gone back is refilled from the others, with no loss", async () => {
  using site = await Site.form(3);
  await site.createTopic("orders");
  await site.produce("orders", ["a"]);
  const box = site.leader("orders");
  const copy = box.machine.drive.clone();
  await site.produce("orders", ["b"]);
  await box.stop();
  putBack(box.machine.drive, copy);
  await box.start();
  await site.untilHealthy();
  assert.deepEqual(await site.readAll("orders"), ["a", "b"]);
  assert.equal(box.partition("orders").log.endOffset, 2);
  assert.deepEqual(lossesOf(site.controller), []);
});
