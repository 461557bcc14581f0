import assert from "node:assert/strict";
import { Operation } from "../../../broker/admin/alter_configs.ts";
import { CatchUpQueue } from "../../../broker/replication/catch_up_queue.ts";
import { ErrorCode } from "../../../protocol/errors.ts";
import { alterPartitionReassignmentsApi } from "../../../protocol/messages/alter_partition_reassignments.ts";
import { createTopicsApi } from "../../../protocol/messages/create_topics.ts";
import { describeConfigsApi, ResourceType } from "../../../protocol/messages/describe_configs.ts";
import { findCoordinatorApi } from "../../../protocol/messages/find_coordinator.ts";
import { incrementalAlterConfigsApi } from "../../../protocol/messages/incremental_alter_configs.ts";
import { Site } from "../../sim/cluster/site.ts";
import { simulateBroker } from "../../support/simulated_broker.ts";
import { assertWithin, secondsFor } from "./support.ts";

const { Topic, Broker } = ResourceType;
const RECORD = ["x".repeat(4000)];

async function alter(client, resourceType, resourceName, name, value, operation = Operation.Set) {
  const configs = [{ name, value, configOperation: value === null ? Operation.Delete : operation }];
  const resources = [{ resourceType, resourceName, configs }];
  return (await client.call(incrementalAlterConfigsApi, { resources })).responses[0].errorCode;
}

/** Nodes 1 and 2 each have a partition of 200 KB, and `move` adds node 3 to both. */
async function siteWithThrottle(side, replicas) {
  const site = await Site.form(3);
  const client = await site.box(1).connect();
  const assignments = [0, 1].map((partitionIndex) => ({ partitionIndex, brokerIds: [partitionIndex + 1] }));
  await client.call(createTopicsApi, {
    topics: [{ name: "orders", numPartitions: -1, replicationFactor: -1, assignments }],
  });
  await site.untilHealthy();
  for (let i = 0; i < 100; i++) await site.produce("orders", RECORD, { partition: i % 2 });
  await alter(client, Topic, "orders", `${side}.replication.throttled.replicas`, replicas);
  const setRate = (rate) => alter(client, Broker, "", `${side}.replication.throttled.rate`, rate);
  await setRate("10000");
  const partitions = [0, 1].map((partitionIndex) => ({ partitionIndex, replicas: [partitionIndex + 1, 3] }));
  await client.call(alterPartitionReassignmentsApi, { topics: [{ name: "orders", partitions }] });
  const timed = (work) => secondsFor(site.box(1).services.host, work);
  const untilMoved = async () => {
    while ([0, 1].some((index) => !site.state("orders", index).isr.includes(3))) await site.sleep(100);
  };
  return Object.assign(site, { setRate, timed, untilMoved });
}

Deno.test("a leader's throttle holds on each leader, and never slows a replica that is in sync", async () => {
  using site = await siteWithThrottle("leader", "*");
  assertWithin(await site.timed(site.untilMoved), 17, 22);
  const write = async () => {
    for (let i = 0; i < 5; i++) await site.produce("orders", ["x".repeat(900_000)]);
  };
  assertWithin(await site.timed(write), 0, 2);
});

Deno.test("a follower's throttle holds for all of its leaders together", async () => {
  using site = await siteWithThrottle("follower", "0:3,1:3");
  assertWithin(await site.timed(site.untilMoved), 36, 43);
});

Deno.test("writes do not wait for a throttled copy, which goes on once the throttle is removed", async () => {
  using site = await siteWithThrottle("follower", "*");
  await site.setRate("1");
  await site.sleep(60_000);
  assertWithin(await site.timed(() => site.produce("orders", RECORD)), 0, 0.5);
  assert.deepEqual(site.state("orders").isr, [1]);
  await site.setRate(null);
  assertWithin(await site.timed(site.untilMoved), 0, 3);
});

Deno.test("copies that writes depend on wait behind one read of a backlog at most", () => {
  const copy = (name, isUrgent) => ({ name, partition: { dependsOn: () => isUrgent } });
  using queue = new CatchUpQueue(undefined, { take: () => 0 }, () => {});
  for (const name of "abcd") queue.add(copy(name, false));
  for (const name of "XY") queue.add(copy(name, true));
  const order = Array.from({ length: 9 }, () => {
    const item = queue.take();
    queue.add(item);
    return item.name;
  });
  assert.equal(order.join(""), "aXYbXYcXY");
});

Deno.test("throttles are checked and described, and may be set on an internal topic", async () => {
  using sim = await simulateBroker();
  await sim.client.call(findCoordinatorApi, { key: "billing" }, 3);
  const [topic, broker] = [[Topic, "__consumer_offsets"], [Broker, "1"]];
  const [list, rate] = ["leader.replication.throttled.replicas", "follower.replication.throttled.rate"];
  const valueOf = async ([resourceType, resourceName], name) => {
    const resources = [{ resourceType, resourceName, configurationKeys: [name] }];
    return (await sim.client.call(describeConfigsApi, { resources })).results[0].configs[0]?.value;
  };
  for (
    const [resource, name, value, errorCode, operation] of [
      [topic, list, "0:1, 0:02", ErrorCode.None],
      [topic, list, "1:1", ErrorCode.None, Operation.Append],
      [topic, list, "*,0:1", ErrorCode.InvalidConfig],
      [topic, "segment.bytes", null, ErrorCode.InvalidTopicException],
      [broker, rate, "500", ErrorCode.None],
      [broker, rate, "0", ErrorCode.InvalidRequest],
      [broker, "replica.alter.log.dirs.io.max.bytes.per.second", "1", ErrorCode.None],
      [broker, "replica.alter.log.dirs.io.max.bytes.per.second", "0", ErrorCode.InvalidRequest],
      [broker, "replica.alter.log.dirs.io.max.bytes.per.second", null, ErrorCode.None],
    ]
  ) assert.equal(await alter(sim.client, ...resource, name, value, operation), errorCode, `${name}=${value}`);
  assert.deepEqual([await valueOf(topic, list), await valueOf(broker, rate)], ["0:1,0:2,1:1", "500"]);
  await alter(sim.client, ...topic, list, null);
  assert.equal(await valueOf(topic, list), undefined);
});
