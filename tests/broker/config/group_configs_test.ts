import assert from "node:assert/strict";
import { groupConfig, resetDurationMs } from "../../../broker/metadata/group_config.ts";
import { Image } from "../../../broker/metadata/image.ts";
import { ErrorCode } from "../../../protocol/errors.ts";
import { describeConfigsApi, ResourceType } from "../../../protocol/messages/describe_configs.ts";
import { incrementalAlterConfigsApi } from "../../../protocol/messages/incremental_alter_configs.ts";
import { listConfigResourcesApi } from "../../../protocol/messages/list_config_resources.ts";
import { simulateBroker } from "../../support/simulated_broker.ts";
import { Member } from "../groups/consumer/member.ts";
import { simulateGroups } from "../groups/wire.ts";
import { aclOf, securedBroker } from "../security/support.ts";

const groupNamed = (resourceName) => ({ resourceType: ResourceType.Group, resourceName });

async function alter(client, groupId, values) {
  const configs = Object.entries(values).map(([name, value]) => ({ name, value, configOperation: value ? 0 : 1 }));
  const resources = [{ ...groupNamed(groupId), configs }];
  return (await client.call(incrementalAlterConfigsApi, { resources })).responses[0].errorCode;
}

async function describe(client, groupId, name) {
  const resources = [{ ...groupNamed(groupId), configurationKeys: [name] }];
  const [{ errorCode, configs }] =
    (await client.call(describeConfigsApi, { resources, includeSynonyms: true })).results;
  return errorCode || configs[0].synonyms.map(({ name, value }) => `${name}=${value}`);
}

async function listGroups(client) {
  const { configResources } = await client.call(listConfigResourcesApi, { resourceTypes: [ResourceType.Group] });
  return configResources.map(({ resourceName }) => resourceName);
}

Deno.test("a group's configs outlast a power cut, lie over the broker's, and stay within its bounds", async () => {
  using sim = await simulateBroker({ settings: { "group.share.delivery.count.limit": 4 } });
  const name = "share.delivery.count.limit";
  const limitOf = (groupId) =>
    groupConfig(sim.broker.services.config, sim.broker.services.metadata.image, groupId)[name];
  assert.equal(await alter(sim.client, "workers", { [name]: "11" }), ErrorCode.InvalidConfig);
  assert.equal(await alter(sim.client, "workers", { [name]: "9" }), ErrorCode.None);
  await sim.cutPowerAndRestart();
  assert.deepEqual(await describe(sim.client, "workers", name), [`${name}=9`, `group.${name}=4`, `group.${name}=5`]);
  assert.deepEqual([limitOf("workers"), limitOf("others"), await listGroups(sim.client)], [9, 4, ["workers"]]);
  const { image } = sim.broker.services.metadata;
  const replayed = Image.of(image.snapshot());
  assert.deepEqual([replayed.groupOverrides, replayed.settingsBytes], [image.groupOverrides, image.settingsBytes]);

  await sim.restart({ "group.share.max.delivery.count.limit": 6 });
  assert.equal(limitOf("workers"), 6);
  await alter(sim.client, "workers", { [name]: null });
  assert.deepEqual([limitOf("workers"), await listGroups(sim.client)], [4, []]);
  assert.equal(sim.broker.services.metadata.image.settingsBytes, 0);
});

Deno.test("a consumer group goes by its own session timeout and heartbeat interval, also once it runs", async () => {
  using sim = await simulateGroups();
  const member = new Member(sim, "a");
  await member.beat();
  await alter(sim.client, member.groupId, {
    "consumer.session.timeout.ms": "60000",
    "consumer.heartbeat.interval.ms": "7000",
  });
  assert.equal((await member.send()).heartbeatIntervalMs, 7000);
  await sim.sleep(59_000);
  assert.equal((await member.describeConsumers()).members.length, 1);
  await sim.sleep(2000);
  assert.equal(await member.beat(), ErrorCode.UnknownMemberId);
});

Deno.test("what Rivulet cannot do for a group is refused, and durations are read as ISO 8601 has them", async () => {
  using sim = await simulateBroker();
  const resets = ["none", "by_duration", "by_duration:P", "by_duration:PT", "by_duration:P1M", "by_duration:-PT1H"];
  for (
    const values of [
      { "streams.num.standby.replicas": "1" },
      { "errors.deadletterqueue.topic.name": "failed" },
      ...resets.map((reset) => ({ "share.auto.offset.reset": reset })),
    ]
  ) assert.equal(await alter(sim.client, "workers", values), ErrorCode.InvalidConfig, JSON.stringify(values));
  const durations = ["by_duration:P1DT1H1M1.5S", "by_duration:PT0S", "latest"].map(resetDurationMs);
  assert.deepEqual(durations, [90_061_500, 0, undefined]);
});

Deno.test("a group's configs and the stored log level wait until every node would heed them", async () => {
  using sim = await simulateBroker();
  sim.process.host.logger.setLevel = () => {};
  const { image } = sim.broker.services.metadata;
  image.version = 1;
  assert.equal(await alter(sim.client, "workers", { "share.delivery.count.limit": "3" }), ErrorCode.UnsupportedVersion);
  assert.throws(() => sim.broker.services.logLevel.requireSupport(image), /needs a newer release on every node/);
});

Deno.test("a group's configs need permissions on that group", async () => {
  using sim = await securedBroker();
  const client = await sim.user("ana");
  await sim.grant(aclOf("ana", "AlterConfigs", "group", "own"), aclOf("ana", "DescribeConfigs", "group", "seen"));
  const outcomes = [];
  for (const groupId of ["own", "seen", "other"]) {
    const altered = await alter(client, groupId, { "share.isolation.level": "read_committed" });
    outcomes.push([altered, Array.isArray(await describe(client, groupId, "share.isolation.level"))]);
  }
  const denied = ErrorCode.GroupAuthorizationFailed;
  assert.deepEqual(outcomes, [[ErrorCode.None, true], [denied, true], [denied, false]]);
});

Deno.test("the configs of groups count against the memory for metadata, with their ids", async () => {
  using sim = await simulateBroker({ settings: { "memory.max.bytes": 128 * 2 ** 20 } });
  const set = (at) => alter(sim.client, `${at}`.padEnd(30_000), { "share.auto.offset.reset": "earliest" });
  let count = 0;
  while (count < 1000 && await set(count) === ErrorCode.None) count++;
  assert.equal(await set(count), ErrorCode.PolicyViolation);
  assert(count > 10);
});
