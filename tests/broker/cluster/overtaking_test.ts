/** The Java producer sends on to a new leader while earlier batches still wait at one that has fallen silent. */
import assert from "node:assert/strict";
import { ErrorCode } from "../../../protocol/errors.ts";
import { Site } from "../../sim/cluster/site.ts";
import { batchOf } from "../../support/records.ts";

/** Sends a batch for each sequence without waiting for replies, and returns the names of their codes. */
function send(client, sequences) {
  return Promise.all(sequences.map(async (baseSequence) => {
    const batch = batchOf([`${baseSequence}`], { producerId: 5, producerEpoch: 0, baseSequence });
    return ErrorCode[(await client.produce("orders", batch)).errorCode];
  }));
}

async function siteWithOrders(settings = {}) {
  const site = await Site.form(3, { settings });
  await site.createTopic("orders");
  await site.produce("orders", ["other"]);
  return site;
}

Deno.test("a new producer's first batch, which waits at a silent leader, is not overtaken at the next", async () => {
  using site = await siteWithOrders();
  const silent = site.leader("orders");
  using stale = await silent.connect();
  site.lan.isolate(silent.machine, site.boxes.map(({ machine }) => machine));
  const first = send(stale, [0]).catch(() => "closed");
  await site.world.until("a new leader", () => site.leader("orders") && site.leader("orders") !== silent);

  await site.atLeader("orders", 0, async (client) => {
    assert.deepEqual(await send(client, [1, 2]), ["NotEnoughReplicas", "NotEnoughReplicas"]);
    assert.notDeepEqual(await first, ["None"]);
    assert.deepEqual(await send(client, [0, 1, 2]), ["None", "None", "None"]);
  });
  assert.deepEqual(await site.readAll("orders"), ["other", "0", "1", "2"]);
});

Deno.test("a producer that a cluster has forgotten goes on from its own sequence after one retry", async () => {
  using site = await siteWithOrders({ "producer.id.expiration.ms": 1000, "log.retention.check.interval.ms": 5000 });
  using client = await site.leader("orders").connect();
  assert.deepEqual(await send(client, [0]), ["None"]);
  await site.world.until("the expiry", () => site.leader("orders").partition("orders").log.producers.size === 0);
  assert.deepEqual(await send(client, [1, 2]), ["NotEnoughReplicas", "NotEnoughReplicas"]);
  assert.deepEqual(await send(client, [1, 2]), ["None", "None"]);
  assert.deepEqual(await site.readAll("orders"), ["other", "0", "1", "2"]);
});
