import assert from "node:assert/strict";
import { ErrorCode } from "../../../protocol/errors.ts";
import { deleteGroupsApi } from "../../../protocol/messages/delete_groups.ts";
import { describeGroupsApi } from "../../../protocol/messages/describe_groups.ts";
import { findCoordinatorApi } from "../../../protocol/messages/find_coordinator.ts";
import { heartbeatApi } from "../../../protocol/messages/heartbeat.ts";
import { joinGroupApi } from "../../../protocol/messages/join_group.ts";
import { leaveGroupApi } from "../../../protocol/messages/leave_group.ts";
import { listGroupsApi } from "../../../protocol/messages/list_groups.ts";
import { offsetCommitApi } from "../../../protocol/messages/offset_commit.ts";
import { offsetFetchApi } from "../../../protocol/messages/offset_fetch.ts";
import { syncGroupApi } from "../../../protocol/messages/sync_group.ts";
import { utf8 } from "../../support/records.ts";
import { simulateBroker } from "../../support/simulated_broker.ts";
import { GroupClient, simulateGroups, subscription, versionsOf } from "./wire.ts";

const ALL_GROUP_OPERATIONS = 0b1101_0100_1000;

const { None, UnknownMemberId } = ErrorCode;

/** Tells a story once for each version, each time on a new broker. */
function testEveryVersion(api, story) {
  Deno.test(`${api.name} works in every version`, async (t) => {
    for (const version of versionsOf(api)) {
      await t.step(`v${version}`, async () => {
        using sim = await simulateGroups();
        await story(new GroupClient(sim), version, sim);
      });
    }
  });
}

testEveryVersion(findCoordinatorApi, async (client, version, sim) => {
  const response = await client.call(findCoordinatorApi, { key: "a", coordinatorKeys: ["a", "b"] }, version);
  assert.deepEqual(response.coordinators.map(({ key }) => key), version >= 4 ? ["a", "b"] : []);
  for (const { errorCode, nodeId, host, port } of version >= 4 ? response.coordinators : [response]) {
    assert.deepEqual([errorCode, nodeId, host], [None, sim.broker.nodeId, sim.machine.ip]);
    assert.equal(port, sim.broker.kafkaAddresses[0].port);
  }
});

testEveryVersion(joinGroupApi, async (client, version) => {
  const refused = await client.join({ memberId: "stranger" }, version);
  assert.deepEqual([refused.errorCode, refused.protocolName], [UnknownMemberId, version >= 7 ? null : ""]);
  const joined = await client.join({}, version);
  assert.equal(joined.wasAskedForId ?? false, version >= 4);
  assert.deepEqual([joined.generationId, joined.protocolName, joined.leader], [1, "range", client.memberId]);
  assert.equal(joined.protocolType, version >= 7 ? "consumer" : null);
  assert.deepEqual(joined.members[0].metadata, subscription("orders"));
  assert.equal(await client.sync([[client, "all"]]), "all");
});

testEveryVersion(syncGroupApi, async (client, version) => {
  await client.join();
  assert.equal(await client.sync([[client, "all"]], version), "all");
  const unnamed = await client.call(syncGroupApi, { protocolType: null, protocolName: null }, version);
  assert.equal(unnamed.errorCode, version >= 5 ? ErrorCode.InconsistentGroupProtocol : None);
  client.generationId++;
  assert.equal(await client.sync([], version), ErrorCode.IllegalGeneration);
});

testEveryVersion(heartbeatApi, async (client, version) => {
  await client.settle();
  assert.equal(await client.heartbeat(version), None);
  await client.leave();
  assert.equal(await client.heartbeat(version), UnknownMemberId);
});

testEveryVersion(leaveGroupApi, async (client, version) => {
  await client.settle();
  assert.deepEqual([await client.leave(version), await client.leave(version)], [None, UnknownMemberId]);
});

testEveryVersion(offsetCommitApi, async (client, version) => {
  client.generationId = 3;
  assert.equal(
    await client.commit(1, { version }),
    version >= 9 ? ErrorCode.GroupIdNotFound : ErrorCode.IllegalGeneration,
  );
  await client.settle();
  assert.equal(await client.commit(42, { version, committedMetadata: null, committedLeaderEpoch: 7 }), None);
  const [{ committedOffset, committedLeaderEpoch, metadata }] = (await client.fetch(null)).topics[0].partitions;
  assert.deepEqual([committedOffset, committedLeaderEpoch, metadata], [42, version >= 6 ? 7 : -1, ""]);
});

testEveryVersion(offsetFetchApi, async (client, version, sim) => {
  await client.commit(42, { committedMetadata: "note", committedLeaderEpoch: 7 });
  const committedLeaderEpoch = version >= 5 ? 7 : -1;
  const found = { partitionIndex: 0, committedOffset: 42, committedLeaderEpoch, metadata: "note", errorCode: None };
  const absent = { partitionIndex: 1, committedOffset: -1, committedLeaderEpoch: -1, metadata: "", errorCode: None };
  const { topics } = await client.fetch([{ name: "orders", topicId: sim.ordersId, partitionIndexes: [0, 1] }], version);
  assert.deepEqual(topics[0].partitions, [found, absent]);
  assert.equal(version >= 10 ? topics[0].topicId : topics[0].name, version >= 10 ? sim.ordersId : "orders");
  if (version >= 2) {
    assert.deepEqual((await client.fetch(null, version)).topics, [{ ...topics[0], partitions: [found] }]);
  }
});

Deno.test("OffsetFetch never passes off a missing coordinator as a missing offset", async () => {
  using sim = await simulateBroker();
  for (const version of versionsOf(offsetFetchApi)) {
    const response = await new GroupClient(sim).fetch([{ name: "orders", partitionIndexes: [0] }], version);
    assert.equal((version >= 2 ? response : response.topics[0].partitions[0]).errorCode, ErrorCode.NotCoordinator);
  }
});

testEveryVersion(describeGroupsApi, async (client, version, sim) => {
  const missing = await client.describe(version);
  assert.deepEqual([missing.errorCode, missing.groupState], [version >= 6 ? ErrorCode.GroupIdNotFound : None, "Dead"]);
  client.groupInstanceId = "till";
  await client.settle();
  assert.deepEqual(await client.describe(version, { includeAuthorizedOperations: true }), {
    errorCode: None,
    errorMessage: null,
    groupId: "billing",
    groupState: "Stable",
    protocolType: "consumer",
    protocolData: "range",
    authorizedOperations: version >= 3 ? ALL_GROUP_OPERATIONS : -(2 ** 31),
    members: [{
      memberId: client.memberId,
      groupInstanceId: version >= 4 ? "till" : null,
      clientId: "test",
      clientHost: `/${sim.world.machines[1].ip}`,
      memberMetadata: subscription("orders"),
      memberAssignment: utf8("all"),
    }],
  });
});

testEveryVersion(listGroupsApi, async (client, version) => {
  await client.settle();
  assert.deepEqual((await client.call(listGroupsApi, {}, version)).groups, [{
    groupId: "billing",
    protocolType: "consumer",
    groupState: version >= 4 ? "Stable" : "",
    groupType: version >= 5 ? "classic" : "",
  }]);
});

testEveryVersion(deleteGroupsApi, async (client, version) => {
  await client.commit(1);
  assert.deepEqual([await client.deleteGroup(version), await client.deleteGroup(version)], [
    None,
    ErrorCode.GroupIdNotFound,
  ]);
});
