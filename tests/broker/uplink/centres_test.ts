/** A remote that has other sites, quotas and policies. */
import assert from "node:assert/strict";
import { createTopics } from "../../../broker/kafka/handlers/create_topics.ts";
import { metadata } from "../../../broker/kafka/handlers/metadata.ts";
import { produce } from "../../../broker/kafka/handlers/produce.ts";
import { homeOf } from "../../../broker/uplink/progress_topic.ts";
import { ErrorCode } from "../../../protocol/errors.ts";
import { alterClientQuotasApi } from "../../../protocol/messages/alter_client_quotas.ts";
import { createPartitionsApi } from "../../../protocol/messages/create_partitions.ts";
import { endTxnApi } from "../../../protocol/messages/end_txn.ts";
import { REMOTE_IP } from "../../sim/cluster/uplink.ts";
import { TransactionalRequests } from "../../support/transactions.ts";
import { numbers, onRequest, siteWithUplink, transactionBytesAt } from "./support.ts";

const PROGRESS = "__rivulet_uplink";

/** Its progress topic has that many partitions, and it has forwarded one record. */
async function siteSharing(partitions, settings = {}) {
  const site = await siteWithUplink({ settings });
  await site.untilForwarded();
  await site.boxes[0].stop();
  await site.admin.deleteTopic(PROGRESS);
  await site.admin.createTopic(PROGRESS, { partitions, configs: { "cleanup.policy": "compact" } });
  await site.boxes[0].start();
  await site.http.post("/topics/orders/records", "0");
  const { siteId } = await site.untilForwarded();
  return Object.assign(site, { home: homeOf(siteId, partitions) });
}

function growProgress({ admin }, count) {
  const topics = [{ name: PROGRESS, count, assignments: null }];
  return admin.call(createPartitionsApi, { topics, timeoutMs: 1000, validateOnly: false });
}

/** Has the remote show only the first partition of the progress topic. */
function staleMetadata() {
  const { handle } = metadata;
  metadata.handle = async (...args) => {
    const response = await handle(...args);
    const cut = (topic) => topic.name === PROGRESS ? { ...topic, partitions: topic.partitions.slice(0, 1) } : topic;
    return { ...response, topics: response.topics.map(cut) };
  };
  return { [Symbol.dispose]: () => metadata.handle = handle };
}

async function restartAndForward(site, value, timeoutMs = 3000) {
  site.boxes[0].cutPower();
  await site.boxes[0].start();
  await site.produce("orders", [value]);
  await site.world.until(`${value} to arrive`, async () => (await site.arrived()).includes(value), timeoutMs);
}

for (const partitions of [1, 50]) {
  Deno.test(`another site's open transaction holds up no connect, in ${partitions} partition(s)`, async () => {
    using site = await siteSharing(partitions);
    const other = new TransactionalRequests("rivulet-uplink-other", { timeoutMs: 480_000 });
    other.adopt(await other.init()(site.admin));
    for (const index of [0, site.home]) {
      assert.equal(
        (await other.produce(PROGRESS, [{ key: "other/topic/0", value: "{}" }], index)(site.admin)).errorCode,
        0,
      );
    }
    await restartAndForward(site, "1");

    // Behind that transaction, the site must still tell its own commits from its aborts.
    onRequest(site, endTxnApi, () => {
      site.lan.tap = undefined;
      site.restoreLink = site.cutLink();
    });
    await site.produce("orders", ["2"]);
    await site.sleep(40_000);
    site.restoreLink();
    await restartAndForward(site, "3");
    await restartAndForward(site, "4");
    assert.deepEqual(await site.arrived(), numbers(5));
    assert((await transactionBytesAt(site.remote, "orders")).aborted > 0);
  });
}

Deno.test("a connect reads only a small part of the progress of 200 sites", async () => {
  using site = await siteSharing(50);
  const SITE_BYTES = 20_000;
  for (const id of numbers(200).map((n) => `site-${n}`)) {
    const record = { key: `${id}/topic/0`, value: "x".repeat(SITE_BYTES) };
    await site.admin.produce(PROGRESS, [record], { partition: homeOf(id, 50) });
  }
  await site.admin.produce(PROGRESS, [{ key: "of-release-0.1.0/topic/0", value: "x".repeat(40 * SITE_BYTES) }]);
  let bytes = 0;
  site.lan.tap = (packet, { localAddress }) => bytes += localAddress.host === REMOTE_IP ? packet.length : 0;
  await restartAndForward(site, "1");
  assert(0 < bytes && bytes < 12 * SITE_BYTES, `${bytes}`);
});

for (const delivery of ["exactly-once", "at-least-once"]) {
  Deno.test(`progress moves to the site's own partition once the topic has enough, with ${delivery}`, async () => {
    using site = await siteSharing(1, { "uplink.delivery": delivery });
    await restartAndForward(site, "1");
    await growProgress(site, 50);
    await site.untilForwarded();
    // It has only the copy to go by after the second restart.
    await site.boxes[0].stop();
    await site.boxes[0].start();
    await site.untilForwarded();
    const sharedEnd = site.remote.partition(PROGRESS).log.endOffset;
    await restartAndForward(site, "2");
    assert.deepEqual([await site.arrived(), (await site.untilForwarded()).problems], [numbers(3), []]);
    assert.equal(site.remote.partition(PROGRESS).log.endOffset, sharedEnd);
  });

  Deno.test(`neither stale metadata nor more partitions lead back to old progress, with ${delivery}`, async () => {
    using site = await siteSharing(1, { "uplink.delivery": delivery });
    for (const [at, count] of [10, 50, 120].entries()) {
      await growProgress(site, count);
      await restartAndForward(site, `${at + 1}`);
      await site.untilForwarded();
    }
    {
      using _ = staleMetadata();
      await site.boxes[0].stop();
      await site.boxes[0].start();
      await site.produce("orders", ["4"]);
      await site.sleep(5000);
      assert.deepEqual(await site.arrived(), numbers(4));
      assert.match((await site.status()).lastError.message, /shows 1 partition/);
    }
    await site.untilForwarded();
    assert.deepEqual(await site.arrived(), numbers(5));
  });
}

for (const quota of [10_000, 100_000]) {
  Deno.test(`a backlog goes up at a quota of ${quota} bytes a second, and nothing is aborted`, async () => {
    using site = await siteWithUplink({ settings: { "uplink.compression.type": "none" } });
    const entity = [{ entityType: "client-id", entityName: "rivulet-uplink" }];
    const entries = [{ entity, ops: [{ key: "producer_byte_rate", value: quota, remove: false }] }];
    await site.admin.call(alterClientQuotasApi, { entries, validateOnly: false });
    await site.createTopic("orders");
    const restoreLink = site.cutLink();
    const values = numbers(quota / 10).map((n) => n.padEnd(1000));
    for (let at = 0; at < values.length; at += 100) await site.produce("orders", values.slice(at, at + 100));
    restoreLink();
    await site.untilForwarded();
    assert.deepEqual(await site.arrived(), values);
    assert.equal((await transactionBytesAt(site.remote, "orders")).aborted, 0);
  });
}

/** Has the remote answer with `refuse(request)` where that returns something. */
function intercept(handler, refuse) {
  const { handle } = handler;
  handler.handle = (request, ...rest) => refuse(request) ?? handle(request, ...rest);
  return { [Symbol.dispose]: () => handler.handle = handle };
}

function policy(isRefused) {
  return intercept(createTopics, ({ topics: [topic] }) => {
    const configs = Object.fromEntries(topic.configs.map(({ name, value }) => [name, value]));
    const refusal = { name: topic.name, errorCode: ErrorCode.PolicyViolation, errorMessage: "Not allowed" };
    return isRefused({ ...topic, configs }) ? { topics: [refusal] } : undefined;
  });
}

const POLICIES = {
  "small segments": [
    ({ configs }) => configs["segment.bytes"] < 50 * 2 ** 20,
    [50, { "cleanup.policy": "compact", "segment.bytes": "52428800", "message.timestamp.type": "LogAppendTime" }],
  ],
  "all that is not needed": [
    ({ numPartitions, configs }) => numPartitions > 6 || Object.values(configs).some((value) => value !== "compact"),
    [1, { "cleanup.policy": "compact" }],
  ],
};

for (const [what, [isRefused, expected]] of Object.entries(POLICIES)) {
  Deno.test(`records arrive at a remote whose policy refuses ${what}`, async () => {
    using _ = policy(isRefused);
    using site = await siteWithUplink();
    await site.http.post("/topics/orders/records", "0");
    assert.deepEqual([(await site.untilForwarded()).lastError, await site.arrived()], [null, ["0"]]);
    const { partitions, overrides } = site.remote.services.metadata.image.topics.get(PROGRESS);
    assert.deepEqual([partitions.length, overrides], expected);
    assert.equal(
      site.logged(/ warn .*__rivulet_uplink was created without .*segment.bytes=1048576.*Not allowed/).length,
      1,
    );
  });
}

async function errorWith(settings) {
  using site = await siteWithUplink({ settings });
  await site.http.post("/topics/orders/records", "0");
  await site.sleep(5000);
  return (await site.status()).lastError.message;
}

Deno.test("a refused name or codec names the setting to change", async () => {
  {
    using _ = policy(({ name }) => /^(_|shop)/.test(name));
    assert.match(await errorWith({}), /Not allowed.*change uplink\.progress\.topic$/);
    const settings = { "uplink.progress.topic": "progress", "uplink.topic.prefix": "shop." };
    assert.match(await errorWith(settings), /Not allowed.*change uplink\.topic\.prefix$/);
  }
  using _ = intercept(produce, ({ transactionalId, topicData: [{ name, partitionData: [{ index }] }] }) => {
    const partitionResponses = [{ index, errorCode: ErrorCode.UnsupportedCompressionType, baseOffset: -1 }];
    return transactionalId ? { responses: [{ name, partitionResponses }] } : undefined;
  });
  assert.match(await errorWith({}), /refuses zstd, change uplink\.compression\.type$/);
});
