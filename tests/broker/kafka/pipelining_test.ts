/** OUT_OF_ORDER_SEQUENCE_NUMBER makes librdkafka send again what may be stored, so only a true gap may get it. */
import assert from "node:assert/strict";
import { ErrorCode } from "../../../protocol/errors.ts";
import { incrementalAlterConfigsApi } from "../../../protocol/messages/incremental_alter_configs.ts";
import { Site } from "../../sim/cluster/site.ts";
import { batchOf } from "../../support/records.ts";
import { simulateBroker } from "../../support/simulated_broker.ts";

const numbered = (baseSequence, value = `${baseSequence}`) =>
  batchOf([value], { producerId: 5, producerEpoch: 0, baseSequence });

/** Sends the batches without waiting for replies, and returns the names of their codes. */
function send(client, batches, options?) {
  return Promise.all(batches.map(async (batch) => {
    const records = typeof batch === "number" ? numbered(batch) : batch;
    return ErrorCode[(await client.produce("orders", records, options)).errorCode];
  }));
}

async function siteWithOrders() {
  const site = await Site.form(3, { settings: { "auto.leader.rebalance.enable": false } });
  await site.createTopic("orders", { configs: { "min.insync.replicas": 3 } });
  return site;
}

Deno.test("under min ISR every batch is told so, also one that arrives once the replicas are back", async () => {
  using site = await siteWithOrders();
  using client = await site.leader("orders").connect();
  await send(client, [0]);
  const [follower] = site.followers("orders");
  await follower.stop();
  await site.sleep(1000);
  assert.deepEqual(await send(client, [1, 2]), ["NotEnoughReplicas", "NotEnoughReplicas"]);
  assert.equal((await site.produce("orders", numbered(2))).errorCode, ErrorCode.NotEnoughReplicas);

  await follower.start();
  await site.untilHealthy();
  assert.deepEqual(await send(client, [3, 4]), ["NotEnoughReplicas", "NotEnoughReplicas"]);
  assert.deepEqual(await send(client, [1, 2, 3, 4]), ["None", "None", "None", "None"]);
  assert.deepEqual(await site.readAll("orders"), ["0", "1", "2", "3", "4"]);
});

for (const first of [0, 1]) {
  Deno.test(`a node elected between two batches refuses both (${first ? "known" : "new"} producer)`, async () => {
    using site = await Site.form(3);
    await site.createTopic("orders");
    await site.produce("orders", first ? numbered(0) : ["0"]);
    const followers = site.followers("orders");
    const clients = await Promise.all(followers.map((box) => box.connect()));
    for (const client of clients) assert.deepEqual(await send(client, [first]), ["NotLeaderOrFollower"]);
    await site.leader("orders").stop();
    await site.sleep(1000);

    const client = clients[followers.indexOf(site.leader("orders"))];
    assert.deepEqual(await send(client, [first + 1]), ["NotLeaderOrFollower"]);
    assert.deepEqual(await send(client, [first, first + 1]), ["None", "None"]);
  });
}

Deno.test("a batch behind one that timed out, and was cut from the log, is to be sent again", async () => {
  using site = await Site.form(3);
  await site.createTopic("orders");
  const leader = site.leader("orders");
  using client = await leader.connect();
  await send(client, [0]);
  site.lan.isolate(leader.machine, site.followers("orders").map(({ machine }) => machine));
  assert.deepEqual(await send(client, [1], { timeoutMs: 8000 }), ["RequestTimedOut"]);
  await site.produce("orders", ["other"]);
  site.lan.heal();
  await site.untilHealthy();
  await site.world.until("the old leader's return", () => site.leader("orders") === leader, 400_000);
  await site.sleep(1000);

  assert.deepEqual(await send(client, [2]), ["RequestTimedOut"]);
  assert.deepEqual(await send(client, [1, 2]), ["None", "None"]);
  assert.deepEqual(await site.readAll("orders"), ["0", "other", "1", "2"]);
});

Deno.test("batches behind one that found the disk full, or no topic, are told the same", async () => {
  using sim = await simulateBroker();
  assert.deepEqual(await send(sim.client, [0]), ["UnknownTopicOrPartition"]);
  await sim.client.createTopic("orders");
  assert.deepEqual(await send(sim.client, [1]), ["UnknownTopicOrPartition"]);
  assert.deepEqual(await send(sim.client, [0, 1]), ["None", "None"]);

  sim.drive.fill();
  assert.deepEqual(await send(sim.client, [2, 3]), ["KafkaStorageError", "KafkaStorageError"]);
  sim.drive.free();
  assert.deepEqual(await send(sim.client, [4]), ["KafkaStorageError"]);
  assert.deepEqual(await send(sim.client, [2, 3, 4]), ["None", "None", "None"]);
});

Deno.test("a producer that has given up a batch learns of the gap when it repeats the next", async () => {
  using sim = await simulateBroker();
  await sim.client.createTopic("orders");
  await send(sim.client, [0]);
  sim.drive.fill();
  await send(sim.client, [1, 2, 3]);
  sim.drive.free();
  assert.deepEqual(await send(sim.client, [2, 3]), ["OutOfOrderSequenceNumber", "OutOfOrderSequenceNumber"]);
});

Deno.test("a new producer's batch that is too large is not overtaken, so that it can be split", async () => {
  using sim = await simulateBroker();
  await sim.client.createTopic("orders", { configs: { "max.message.bytes": 200 } });
  await sim.client.produce("orders", ["other"]);
  const codes = await send(sim.client, [numbered(0, "x".repeat(200)), 1]);
  assert.deepEqual(codes, ["MessageTooLarge", "OutOfOrderSequenceNumber"]);
  assert.deepEqual(await send(sim.client, [0, 1]), ["None", "None"]);
});

for (const [name, value] of [["max.message.bytes", "100"], ["cleanup.policy", "compact"]]) {
  Deno.test(`the retry of a stored batch succeeds though ${name} now forbids it`, async () => {
    using sim = await simulateBroker();
    await sim.client.createTopic("orders");
    const batch = (sequence) => numbered(sequence, "x".repeat(200));
    await send(sim.client, [batch(0)]);
    const resources = [{ resourceType: 2, resourceName: "orders", configs: [{ name, configOperation: 0, value }] }];
    await sim.client.call(incrementalAlterConfigsApi, { resources });
    const [retry, next] = await send(sim.client, [batch(0), batch(1)]);
    assert.equal(retry, "None");
    assert.notEqual(next, "None");
  });
}

Deno.test("a new producer's first batch is stored though its second was refused before it came", async () => {
  using sim = await simulateBroker();
  await sim.client.createTopic("orders");
  await sim.client.produce("orders", ["other"]);
  sim.drive.fill();
  await send(sim.client, [1]);
  sim.drive.free();
  assert.deepEqual(await send(sim.client, [0, 1]), ["None", "None"]);
});
