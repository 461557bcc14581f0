import assert from "node:assert/strict";
import { AbandonedArchive } from "../../../broker/backup/archive.ts";
import { cutLogs } from "../../../broker/backup/source.ts";
import { OFFSET_BLOCK } from "../../../broker/metadata/offset_limits.ts";
import { ErrorCode } from "../../../protocol/errors.ts";
import { deleteRecordsApi } from "../../../protocol/messages/delete_records.ts";
import { findCoordinatorApi } from "../../../protocol/messages/find_coordinator.ts";
import { offsetCommitApi } from "../../../protocol/messages/offset_commit.ts";
import { shareGroupHeartbeatApi } from "../../../protocol/messages/share_group_heartbeat.ts";
import { concat } from "../../../protocol/writer.ts";
import { Site } from "../../sim/cluster/site.ts";
import { committedOn, restoreOn, startRestored, takeBackup } from "../../support/backup.ts";
import { batchOf } from "../../support/records.ts";
import { ShareSession } from "../../support/share_member.ts";
import { fetchStableOffset, TransactionalRequests } from "../../support/transactions.ts";
import { httpOf } from "../http/support.ts";
import { named, QUICK_CHORES } from "../uplink/support.ts";

const valuesOn = async (...args) => (await committedOn(...args)).map(({ value }) => value);

async function siteOf(count, topics) {
  const site = await Site.form(count, { settings: QUICK_CHORES });
  for (const [name, configs] of Object.entries(topics)) await site.createTopic(name, { configs });
  return site;
}

/** Sends a request to each box in turn, until one takes it. */
function senderTo(site) {
  let turn = 0;
  return (request) =>
    site.world.until("a request to succeed", async () => {
      using client = await site.running[turn++ % site.running.length].connect();
      const response = await request(client);
      return !response.errorCode && response;
    });
}

Deno.test("a site of three is restored to one directory, which blank boxes then join", async () => {
  using site = await siteOf(3, { orders: { "retention.ms": 86_400_000 }, empty: {}, ["t".repeat(249)]: {} });
  await site.produce("orders", ["a", "b"]);
  await site.produce("t".repeat(249), ["long"]);
  const bytes = await takeBackup(site.followers("orders")[0].machine);
  const { clusterId } = site.controller.services.metadata;
  const topicId = site.image.topics.get("orders").id;
  for (const box of site.boxes.splice(0)) box.cutPower();

  const first = site.addBox();
  await restoreOn(first.machine, bytes);
  first.machine.cutPower();
  await first.start();
  assert.equal((await site.produce("orders", ["c"])).baseOffset, OFFSET_BLOCK);
  for (const box of [site.addBox(), site.addBox()]) box.start();
  await site.untilHealthy();
  assert.equal(site.state("orders").isr.length, 3);
  assert.notEqual(site.controller.services.metadata.clusterId, clusterId);
  assert.deepEqual(site.image.losses.open, []);
  const { id, overrides } = site.image.topics.get("orders");
  assert.deepEqual([id, overrides], [topicId, { "retention.ms": "86400000" }]);
  await first.stop();
  await site.produce("orders", ["d"]);
  assert.deepEqual(await valuesOn(site.leader("orders"), "orders"), ["a", "b", "c", "d"]);
  assert.deepEqual(await valuesOn(site.leader("t".repeat(249)), "t".repeat(249)), ["long"]);
});

Deno.test("users, ACLs, quotas and the configs of groups and brokers are restored", async () => {
  using site = await siteOf(1, { orders: {} });
  const { image } = site;
  const verifier = { salt: "AA==", iterations: 4096, storedKey: "AA==", serverKey: "AA==" };
  const acl = {
    resourceType: "topic",
    resourceName: "other",
    patternType: "literal",
    principal: "User:till",
    host: "*",
    operation: "Read",
    permission: "allow",
  };
  const backup = async () => {
    using taken = await site.controller.services.backups.begin();
    return concat(await Array.fromAsync(taken.parts));
  };
  for (
    const record of [
      { kind: "user", user: { name: "till", id: "1", verifiers: { "SCRAM-SHA-256": verifier } } },
      { kind: "acls", added: [acl], removed: [] },
      { kind: "quota", quota: { entity: { user: "till" }, rates: { producer_byte_rate: 1000 } } },
      { kind: "groupOverrides", groupId: "jobs", overrides: { "share.auto.offset.reset": "earliest" } },
      { kind: "brokerOverrides", nodeId: null, overrides: { "log.retention.ms": "5000000" } },
    ]
  ) image.apply(record);
  const restored = (await startRestored(site, await backup())).services.metadata.image;
  for (const part of ["users", "acls", "quotas", "groupOverrides", "brokerOverrides"]) {
    assert.deepEqual([...restored[part]], [...image[part]]);
    assert.equal([...restored[part]].length, 1);
  }
});

Deno.test("a commit whose markers have reached only some partitions is waited for, and an open transaction is aborted", async () => {
  using site = await siteOf(3, { orders: {}, payments: {} });
  const send = senderTo(site);
  const [done, open] = [new TransactionalRequests("done"), new TransactionalRequests("open")];
  for (const requests of [done, open]) {
    await send((client) => client.call(findCoordinatorApi, { key: requests.transactionalId, keyType: 1 }, 3));
    await send((client) => client.call(findCoordinatorApi, { key: requests.transactionalId, keyType: 0 }, 3));
    requests.adopt(await send(requests.init()));
    for (const topic of ["orders", "payments"]) await send(requests.produce(topic, [requests.transactionalId]));
    await send(requests.commitOffset(requests.transactionalId, "orders", 1));
  }
  await site.produce("orders", ["plain"]);
  const slow = site.leader("payments").partition("payments");
  slow.append = () => {
    throw slow.notLeader();
  };
  await send(done.end(true));
  await site.sleep(100);
  site.sleep(1000).then(() => delete slow.append);
  const bytes = await takeBackup(site.boxes[0].machine);
  await send(open.end(true));

  const box = await startRestored(site, bytes);
  assert.deepEqual(await valuesOn(box, "orders"), ["done", "plain"]);
  assert.deepEqual(await valuesOn(box, "payments"), ["done"]);
  using client = await box.connect();
  const offsetOf = async (group) => (await fetchStableOffset(client, group, "orders")).committedOffset;
  assert.deepEqual([await offsetOf("done"), await offsetOf("open")], [1, -1]);
  // The producer has outlasted the restore, and must not commit what is left of its transaction.
  await client.call(findCoordinatorApi, { key: "open", keyType: 1 }, 3);
  await site.sleep(1000);
  assert.equal((await open.end(true)(client)).errorCode, ErrorCode.InvalidProducerIdMapping);
});

Deno.test("a group that commits each record at once is not ahead, however slowly the logs are cut", async () => {
  using site = await siteOf(1, { orders: {} });
  const [{ machine, services: { peers } }] = site.boxes;
  const send = senderTo(site);
  await send((client) => client.call(findCoordinatorApi, { key: "billing", keyType: 0 }, 3));
  const writeAndCommit = async () => {
    const { baseOffset } = await site.produce("orders", ["sale"]);
    const topics = [{ name: "orders", partitions: [{ partitionIndex: 0, committedOffset: baseOffset + 1 }] }];
    await send(async (client) =>
      (await client.call(offsetCommitApi, { groupId: "billing", topics }, 8)).topics[0].partitions[0]
    );
  };
  await writeAndCommit();
  const callSelf = peers.callSelf.bind(peers);
  peers.callSelf = (method, request) => callSelf(method, request).finally(() => method === cutLogs && writeAndCommit());

  const box = await startRestored(site, await takeBackup(machine));
  using client = await box.connect();
  const { committedOffset } = await fetchStableOffset(client, "billing", "orders");
  assert.deepEqual([committedOffset, (await valuesOn(box, "orders")).length], [1, 2]);
});

Deno.test("clients that outlast a restore neither double nor skip, also after a second one on that box", async () => {
  using site = await siteOf(1, { orders: {} });
  const [box] = site.boxes;
  const sent = (value, baseSequence) => batchOf([value], { producerId: 7, producerEpoch: 0, baseSequence });
  await site.produce("orders", sent("kept", 0));
  const bytes = await takeBackup(box.machine);
  await site.produce("orders", sent("lost", 1));
  const putBack = async () => {
    await box.stop();
    await box.machine.spawn().host.disk.remove("/data");
    await restoreOn(box.machine, bytes);
    await box.start();
  };
  await putBack();
  assert.equal((await site.produce("orders", sent("kept", 0))).baseOffset, 0);
  const { baseOffset } = await site.produce("orders", ["new"]);
  assert.equal(baseOffset, OFFSET_BLOCK);
  await putBack();
  assert.equal((await site.produce("orders", ["newer"])).baseOffset, 2 * OFFSET_BLOCK);
  assert.deepEqual(await valuesOn(box, "orders"), ["kept", "newer"]);
});

Deno.test("no offset is used again when backups from before and after a restore are restored in turns", async () => {
  using site = await siteOf(1, { orders: {} });
  const [box] = site.boxes;
  await site.produce("orders", ["kept"]);
  const blockAfter = async (bytes, usedOffset?) => {
    await box.stop();
    await box.machine.spawn().host.disk.remove("/data");
    await restoreOn(box.machine, bytes, "/data", usedOffset);
    await box.start();
    return (await site.produce("orders", ["new"])).baseOffset / OFFSET_BLOCK;
  };
  const older = await takeBackup(box.machine);
  assert.equal(await blockAfter(older), 1);
  const newer = await takeBackup(box.machine);
  assert.deepEqual([await blockAfter(newer), await blockAfter(older), await blockAfter(newer)], [2, 3, 4]);
  // As if another box had got that far.
  assert.deepEqual([await blockAfter(older, 7 * OFFSET_BLOCK + 5), await blockAfter(older)], [8, 9]);
});

Deno.test("a restored share group is given what it had not finished, and then what is new", async () => {
  using site = await siteOf(1, { jobs: {} });
  const sessionOn = async (box) => {
    const client = await box.connect();
    await client.call(findCoordinatorApi, { key: "workers", keyType: 0 }, 3);
    await site.sleep(1000);
    await client.call(shareGroupHeartbeatApi, { groupId: "workers", memberId: "one", subscribedTopicNames: ["jobs"] });
    return new ShareSession(client, "workers", "one", site.image.topics.get("jobs").id);
  };
  const before = await sessionOn(site.boxes[0]);
  await before.fetch({ maxWaitMs: 500 });
  await site.produce("jobs", ["a", "b", "c"]);
  assert.deepEqual((await before.fetch({ maxWaitMs: 500 })).values, ["a", "b", "c"]);
  await before.acknowledge([[0, 0, 1], [2, 2, 1]]);

  const after = await sessionOn(await startRestored(site, await takeBackup(site.boxes[0].machine)));
  assert.deepEqual((await after.fetch({ maxWaitMs: 500 })).values, ["b"]);
  await after.client.produce("jobs", ["d"]);
  assert.deepEqual((await after.fetch({ acknowledge: [[1, 1, 1]], maxWaitMs: 500 })).values, ["d"]);
});

const SMALL = { "segment.bytes": 1024 };
const CHURNING = {
  ring: { ...SMALL, "retention.ms": 5000 },
  purged: SMALL,
  stock: { ...SMALL, "cleanup.policy": "compact", "min.cleanable.dirty.ratio": 0, "segment.ms": 1000 },
};

async function churn(site, version) {
  for (const key of named("key", 20)) {
    for (const topic of Object.keys(CHURNING)) await site.produce(topic, batchOf([{ key, value: version }]));
  }
}

Deno.test("retention, compaction and a failover take nothing from a backup that is read slowly", async () => {
  using site = await siteOf(3, CHURNING);
  await churn(site, "old");
  const leader = site.leader("stock");
  const bytes = await takeBackup(site.followers("stock")[0].machine, async (count) => {
    if (count > 1) return;
    await churn(site, "new");
    const topics = [{ name: "purged", partitions: [{ partitionIndex: 0, offset: 30 }] }];
    await site.atLeader("purged", 0, (client) => client.call(deleteRecordsApi, { topics, timeoutMs: 5000 }));
    await site.sleep(45_000);
    leader.cutPower();
  });
  const box = await startRestored(site, bytes);
  for (const topic of Object.keys(CHURNING)) assert.deepEqual(await valuesOn(box, topic), Array(20).fill("old"));
  await site.world.until("retention to go on", () => site.leader("ring").partition("ring").startOffset >= 40, 5000);
});

for (const [topic, reason] of [["ring", /ring-0 had records deleted/], ["stock", /stock-0 was compacted/]]) {
  Deno.test(`a backup fails if a node has let go of its hold on ${topic}`, async () => {
    using site = await siteOf(1, CHURNING);
    const [{ machine, services }] = site.boxes;
    services.replicas.backupHolds.set = () => {};
    for (const other of Object.keys(CHURNING).filter((name) => name !== topic)) {
      await httpOf(machine).delete(`/topics/${other}`);
    }
    const write = async (value) => {
      for (const key of named("key", 20)) await site.produce(topic, batchOf([{ key, value }]));
    };
    await write("old");
    const bytes = await takeBackup(machine, (count) => count === 1 && write("new").then(() => site.sleep(20_000)));
    await assert.rejects(
      startRestored(site, bytes),
      (error) => error instanceof AbandonedArchive && reason.test(error.message),
    );
  });
}

Deno.test("a backup is refused while a partition has no leader, or another is under way on that node", async () => {
  using site = await siteOf(3, {});
  await site.createTopic("lonely", { replicationFactor: 1 });
  const holder = site.leader("lonely");
  const { machine } = site.boxes.find((box) => box !== holder);
  const unread = await httpOf(machine).send("POST", "/cluster/backup");
  await assert.rejects(takeBackup(machine), /taking another backup/);
  await unread.body.cancel();
  await httpOf(machine).send("POST", "/cluster/backup");
  await site.sleep(310_000);
  assert(!holder.services.replicas.backupHolds.isHolding, "A reader that has stalled still holds retention back");
  holder.cutPower();
  await assert.rejects(takeBackup(machine), /A backup would not be whole now: lonely-0 has no leader/);
});
