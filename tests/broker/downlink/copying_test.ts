import assert from "node:assert/strict";
import { loadConfig } from "../../../broker/config/mod.ts";
import { ErrorCode } from "../../../protocol/errors.ts";
import { createAclsApi } from "../../../protocol/messages/create_acls.ts";
import { createPartitionsApi } from "../../../protocol/messages/create_partitions.ts";
import { findCoordinatorApi } from "../../../protocol/messages/find_coordinator.ts";
import { alterConfigsApi } from "../../../protocol/messages/alter_configs.ts";
import { incrementalAlterConfigsApi } from "../../../protocol/messages/incremental_alter_configs.ts";
import { committedAt } from "../../sim/cluster/uplink.ts";
import { logIn, setPassword } from "../../support/sasl.ts";
import { TransactionalRequests } from "../../support/transactions.ts";
import { httpOf } from "../http/support.ts";
import { aclOf } from "../security/support.ts";
import { numbers } from "../uplink/support.ts";
import { siteWithDownlink } from "./support.ts";

const grow = async (client, count) =>
  (await client.call(createPartitionsApi, { topics: [{ name: "prices", count, assignments: null }] })).results[0];

async function begin(client, id) {
  const requests = new TransactionalRequests(id, { isModern: false });
  await client.call(findCoordinatorApi, { key: id, keyType: 1 }, 3);
  requests.adopt(await requests.init()(client));
  await requests.addPartition("prices")(client);
  return requests;
}

Deno.test("only committed records come down, at their own offsets, and are read with the link cut", async () => {
  using site = await siteWithDownlink();
  for (const [value, isCommitted] of [["a", true], ["b", false], ["c", true], ["open"]]) {
    const requests = await begin(site.admin, value);
    await requests.produce("prices", [value])(site.admin);
    if (isCommitted !== undefined) await requests.end(isCommitted)(site.admin);
    await site.sleep(100);
  }
  await site.untilStatus(({ lag, copied }) => lag === 0 && copied === 2);
  const restore = site.cutLink();
  await site.untilStatus(({ state }) => state === "down");
  assert.deepEqual([await site.copied(), await site.readAll("prices")], [["0:a", "4:c"], ["a", "c"]]);
  const { lag, problems } = await site.status();
  assert.deepEqual([lag, problems.map(({ kind }) => kind)], [null, ["downlink-down"]]);
  assert.match((await site.call("GET", "/cluster")).body.problems.join(), /The downlink is down: Cannot/);
  const metrics = await (await httpOf(site.boxes[0].machine).send("GET", "/metrics")).text();
  assert.match(metrics, /^rivulet_downlink_up(\{.*\})? 0$/m);
  assert.doesNotMatch(metrics, /^rivulet_downlink_lag_records/m);
  restore();
  await site.untilStatus(({ state, lag }) => state === "copying" && lag === 0);
});

Deno.test("every door refuses a write to a copy, and a transaction that tried takes no offset", async () => {
  using site = await siteWithDownlink();
  await site.untilCopied();
  using client = await site.boxes[0].connect();
  const requests = await begin(client, "till");
  for (
    const refusal of [
      await client.produce("prices", ["x"]),
      await requests.produce("prices", ["x"])(client),
      await grow(client, 2),
    ]
  ) {
    assert.equal(refusal.errorCode, ErrorCode.PolicyViolation);
    assert.match(refusal.errorMessage, /prices is a read-only copy/);
  }
  assert.equal((await requests.end(false)(client)).errorCode, ErrorCode.None);
  const { status, text } = await site.call("POST", "/topics/prices/records", "x");
  assert.deepEqual([status, /read-only copy/.test(text)], [400, true]);
  await site.sleep(1000);
  await site.admin.produce("prices", ["first"]);
  await site.untilCopied();
  assert.deepEqual(await site.copied(), ["0:first"]);
});

Deno.test("copies follow new topics, partitions and the cleanup policy, and take batches over the local limit", async () => {
  const settings = { "site.name": "shop-12", "downlink.topics": "prices,config\\.{site}.*", "message.max.bytes": 1000 };
  using site = await siteWithDownlink({ settings, configs: { "cleanup.policy": "compact" } });
  await site.untilCopied();
  await grow(site.admin, 3);
  for (const name of ["config.shop-12", "config.shop-13"]) await site.admin.createTopic(name);
  await site.admin.produce("prices", [{ key: "k", value: "x".repeat(500_000) }], { partition: 2 });
  await site.untilCopied("prices", "config.shop-12");
  await site.assertSame("prices", 2);
  assert.deepEqual(site.leader("prices").partition("prices").config["cleanup.policy"], ["compact"]);
  assert.deepEqual((await site.status()).topics.map(({ topic }) => topic), ["config.shop-12", "prices"]);
});

Deno.test("a copy refuses a change to a config that follows the source, and takes one to its retention", async () => {
  using site = await siteWithDownlink();
  await site.untilCopied();
  using client = await site.boxes[0].connect();
  const alter = async (name, value, configOperation = 0) => {
    const resources = [{ resourceType: 2, resourceName: "prices", configs: [{ name, value, configOperation }] }];
    return (await client.call(incrementalAlterConfigsApi, { resources })).responses[0].errorCode;
  };
  assert.equal(await alter("cleanup.policy", "compact"), ErrorCode.PolicyViolation);
  assert.equal(await alter("delete.retention.ms", null, 1), ErrorCode.PolicyViolation);
  assert.equal(await alter("cleanup.policy", "delete"), ErrorCode.None);
  assert.equal(await alter("retention.bytes", "1000000"), ErrorCode.None);
});

Deno.test("AlterConfigs leaves a copy the configs that follow the source, and its endless retention", async () => {
  using site = await siteWithDownlink();
  await site.untilCopied();
  using client = await site.boxes[0].connect();
  const overrides = () => site.boxes[0].services.metadata.image.topics.get("prices").overrides;
  const before = overrides();
  assert("cleanup.policy" in before);
  for (const own of [{ "retention.bytes": "1000000", "retention.ms": "60000" }, { "segment.ms": "60000" }, {}]) {
    const configs = Object.entries(own).map(([name, value]) => ({ name, value }));
    await client.call(alterConfigsApi, { resources: [{ resourceType: 2, resourceName: "prices", configs }] });
    assert.deepEqual(overrides(), { ...before, ...own });
  }
});

Deno.test("a name with a bare dot is held up while nothing at the source matches it", async () => {
  const settings = { "site.name": "shop-12", "downlink.topics": "pri.es,config.{site},offers.*" };
  using site = await siteWithDownlink({ settings });
  await site.untilStatus(({ state }) => state === "held-up");
  const errors = (await site.status()).topics.filter(({ error }) => error).map(({ topic, error }) => [topic, error]);
  assert.deepEqual(errors, [["config.shop-12", "The source has no such topic"]]);
  await site.admin.createTopic("config.shop-12");
  await site.untilStatus(({ state, topics }) => state === "copying" && topics.length === 2);
});

Deno.test("an empty topic of the same name becomes the copy, and one with records is left alone", async () => {
  using site = await siteWithDownlink({ prepare: () => {} });
  for (const [name, partitions] of [["prices", 1], ["config.empty", 1], ["config.wide", 3]]) {
    await site.createTopic(name, { partitions, configs: { "retention.bytes": 9_000_000 } });
  }
  await site.produce("prices", ["ours"]);
  for (const name of ["prices", "config.empty", "config.wide"]) {
    await site.admin.createTopic(name, { partitions: 2 });
    await site.admin.produce(name, ["theirs"]);
  }
  await site.untilCopied("config.empty", "config.wide");
  for (const name of ["config.empty", "config.wide"]) {
    const { partitions, overrides } = site.image.topics.get(name);
    assert.deepEqual([await site.copied(name), partitions.length, overrides["retention.bytes"]], [
      ["0:theirs"],
      2,
      "9000000",
    ]);
  }
  const { state, topics } = await site.status();
  assert.deepEqual([state, await site.losses()], ["held-up", []]);
  assert.match(topics.at(-1).error, /This site has written to a topic of that name/);
  await site.produce("prices", ["more"]);
  assert.deepEqual(await site.readAll("prices"), ["ours", "more"]);
});

Deno.test("a copy is never forwarded, and stays read-only and whole once the downlink's settings are gone", async () => {
  const settings = { "uplink.topics": ".*", "log.retention.ms": 1000 };
  using site = await siteWithDownlink({ settings });
  await site.admin.produce("prices", ["a"]);
  await site.untilCopied();
  await site.call("POST", "/topics/orders/records", "sale");
  await site.boxes[0].stop();
  await site.boxes[0].start({ "downlink.topics": undefined });
  await site.sleep(60_000);
  const atCentre = async (topic) => (await committedAt(site.centre, topic)).map(({ value }) => value);
  assert.deepEqual([await atCentre("prices"), await atCentre("orders"), await site.copied()], [["a"], ["sale"], [
    "0:a",
  ]]);
  assert.equal((await site.produce("prices", ["x"])).errorCode, ErrorCode.PolicyViolation);
  assert.deepEqual(await site.status(), { state: "off" });
});

Deno.test("another node carries on when the one that copies loses power", async () => {
  using site = await siteWithDownlink({ nodes: 3 });
  const first = site.box((await site.untilCopied()).nodeId);
  for (const value of numbers(40)) {
    await site.admin.produce("prices", [value]);
    if (value === "20") first.cutPower();
  }
  assert.notEqual((await site.untilCopied()).nodeId, first.nodeId);
  assert.deepEqual([await site.readAll("prices"), await site.losses()], [numbers(40), []]);
});

Deno.test("the rate limit holds", async () => {
  using site = await siteWithDownlink({ settings: { "downlink.max.bytes.per.second": 20_000 } });
  await site.untilCopied();
  const startMs = site.world.nowMs;
  for (let i = 0; i < 40; i++) await site.admin.produce("prices", ["x".repeat(10_000)]);
  await site.assertSame();
  const seconds = (site.world.nowMs - startMs) / 1000;
  assert(17 < seconds && seconds < 23, `${seconds} s`);
});

Deno.test("a full disk holds the copy up, and it carries on once there is room", async () => {
  using site = await siteWithDownlink({ settings: { "disk.max.bytes": 8_000_000 } });
  for (let i = 0; i < 20; i++) await site.admin.produce("prices", ["x".repeat(500_000)]);
  await site.untilStatus(({ state }) => state === "held-up");
  assert.match((await site.status()).topics[0].error, /disk.max.bytes/);
  await site.boxes[0].stop();
  await site.boxes[0].start({ "disk.max.bytes": undefined });
  await site.assertSame();
});

Deno.test("each missing permission is named, and Read alone is enough to copy", async () => {
  using site = await siteWithDownlink({
    settings: {
      "uplink.security.protocol": "SASL_PLAINTEXT",
      "uplink.sasl.username": "shop",
      "uplink.sasl.password": "hunter2",
    },
    centreSettings: { "admin.password": "secret" },
    async prepare({ admin }) {
      await logIn(admin, "admin", "secret");
      await setPassword(admin, "shop", "hunter2");
      await admin.createTopic("prices");
      await admin.produce("prices", ["a"]);
    },
  });
  const allow = (operation) =>
    site.admin.call(createAclsApi, { creations: [aclOf("shop", operation, "topic", "prices")] });
  await site.untilStatus(({ topics }) => /grant the uplink's user Read/.test(topics[0]?.error));
  await allow("Read");
  await site.assertSame();
  assert.match((await site.status()).topics[0].error, /DescribeConfigs/);
  await allow("DescribeConfigs");
  await site.untilStatus(({ state }) => state === "copying");
});

Deno.test("settings that would have no effect are refused", () => {
  const remote = { "uplink.bootstrap.servers": "core:9092" };
  for (
    const [set, message] of [
      [{ "downlink.topics": "prices" }, /set uplink.bootstrap.servers/],
      [{ ...remote, "uplink.topics": "a", "downlink.max.bytes.per.second": "5" }, /set downlink.topics/],
      [{ ...remote, "downlink.topics": "prices", "uplink.topic.prefix": "x." }, /set uplink.topics/],
      [{ ...remote, "downlink.topics": "prices", "uplink.topics": "prices" }, /never forwarded/],
      [{ ...remote, "downlink.topics": "config.{site}" }, /set site.name/],
    ]
  ) assert.throws(() => loadConfig({ set, flags: { dataDir: "/data" } }), message);
});

Deno.test("records with idempotency keys come down, and their keys stay behind", async () => {
  using site = await siteWithDownlink();
  for (const value of ["1", "2"]) {
    await httpOf(site.centre.machine).post("/topics/prices/records", value, { "idempotency-key": value });
  }
  await site.untilStatus(({ lag, copied }) => lag === 0 && copied === 2);
  assert.deepEqual(await site.copied(), ["0:1", "1:2"]);
  assert.equal(site.controller.broker.services.memory.shares.keys.usedBytes, 0);
});
