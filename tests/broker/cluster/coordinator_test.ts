import assert from "node:assert/strict";
import { ErrorCode } from "../../../protocol/errors.ts";
import { findCoordinatorApi } from "../../../protocol/messages/find_coordinator.ts";
import { consumerGroupDescribeApi } from "../../../protocol/messages/consumer_group_describe.ts";
import { describeTransactionsApi } from "../../../protocol/messages/describe_transactions.ts";
import { listGroupsApi } from "../../../protocol/messages/list_groups.ts";
import { listTransactionsApi } from "../../../protocol/messages/list_transactions.ts";
import { Site } from "../../sim/cluster/site.ts";
import { batch, openState, ShareMember } from "../groups/share/member.ts";
import { GroupClient } from "../groups/wire.ts";

const clientOf = (box, options?) => new GroupClient({ process: box.process, connect: () => box.connect() }, options);

Deno.test("a deposed coordinator neither serves its old offsets nor accepts a repeat of its last commit", async () => {
  using site = await Site.form(3, { seed: 1, settings: { "offsets.topic.num.partitions": 1 } });
  await site.createTopic("orders", { partitions: 2 });
  await clientOf(site.controller).call(findCoordinatorApi, { key: "billing" }, 0);
  await site.untilHealthy();
  const old = site.leader("__consumer_offsets");
  const stale = clientOf(old);
  assert.equal(await stale.commit(1), ErrorCode.None);
  assert.equal(await stale.commit(1), ErrorCode.None);
  assert.deepEqual(await stale.offsets(), { "orders-0": 1 });

  site.lan.isolate(old.machine, site.boxes.map(({ machine }) => machine));
  const successor = await site.world.until(
    "a new coordinator",
    () => site.boxes.find((box) => box !== old && box.partition("__consumer_offsets").isLeader),
  );
  assert.equal(await clientOf(successor).commit(2), ErrorCode.None);
  assert.equal(await clientOf(successor, { groupId: "audit" }).commit(2), ErrorCode.None);

  assert.deepEqual({
    fetch: (await stale.fetch(null)).errorCode,
    commit: await stale.commit(1),
    deleteOffset: await stale.deleteOffset("orders", 1),
    deleteGroup: await clientOf(old, { groupId: "audit" }).deleteGroup(),
  }, {
    fetch: ErrorCode.NotCoordinator,
    commit: ErrorCode.NotCoordinator,
    deleteOffset: ErrorCode.NotCoordinator,
    deleteGroup: ErrorCode.NotCoordinator,
  });
  assert.deepEqual(await clientOf(successor).offsets(), { "orders-0": 2 });
});

/** Cuts the leader of an internal topic off from the others, and waits until they have replaced it. */
async function depose(site, topic) {
  const old = site.leader(topic);
  site.lan.isolate(old.machine, site.boxes.map(({ machine }) => machine));
  await site.world.until("a successor", () => site.boxes.some((box) => box !== old && box.partition(topic).isLeader));
  return old;
}

Deno.test("a deposed coordinator neither keeps a member reading nor describes its groups", async () => {
  using site = await Site.form(3, { seed: 1, settings: { "offsets.topic.num.partitions": 1 } });
  await clientOf(site.controller).call(findCoordinatorApi, { key: "billing" }, 0);
  await site.untilHealthy();
  const member = await clientOf(site.leader("__consumer_offsets")).settle();
  assert.equal(await member.heartbeat(), ErrorCode.None);
  const old = await depose(site, "__consumer_offsets");

  const codes = [
    await member.heartbeat(),
    await member.sync(),
    (await member.describe()).errorCode,
    (await member.call(consumerGroupDescribeApi, { groupIds: ["billing"] })).groups[0].errorCode,
  ];
  assert.deepEqual(codes, Array(4).fill(ErrorCode.NotCoordinator));
  assert.equal((await member.call(listGroupsApi, {})).errorCode, ErrorCode.CoordinatorLoadInProgress);
  assert.equal((await old.http("/groups")).body.complete, false);
  assert.equal((await old.http("/groups/billing")).status, 503);
});

Deno.test("a deposed coordinator does not describe its transactions", async () => {
  using site = await Site.form(3, { seed: 1, settings: { "transaction.state.log.num.partitions": 1 } });
  await clientOf(site.controller).call(findCoordinatorApi, { key: "till", keyType: 1 }, 1);
  await site.untilHealthy();
  const stale = clientOf(await depose(site, "__transaction_state"));
  const { transactionStates } = await stale.call(describeTransactionsApi, { transactionalIds: ["till"] });
  assert.equal(transactionStates[0].errorCode, ErrorCode.NotCoordinator);
  assert.equal((await stale.call(listTransactionsApi, {})).errorCode, ErrorCode.CoordinatorLoadInProgress);
});

Deno.test("a share group's members and state fail over, and a write from another node waits for that", async () => {
  using site = await Site.form(3, { seed: 1, settings: { "offsets.topic.num.partitions": 1 } });
  await site.createTopic("orders", { partitions: 2 });
  await clientOf(site.controller).call(findCoordinatorApi, { key: "billing" }, 0);
  await site.untilHealthy();
  const old = site.leader("__consumer_offsets");
  const memberAt = (box) => new ShareMember({ process: box.process, connect: () => box.connect() });
  const stale = memberAt(old);
  const { memberEpoch } = await stale.beat();
  const { services } = site.boxes.find((box) => box !== old).broker;
  const state = await openState(services);
  await state.write(1);

  const deposed = depose(site, "__consumer_offsets");
  await Promise.all([deposed, state.write(2, [batch(4, 5, 2)])]);
  assert.equal((await stale.beat()).errorCode, ErrorCode.NotCoordinator);
  const successor = site.boxes.find((box) => box !== old && box.partition("__consumer_offsets").isLeader);
  const { errorCode, assignment } = await memberAt(successor).beat({ memberEpoch, subscribedTopicNames: null });
  assert.deepEqual([errorCode, assignment], [ErrorCode.None, null]);
  const { startOffset, batches } = await openState(services);
  assert.deepEqual([startOffset, batches], [2, [batch(4, 5, 2)]]);
});
