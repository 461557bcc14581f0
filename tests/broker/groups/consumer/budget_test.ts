import assert from "node:assert/strict";
import { GroupMemory, ShardMemory } from "../../../../broker/coordinators/groups/memory.ts";
import { MemoryShare } from "../../../../host/memory_share.ts";
import { ConsumerGroup } from "../../../../broker/coordinators/groups/consumer/consumer_group.ts";
import { ConsumerGroupMetadata } from "../../../../broker/coordinators/groups/consumer/group_metadata.ts";
import { ErrorCode } from "../../../../protocol/errors.ts";
import { simulateGroups } from "../wire.ts";
import { Member } from "./member.ts";

const namesOf = (count) => Array.from({ length: count }, (_, at) => `${at}`.padStart(240, "t"));

Deno.test("members are bounded in bytes, across groups and restarts, and those that are in carry on", async () => {
  using sim = await simulateGroups({ settings: { "memory.max.bytes": 96 * 2 ** 20 } });
  const subscribedTopicNames = ["orders", ...namesOf(1000)];
  const memberOf = (groupId, memberId = "a") =>
    new Member(sim, memberId, { groupId, instanceId: "till", subscribedTopicNames });
  const members = [];
  while (await (members[members.length] = memberOf(`g${members.length}`)).beat() !== ErrorCode.PolicyViolation);
  members.pop();
  const { limitBytes } = sim.broker.services.memory.shares.groups;
  assert.ok(members.length > limitBytes / 400_000 && members.length < limitBytes / 240_000);
  const late = memberOf("late");
  assert.match((await late.send()).errorMessage, /"late".*raise memory\.max\.bytes/);
  await sim.restart();
  assert.equal(await late.beat(), ErrorCode.PolicyViolation);
  assert.equal((await late.listIds()).length, members.length);

  assert.deepEqual(await members[0].beat(), [0, 1]);
  await members[0].send({ memberEpoch: -2 });
  assert.deepEqual(await memberOf("g0", "its successor").beat(), [0, 1]);
  for (const member of members.slice(1, 5)) await member.send({ memberEpoch: -1 });
  assert.deepEqual(await late.beat(), [0, 1]);
});

Deno.test("partitions count once for each group that reads them, however short its subscription", () => {
  const rules = {
    maxSize: 1000,
    memory: new ShardMemory(new GroupMemory(new MemoryShare("groups", 300_000, () => 0)), () => {}),
    assignors: ["range"],
    timingOf: () => ({ sessionTimeoutMs: 45_000, heartbeatIntervalMs: 1000 }),
    topics: () => new Map([["wide", { id: "w", partitions: { length: 1000 } }]]),
    describableBy: () => () => true,
    report() {},
  };
  const heartbeat = {
    memberEpoch: 0,
    instanceId: null,
    clientId: "",
    topicPartitions: [],
    subscribedTopicRegex: ".*",
    matcher: () => true,
    rebalanceTimeoutMs: 1000,
  };
  const join = (group, memberId) => Array.from(group.heartbeat({ ...heartbeat, memberId }, 0));
  const [first, second] = ["first", "second"].map((id) => new ConsumerGroup(id, new ConsumerGroupMetadata(), rules, 0));
  join(first, "a");
  join(first, "b");
  assert.throws(() => join(second, "a"), { code: ErrorCode.PolicyViolation });
  assert.equal(second.subscriptions.heldBytes, 0);
});

Deno.test("a subscription that does not fit a batch is refused with the remedy", async () => {
  using sim = await simulateGroups();
  const { errorCode, errorMessage } = await new Member(sim, "a").send({ subscribedTopicNames: namesOf(5000) });
  assert.equal(errorCode, ErrorCode.MessageTooLarge);
  assert.match(errorMessage, /name fewer/);
});
