import assert from "node:assert/strict";
import { ErrorCode, KafkaError } from "../../../protocol/errors.ts";
import { Site } from "../../sim/cluster/site.ts";
import { httpOf, valuesOf } from "./support.ts";

const BASE = "/consumers/billing/instances/one";
const PATH = "/topics/orders/records";

/** An instance that has committed record 0 by the offset after it, and is read through a node other than its coordinator. */
async function setUp(site, { hasRead } = { hasRead: true }) {
  await site.createTopic("orders");
  const http = httpOf(site.boxes[0].machine);
  await http.post("/consumers/billing", {
    "name": "one",
    "format": "json",
    "auto.offset.reset": "earliest",
    "auto.commit.enable": false,
  });
  await http.post(`${BASE}/subscription`, { topics: ["orders"] });
  const commit = (http, offset) =>
    http.post(`${BASE}/offsets`, { offsets: [{ topic: "orders", partition: 0, offset }] });
  await http.post(PATH, "0");
  if (hasRead) {
    await http.get(`${BASE}/records`);
    await commit(http, 1);
  }
  await http.post(PATH, "1");
  const coordinator = site.box(site.controller.services.groups.nodeOf("billing"));
  return { coordinator, sender: site.boxes.find((box) => box !== coordinator), commit };
}

for (const [isMoved, hasRead] of [[true, true], [false, true], [false, false]]) {
  Deno.test(`${hasRead ? "an" : "a new"} instance skips nothing if its coordinator ${isMoved ? "moves it" : "fails"} without answering`, async () => {
    using site = await Site.form(3);
    const { coordinator, sender, commit } = await setUp(site, { hasRead });
    const readers = coordinator.services.groups.withShard("billing", ({ readers }) => readers);
    const { take } = readers;
    readers.take = async (...args) => {
      if (isMoved) await take.apply(readers, args);
      throw new KafkaError(ErrorCode.RequestTimedOut, "The answer is lost");
    };
    assert.deepEqual(valuesOf(await httpOf(sender.machine).get(`${BASE}/records`)), hasRead ? [1] : [0, 1]);

    readers.take = take;
    const http = httpOf(coordinator.machine);
    await http.post(PATH, "2");
    await commit(http, 2);
    assert.deepEqual(valuesOf(await http.get(`${BASE}/records`)), [2]);
  });
}

Deno.test("an instance skips nothing if the node that reads for it stops once it has been moved", async () => {
  using site = await Site.form(3);
  const { coordinator, sender } = await setUp(site);
  const readers = coordinator.services.groups.withShard("billing", ({ readers }) => readers);
  const { take } = readers;
  readers.take = async (...args) => {
    const granted = await take.apply(readers, args);
    await sender.stop();
    return granted;
  };
  assert.deepEqual(valuesOf(await httpOf(sender.machine).get(`${BASE}/records`)), [1]);
});
