import assert from "node:assert/strict";
import { ErrorCode } from "../../../protocol/errors.ts";
import { findCoordinatorApi } from "../../../protocol/messages/find_coordinator.ts";
import { Site } from "../../sim/cluster/site.ts";
import { fetchCommitted, TransactionalRequests } from "../../support/transactions.ts";

async function at(box, request) {
  using client = await box.connect();
  return await request(client);
}

async function coordinatorOf(site, asked = site.controller) {
  const { nodeId } = await at(asked, (client) => client.call(findCoordinatorApi, { key: "till", keyType: 1 }, 3));
  await site.sleep(500);
  return site.box(nodeId);
}

async function siteWithTill({ settings = {}, configs = {}, ...options } = {}) {
  const site = await Site.form(3, { settings });
  await site.createTopic("orders", { configs });
  const coordinator = await coordinatorOf(site);
  const till = new TransactionalRequests("till", options);
  till.adopt(await at(coordinator, till.init()));
  return { site, coordinator, till };
}

const committedIn = async (site) =>
  (await site.atLeader("orders", 0, (client) => fetchCommitted(client, "orders", 0))).records.map(({ value }) => value);

Deno.test("a new coordinator finishes the commit that the old one decided", async () => {
  const { site, coordinator, till } = await siteWithTill();
  using _ = site;
  assert.equal((await site.atLeader("orders", 0, till.produce("orders", ["a"]))).errorCode, ErrorCode.None);
  coordinator.services.transactions.withShard("till", (shard) => shard.log.listener.onCommitted = () => {});
  assert.equal((await at(coordinator, till.end(true))).errorCode, ErrorCode.None);
  assert.deepEqual(await committedIn(site), []);
  coordinator.cutPower();
  await site.sleep(5000);
  assert.deepEqual(await committedIn(site), ["a"]);
});

Deno.test("a coordinator that has been replaced does not take an end for a retry of the last that it saw", async () => {
  const { site, coordinator: old, till } = await siteWithTill({ isModern: false });
  using _ = site;
  await at(old, till.addPartition("orders"));
  await at(old, till.end(true));
  await site.sleep(500);
  const others = site.boxes.filter((box) => box !== old);
  site.lan.isolate(old.machine, others.map(({ machine }) => machine));
  await site.sleep(15_000);
  assert.equal((await at(await coordinatorOf(site, others[0]), till.addPartition("orders"))).errorCode, ErrorCode.None);
  assert.equal((await at(old, till.end(true))).errorCode, ErrorCode.NotCoordinator);
});

for (const isTransactional of [false, true]) {
  Deno.test(`retention frees followers that filled up behind ${isTransactional ? "a transaction" : "plain records"}`, async () => {
    const { site, till } = await siteWithTill({
      settings: {
        "disk.max.bytes": 2_000_000,
        "log.retention.check.interval.ms": 1000,
        "transaction.max.timeout.ms": 60_000,
      },
      configs: { "retention.ms": 30_000 },
    });
    using _ = site;
    await site.createTopic("ballast", { replicationFactor: 1, partitions: 3 });
    for (const partition of [0, 1, 2].filter((index) => site.leader("ballast", index) !== site.leader("orders"))) {
      await site.produce("ballast", ["y".repeat(100_000)], { partition });
    }
    const values = ["x".repeat(50_000)];
    const write = () =>
      isTransactional ? site.atLeader("orders", 0, till.produce("orders", values)) : site.produce("orders", values);
    while (!(await write()).errorCode);
    await site.sleep(120_000);
    assert.equal((await site.produce("orders", ["a"])).errorCode, ErrorCode.None);
    const { stableOffset, log } = site.leader("orders").partition("orders");
    assert.equal(stableOffset, log.endOffset);
  });
}
