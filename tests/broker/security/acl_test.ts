import assert from "node:assert/strict";
import { ErrorCode } from "../../../protocol/errors.ts";
import { consumerGroupHeartbeatApi } from "../../../protocol/messages/consumer_group_heartbeat.ts";
import { createAclsApi } from "../../../protocol/messages/create_acls.ts";
import { deleteAclsApi } from "../../../protocol/messages/delete_acls.ts";
import { deleteTopicsApi } from "../../../protocol/messages/delete_topics.ts";
import { describeAclsApi } from "../../../protocol/messages/describe_acls.ts";
import { findCoordinatorApi } from "../../../protocol/messages/find_coordinator.ts";
import { initProducerIdApi } from "../../../protocol/messages/init_producer_id.ts";
import { listGroupsApi } from "../../../protocol/messages/list_groups.ts";
import { listTransactionsApi } from "../../../protocol/messages/list_transactions.ts";
import { metadataApi } from "../../../protocol/messages/metadata.ts";
import { offsetCommitApi } from "../../../protocol/messages/offset_commit.ts";
import { offsetFetchApi } from "../../../protocol/messages/offset_fetch.ts";
import { basic, logIn } from "../../support/sasl.ts";
import { simulateBroker } from "../../support/simulated_broker.ts";
import { aclOf, ADMIN_PASSWORD, securedBroker } from "./support.ts";

const ALL = {
  resourceTypeFilter: 1,
  resourceNameFilter: null,
  patternTypeFilter: 1,
  principalFilter: null,
  hostFilter: null,
  operation: 1,
  permissionType: 1,
};
const PREFIXED = { patternType: "prefixed" };

Deno.test("ACLs match by name, prefix, wildcard and address, and a denial beats any grant", async () => {
  using sim = await securedBroker();
  await sim.grant(
    aclOf("till", "Write", "topic", "till-", PREFIXED),
    aclOf("till", "Write", "topic", "till-secret", { permission: "deny" }),
    aclOf("*", "Read", "topic", "news"),
    aclOf("backup", "All", "topic", "*", { host: "10.0.0.7" }),
    aclOf("backup", "Read", "topic", "*", { host: "0:0:0:0:0:0:0:1" }),
  );
  await sim.cutPowerAndRestart();
  const may = (name, operation, topic, host = "10.0.0.1") =>
    sim.broker.services.guard.accessOf(name, host).may(operation, "topic", topic);
  assert(may("till", "Write", "till-1") && may("till", "Describe", "till-1") && may("till", "Describe", "till-secret"));
  assert(!may("till", "Read", "till-1") && !may("till", "Write", "till") && !may("till", "Write", "till-secret"));
  assert(may("anyone", "Read", "news") && !may("anyone", "Read", "news2"));
  assert(may("backup", "Delete", "x", "10.0.0.7") && may("backup", "Read", "x", "::1") && !may("backup", "Read", "x"));
});

Deno.test("super users may do all, and allow.everyone opens only what no ACL covers", async () => {
  using sim = await securedBroker({ "super.users": "User:CN=a,O=b;User:boss", "allow.everyone.if.no.acl.found": true });
  await sim.grant(
    aclOf("till", "Read", "topic", "orders"),
    aclOf("boss", "All", "topic", "orders", { permission: "deny" }),
  );
  const may = (name, topic) => sim.broker.services.guard.accessOf(name, "10.0.0.1").may("Write", "topic", topic);
  assert.deepEqual([may("boss", "orders"), may("CN=a,O=b", "orders"), may("till", "orders"), may("till", "x")], [
    true,
    true,
    false,
    true,
  ]);
});

Deno.test("ACLs are found and deleted by filter, and a deletion takes effect on open connections", async () => {
  using sim = await securedBroker();
  const till = await sim.user("till");
  const acls = [
    aclOf("till", "Write", "topic", "ord", PREFIXED),
    aclOf("till", "Read", "topic", "*"),
    aclOf("x", "Read", "group", "orders"),
  ];
  await sim.grant(...acls, acls[0]);
  const names = async (filter) =>
    (await sim.client.call(describeAclsApi, { ...ALL, ...filter })).resources.flatMap((it) =>
      it.acls.map(() => it.resourceName)
    );
  assert.deepEqual(await names({}), ["ord", "*", "orders"]);
  assert.deepEqual(await names({ resourceNameFilter: "orders" }), ["orders"]);
  assert.deepEqual(await names({ resourceTypeFilter: 2, resourceNameFilter: "orders", patternTypeFilter: 2 }), [
    "ord",
    "*",
  ]);
  assert.equal((await till.produce("orders", ["a"])).errorCode, ErrorCode.None);
  const { filterResults } = await sim.client.call(deleteAclsApi, { filters: [{ ...ALL, operation: 4 }] });
  assert.deepEqual(filterResults[0].matchingAcls.map(({ resourceName }) => resourceName), ["ord"]);
  assert.match(
    (await till.produce("orders", ["b"])).errorMessage,
    /"User:till" lacks the permission Write on topic "orders"/,
  );
});

Deno.test("an ACL that could never match is refused, as is any where nothing would enforce it", async () => {
  using sim = await securedBroker();
  const good = aclOf("till", "Read", "topic", "orders");
  const flaws = [{ principal: "till" }, { host: "box.local" }, { resourceName: "" }, { operation: 1 }, {
    resourceType: 4,
  }, {
    resourceName: "*",
    resourcePatternType: 4,
  }];
  const { results } = await sim.client.call(createAclsApi, {
    creations: [...flaws.map((flaw) => ({ ...good, ...flaw })), good],
  });
  assert.deepEqual(results.map(({ errorCode }) => errorCode), [
    ...flaws.map(() => ErrorCode.InvalidRequest),
    ErrorCode.None,
  ]);
  using open = await simulateBroker();
  assert.equal(
    (await open.client.call(createAclsApi, { creations: [good] })).results[0].errorCode,
    ErrorCode.SecurityDisabled,
  );
});

Deno.test("lists leave out what may not be described, and a refusal does not tell what exists", async () => {
  using sim = await securedBroker();
  const till = await sim.user("till");
  await sim.client.createTopic("mine");
  for (const keyType of [0, 1]) await sim.client.call(findCoordinatorApi, { key: "any", keyType }, 3);
  for (const name of ["mine", "theirs"]) {
    const topics = ["mine", "orders"].map((name) => ({ name, partitions: [{}] }));
    await sim.client.call(offsetCommitApi, { groupId: name, topics }, 8);
    await sim.client.call(initProducerIdApi, { transactionalId: name, transactionTimeoutMs: 1000 });
  }
  await sim.grant(...["topic", "group", "transactionalId"].map((type) => aclOf("till", "Describe", type, "mine")));
  const lists = [
    (await till.call(metadataApi, { topics: null })).topics.map(({ name }) => name),
    (await till.call(listGroupsApi, {})).groups.map(({ groupId }) => groupId),
    (await till.call(listTransactionsApi, {})).transactionStates.map(({ transactionalId }) => transactionalId),
    (await till.call(offsetFetchApi, { groupId: "mine", topics: null }, 7)).topics.map(({ name }) => name),
    await (await sim.http("/topics", { headers: basic("till", "till") })).json(),
  ];
  for (const list of lists) assert.deepEqual(list, ["mine"]);
  assert.equal((await till.describeTopic("missing")).errorCode, (await till.describeTopic("orders")).errorCode);
});

Deno.test("a write creates a topic only with Create, and an idempotent producer needs no more than a Write", async () => {
  using sim = await securedBroker();
  const till = await sim.user("till");
  const init = async () => (await till.call(initProducerIdApi, { transactionalId: null })).errorCode;
  assert.equal(await init(), ErrorCode.ClusterAuthorizationFailed);
  await sim.grant(aclOf("till", "Write", "topic", "till-", PREFIXED));
  assert.equal(await init(), ErrorCode.None);
  const lookUp = async () =>
    (await till.call(metadataApi, { topics: [{ name: "till-1" }], allowAutoTopicCreation: true })).topics[0].errorCode;
  const headers = { ...basic("till", "till"), "content-type": "application/json" };
  assert.equal(
    (await sim.http("/topics/till-1", { method: "POST", headers, body: '{"records":[{"value":1}]}' })).status,
    403,
  );
  assert.equal(await lookUp(), ErrorCode.TopicAuthorizationFailed);
  await sim.grant(aclOf("till", "Create", "topic", "till-", PREFIXED));
  assert.equal(await lookUp(), ErrorCode.None);
});

Deno.test("not even the admin writes to an internal topic", async () => {
  using sim = await securedBroker();
  await sim.client.call(findCoordinatorApi, { key: "any" }, 3);
  assert.equal((await sim.client.produce("__consumer_offsets", ["a"])).errorCode, ErrorCode.InvalidTopicException);
});

Deno.test("a pattern subscription gets only the topics that its member may describe", async () => {
  using sim = await securedBroker({ "connections.max.idle.ms": -1 });
  const { topicId } = await sim.client.createTopic("mine");
  await sim.grant(aclOf("till", "Read", "group", "billing"), aclOf("till", "Read", "topic", "mine"));
  const till = await sim.user("till");
  await till.call(findCoordinatorApi, { key: "billing" }, 3);
  const { assignment } = await till.call(consumerGroupHeartbeatApi, {
    groupId: "billing",
    memberId: "one",
    rebalanceTimeoutMs: 1000,
    subscribedTopicRegex: ".*",
    topicPartitions: [],
  });
  assert.deepEqual(assignment.topicPartitions, [{ topicId, partitions: [0] }]);
});

Deno.test("a listener without a login beside one with has only what is granted to ANONYMOUS", async () => {
  const listeners = "PLAINTEXT://:9092,SASL_PLAINTEXT://:9094";
  using sim = await simulateBroker({ settings: { listeners, "admin.password": ADMIN_PASSWORD } });
  assert.equal((await sim.client.tryCreateTopic("orders")).errorCode, ErrorCode.TopicAuthorizationFailed);
  const admin = await logIn(await sim.connect(undefined, 1), "admin", ADMIN_PASSWORD);
  await admin.call(createAclsApi, { creations: [aclOf("ANONYMOUS", "Create", "cluster")] });
  await sim.client.createTopic("orders");
});

Deno.test("a refusal does not tell the name of a topic that was asked for by id", async () => {
  using sim = await securedBroker();
  const { topicId } = await sim.client.createTopic("layoffs");
  const till = await sim.user("till");
  const refusals = [
    await till.produce("", ["x"], { version: 13, topicId }),
    (await till.call(deleteTopicsApi, { topics: [{ name: null, topicId }] }, 6)).responses[0],
  ];
  for (const refusal of refusals) {
    assert.equal(refusal.errorCode, ErrorCode.TopicAuthorizationFailed);
    assert.doesNotMatch(JSON.stringify(refusal), /layoffs/);
  }
});

Deno.test("a group's stream ends once its user may no longer read the group", async () => {
  using sim = await securedBroker();
  await sim.user("till");
  await sim.grant(aclOf("till", "Read", "topic", "orders"), aclOf("till", "Read", "group", "billing"));
  const headers = { ...basic("till", "till"), accept: "text/event-stream" };
  const response = await sim.http("/topics/orders/records?group=billing&limit=1", { headers });
  await sim.grant(aclOf("till", "Read", "group", "billing", { permission: "deny" }));
  await sim.client.produce("orders", ["1"]);
  assert.match(await response.text(), /event: error\ndata: {"error_code":40301/);
});
