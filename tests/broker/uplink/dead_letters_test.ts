import assert from "node:assert/strict";
import { deleteRecordsApi } from "../../../protocol/messages/delete_records.ts";
import { committedAt } from "../../sim/cluster/uplink.ts";
import { batchOf } from "../../support/records.ts";
import { httpOf } from "../http/support.ts";
import { headersAt, numbers, QUICK_CHORES, siteWithUplink } from "./support.ts";

const LETTERS = "uplink-dead-letters";

/** The remote refuses records without a key, until `mend`. */
async function siteWithRefusals(options?) {
  const site = await siteWithUplink({ remoteSettings: { "log.cleaner.enable": false }, ...options });
  for (const topic of ["orders", "sensors.door"]) {
    await site.admin.createTopic(topic, { partitions: 2, configs: { "cleanup.policy": "compact" } });
    await site.createTopic(topic, { partitions: 2 });
  }
  const api = () => httpOf(site.running.find(({ services }) => services).machine);
  return Object.assign(site, {
    mend: (topic) => httpOf(site.remote.machine).patch(`/topics/${topic}`, { configs: { "cleanup.policy": "delete" } }),
    resend: async () => (await api().post("/uplink/resend")).records,
    async untilResent() {
      await site.world.until("the resend", async () => await site.sleep(100) ?? !(await site.status()).isResending);
      await site.sleep(2000);
    },
    losses: async () =>
      (await site.status()).problems.flatMap(({ kind, topic, loss }) => loss ? [[kind, topic, loss.records]] : []),
    acknowledge: () => site.boxes[0].services.problems.acknowledge(site.image.losses.open.map(({ id }) => id)),
    letterCount() {
      const { startOffset, highWatermark } = site.leader(LETTERS).partition(LETTERS);
      return highWatermark - startOffset;
    },
  });
}

Deno.test("a node that is full of topics still takes dead letters, and forwards what follows them", async () => {
  using site = await siteWithRefusals({ settings: { "memory.max.bytes": 96 * 1024 * 1024 } });
  using client = await site.boxes[0].connect();
  for (let partitions = 512, i = 0; partitions >= 1; i++) {
    if ((await client.tryCreateTopic(`filler-${i}`, { partitions })).errorCode) partitions /= 2;
  }
  await site.http.post("/topics/orders/records?partition=0", "no key");
  await site.http.post("/topics/orders/records?partition=0&key=a", "keyed");
  await site.untilForwarded();
  assert.deepEqual([await site.arrived(), site.letterCount()], [["keyed"], 1]);
});

Deno.test("dead letters are a loss until they are resent, as the records that they were", async () => {
  using site = await siteWithRefusals();
  assert.equal(await site.resend(), 0);
  await site.http.post("/topics/orders/records?partition=1&header=unit:mm&timestamp=5", "order");
  await site.produce("sensors.door", numbers(2));
  await site.untilForwarded();
  await site.boxes[0].stop();
  await site.boxes[0].start();
  assert.deepEqual((await site.losses()).sort(), [["dead-letters", "orders", 1], ["dead-letters", "sensors.door", 2]]);

  await site.mend("orders");
  assert.equal(await site.resend(), 3);
  await site.untilResent();
  const [{ key, value, timestamp }, ...more] = await committedAt(site.remote, "orders", 1);
  assert.deepEqual([key, value, timestamp, more], [null, "order", 5, []]);
  const { records: [{ headers }] } = await httpOf(site.remote.machine).get("/topics/orders/records");
  assert.deepEqual(headers.map(({ key }) => key), ["unit", "rivulet-path"]);
  assert.deepEqual([await site.losses(), site.letterCount()], [[["dead-letters", "sensors.door", 2]], 2]);
  assert.equal((await headersAt(site.boxes[0], LETTERS)).at(-1)["rivulet-source"], "sensors.door-0@1");

  await site.mend("sensors.door");
  await site.http.delete("/topics/sensors.door");
  assert.equal(await site.resend(), 2);
  await site.untilResent();
  const { problems, unsentDeadLetters, deadLetters, forwarded } = await site.status();
  assert.deepEqual([problems, unsentDeadLetters, deadLetters, forwarded, site.letterCount()], [[], 0, 3, 3, 0]);
  assert.deepEqual([await site.arrived("sensors.door"), await site.readAll("orders", 1)], [numbers(2), ["order"]]);
  assert.equal(await site.resend(), 0);
});

Deno.test("a letter stays one where it would undo a later value of its key in a compacted topic", async () => {
  const settings = { "log.message.timestamp.type": "LogAppendTime" };
  using site = await siteWithRefusals({ settings });
  const remote = httpOf(site.remote.machine);
  await site.mend("sensors.door");
  for (const topic of ["orders", "sensors.door"]) {
    await remote.patch(`/topics/${topic}`, { configs: { "max.message.bytes": "1000" } });
    const large = (key) => ({ key, value: site.clientHost.random.bytes(2000).toHex() });
    await site.produce(topic, [large("changed"), large("deleted"), large("same")]);
    await site.produce(topic, [{ key: "changed", value: "new" }, { key: "deleted", value: null }]);
    await site.untilForwarded();
    await remote.patch(`/topics/${topic}`, { configs: { "max.message.bytes": "100000" } });
  }
  assert.equal(await site.resend(), 6);
  await site.untilResent();
  const keysIn = async (topic) => (await committedAt(site.remote, topic)).map(({ key }) => key);
  assert.deepEqual(await keysIn("orders"), ["changed", "deleted", "same"]);
  assert.deepEqual(await keysIn("sensors.door"), ["changed", "deleted", "changed", "deleted", "same"]);
  assert.deepEqual([await site.losses(), site.letterCount()], [[["dead-letters", "orders", 2]], 2]);
});

Deno.test("a resend that is interrupted again and again goes on by itself, and sends each letter once", async () => {
  const settings = { "uplink.max.bytes.per.second": 20_000, "uplink.compression.type": "none" };
  using site = await siteWithRefusals({ nodes: 3, settings });
  const values = numbers(300).map((value) => value.padEnd(1000));
  await site.produce("orders", batchOf(values));
  await site.untilForwarded();
  await site.mend("orders");
  assert.equal(await site.resend(), 300);
  for (const delayMs of [1500, 2100, 2700]) {
    await site.sleep(delayMs);
    const { nodeId, isResending } = await site.status();
    assert(isResending);
    site.box(nodeId).cutPower();
    await site.box(nodeId).start();
    await site.untilHealthy();
  }
  await site.untilResent();
  assert.deepEqual([await site.arrived(), await site.losses()], [values, []]);
});

Deno.test("a record whose letter was stored just before a crash is neither stored nor sent a second time", async () => {
  using site = await siteWithRefusals();
  const [box] = site.boxes;
  const { batcher } = box.services;
  const write = batcher.write.bind(batcher);
  batcher.write = (...args) => write(...args).then(() => (box.kill(), new Promise(() => {})));
  await site.produce("orders", ["refused"]);
  await site.world.until("the crash", () => !box.broker);
  await site.mend("orders");
  await box.start();
  await site.untilForwarded();
  assert.deepEqual([await site.losses(), site.letterCount()], [[["dead-letters", "orders", 1]], 1]);
  await site.resend();
  await site.untilResent();
  assert.deepEqual(await site.arrived(), ["refused"]);
});

Deno.test("letters that release 0.1.0 stored twice are resent once, and a record that is no letter is kept", async () => {
  using site = await siteWithRefusals();
  await site.mend("orders");
  await site.produce("orders", [{ key: "k", value: "first" }]);
  await site.untilForwarded();
  const letter = "header=rivulet-source:orders-0@0&header=rivulet-reason:old&timestamp=5";
  for (const [query, value] of [[letter, "twice"], ["", "stray"], [letter, "twice"]]) {
    await site.http.post(`/topics/${LETTERS}/records?${query}`, value);
  }
  await site.resend();
  await site.untilResent();
  assert.deepEqual([await site.arrived(), site.letterCount()], [["first", "twice"], 1]);
});

Deno.test("a ring buffer drops what has been forwarded before any dead letter", async () => {
  const settings = { ...QUICK_CHORES, "disk.max.bytes": 2_000_000, "disk.full.policy": "delete-oldest" };
  using site = await siteWithRefusals({ settings });
  await site.produce("orders", ["refused"]);
  await site.untilForwarded();
  for (const key of numbers(150)) {
    await site.produce("sensors.door", [{ key, value: "x".repeat(20_000) }]);
    await site.sleep(500);
  }
  assert(site.boxes[0].partition("sensors.door").startOffset > 0);
  assert.deepEqual([site.letterCount(), await site.losses()], [1, [["dead-letters", "orders", 1]]]);
});

Deno.test("retention takes a dead letter only once its loss is acknowledged", async () => {
  using site = await siteWithRefusals({ settings: QUICK_CHORES });
  await site.produce("orders", ["refused"]);
  await site.untilForwarded();
  await site.http.patch(`/topics/${LETTERS}`, { configs: { "retention.ms": 1000 } });
  await site.sleep(30_000);
  assert.equal(site.letterCount(), 1);
  await site.acknowledge();
  await site.sleep(30_000);
  assert.deepEqual([site.letterCount(), await site.losses()], [0, []]);
});

Deno.test("records that are removed while the link is down are a loss at once, and only once", async () => {
  using site = await siteWithRefusals();
  const restoreLink = site.cutLink();
  for (const topic of ["orders", "sensors.door"]) {
    await site.produce(topic, numbers(5).map((key) => ({ key, value: key })));
  }
  await site.sleep(60_000);
  const topics = [{ name: "orders", partitions: [{ partitionIndex: 0, offset: 3 }] }];
  await site.atLeader("orders", 0, (client) => client.call(deleteRecordsApi, { topics, timeoutMs: 1000 }));
  await site.http.delete("/topics/sensors.door");
  await site.sleep(15_000);
  assert.deepEqual((await site.losses()).sort(), [["unforwarded-records", "orders", 3], [
    "unforwarded-records",
    "sensors.door",
    null,
  ]]);
  await site.acknowledge();
  await site.boxes[0].stop();
  await site.boxes[0].start();
  restoreLink();
  assert.equal((await site.untilForwarded()).skipped, 3);
  await site.sleep(15_000);
  assert.deepEqual([await site.losses(), await site.arrived()], [[], ["3", "4"]]);
});

Deno.test("retention leaves a dead letter alone while its loss is still on the way to the list", async () => {
  using site = await siteWithRefusals({ settings: { "log.retention.check.interval.ms": 100 } });
  await site.createTopic(LETTERS, { configs: { "retention.ms": 1 } });
  await site.produce("orders", ["refused"]);
  await site.untilForwarded();
  for (let count = 0; count < 3; count++) {
    await site.boxes[0].services.problems.reportLoss({ kind: "damaged-records", records: 1, summary: "Another" });
    assert.equal(await site.resend(), 1);
    await site.untilResent();
  }
  assert.equal(site.letterCount(), 1);
});
