import assert from "node:assert/strict";
import { Budget, MAX_BUDGET_BYTES } from "../../../../broker/coordinators/groups/consumer/budget.ts";
import { ConsumerGroup } from "../../../../broker/coordinators/groups/consumer/consumer_group.ts";
import { ConsumerGroupMetadata } from "../../../../broker/coordinators/groups/consumer/group_metadata.ts";
import { ErrorCode } from "../../../../protocol/errors.ts";
import { simulateGroups } from "../wire.ts";
import { Member } from "./member.ts";

const namesOf = (count) => Array.from({ length: count }, (_, at) => `${at}`.padStart(240, "t"));

Deno.test("members are bounded in bytes, across groups and restarts, and those that are in carry on", async () => {
  using sim = await simulateGroups({ settings: { "offsets.topic.num.partitions": 1 } });
  const subscribedTopicNames = ["orders", ...namesOf(3800)];
  const memberOf = (groupId, memberId = "a") =>
    new Member(sim, memberId, { groupId, instanceId: "till", subscribedTopicNames });
  const members = Array.from({ length: 32 }, (_, at) => memberOf(`g${at}`));
  for (const member of members) assert.deepEqual(await member.beat(), [0, 1]);
  const late = memberOf("late");
  assert.match((await late.send()).errorMessage, /"late" cannot grow/);
  await sim.restart();
  assert.equal(await late.beat(), ErrorCode.PolicyViolation);
  assert.equal((await late.listIds()).length, 32);

  assert.deepEqual(await members[0].beat(), [0, 1]);
  await members[0].send({ memberEpoch: -2 });
  assert.deepEqual(await memberOf("g0", "its successor").beat(), [0, 1]);
  await members[1].send({ memberEpoch: -1 });
  assert.deepEqual(await late.beat(), [0, 1]);
});

Deno.test("partitions count once for each group that reads them, however short its subscription", () => {
  const rules = {
    maxSize: 1000,
    budget: new Budget(() => {}),
    assignors: ["range"],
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
  rules.budget.charge(MAX_BUDGET_BYTES - 300_000);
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
