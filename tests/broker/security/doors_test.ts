/** Every API and every route, tried without a login, without each permission that it needs, and with them all. */
import assert from "node:assert/strict";
import { httpApp } from "../../../broker/http/app.ts";
import { handlers } from "../../../broker/kafka/handlers.ts";
import { ErrorCode } from "../../../protocol/errors.ts";
import { findCoordinatorApi } from "../../../protocol/messages/find_coordinator.ts";
import { ConnectionClosed } from "../../support/raw_client.ts";
import { batchOf } from "../../support/records.ts";
import { basic } from "../../support/sasl.ts";
import { aclOf, securedBroker } from "./support.ts";

const topic = (operation, name = "orders") => [operation, "topic", name];
const group = (operation) => [operation, "group", "billing"];
const transaction = (operation) => [operation, "transactionalId", "till"];
const cluster = (operation) => [operation, "cluster"];

const groupId = "billing";
const transactionalId = "till";
const ANY_ACL = {
  resourceTypeFilter: 2,
  resourceNameFilter: "none",
  patternTypeFilter: 1,
  operation: 1,
  permissionType: 1,
};
const config = { resources: [{ resourceType: 2, resourceName: "orders" }] };
const orders = (topicId, partitions) => [{ name: "orders", topic: "orders", topicId, partitions }];

/** By API: a request, given the id of `orders`, and the permissions that it takes. */
const APIS = {
  ApiVersions: "open",
  SaslHandshake: "open",
  SaslAuthenticate: "open",
  DescribeCluster: [() => ({ endpointType: 1 })],
  // These leave out what may not be seen, which a test of their own checks.
  ListGroups: [() => ({})],
  ListTransactions: [() => ({})],
  Produce: [
    (topicId) => ({
      transactionalId,
      acks: -1,
      topicData: [{ name: "orders", topicId, partitionData: [{ records: batchOf(["a"]) }] }],
    }),
    topic("Write"),
    transaction("Write"),
  ],
  Fetch: [(id) => ({ topics: orders(id, [{ partition: 0 }]) }), topic("Read")],
  ListOffsets: [(id) => ({ replicaId: -1, topics: orders(id, [{ timestamp: -1 }]) }), topic("Describe")],
  OffsetForLeaderEpoch: [(id) => ({ topics: orders(id, [{ partition: 0 }]) }), topic("Describe")],
  Metadata: [() => ({ topics: [{ name: "orders" }] }), topic("Describe")],
  DescribeTopicPartitions: [() => ({ topics: [{ name: "orders" }] }), topic("Describe")],
  DescribeProducers: [() => ({ topics: [{ name: "orders", partitionIndexes: [0] }] }), topic("Read")],
  CreateTopics: [() => ({ topics: [{ name: "new", numPartitions: 1, replicationFactor: 1 }] }), topic("Create", "new")],
  CreatePartitions: [() => ({ topics: [{ name: "orders", count: 2 }] }), topic("Alter")],
  DeleteTopics: [() => ({ topics: [{ name: "old" }], topicNames: ["old"] }), topic("Delete", "old")],
  DeleteRecords: [(id) => ({ topics: orders(id, [{ offset: 0 }]) }), topic("Delete")],
  DescribeConfigs: [
    () => ({ resources: [...config.resources, { resourceType: 4, resourceName: "1" }] }),
    topic("DescribeConfigs"),
    cluster("DescribeConfigs"),
  ],
  AlterConfigs: [() => config, topic("AlterConfigs")],
  IncrementalAlterConfigs: [() => ({ resources: [{ resourceType: 4, resourceName: "" }] }), cluster("AlterConfigs")],
  AlterPartitionReassignments: [() => ({}), cluster("Alter")],
  ListPartitionReassignments: [() => ({}), cluster("Describe")],
  ElectLeaders: [() => ({ topicPartitions: [{ topic: "orders", partitions: [0] }] }), cluster("Alter")],
  DescribeQuorum: [() => ({}), cluster("Describe")],
  DescribeLogDirs: [() => ({ topics: null }), cluster("Describe")],
  FindCoordinator: [() => ({ key: groupId, coordinatorKeys: [groupId] }), group("Describe")],
  JoinGroup: [() => ({ groupId }), group("Read")],
  SyncGroup: [() => ({ groupId }), group("Read")],
  Heartbeat: [() => ({ groupId }), group("Read")],
  LeaveGroup: [() => ({ groupId }), group("Read")],
  ConsumerGroupHeartbeat: [() => ({ groupId, subscribedTopicNames: ["orders"] }), group("Read"), topic("Describe")],
  ConsumerGroupDescribe: [() => ({ groupIds: [groupId] }), group("Describe")],
  DescribeGroups: [() => ({ groups: [groupId] }), group("Describe")],
  DeleteGroups: [() => ({ groupsNames: [groupId] }), group("Delete")],
  OffsetCommit: [(id) => ({ groupId, topics: orders(id, [{}]) }), group("Read"), topic("Read")],
  OffsetFetch: [
    (topicId) => {
      const wanted = { groupId, topics: [{ name: "orders", topicId, partitionIndexes: [0] }] };
      return { ...wanted, groups: [wanted] };
    },
    group("Describe"),
    topic("Describe"),
  ],
  OffsetDelete: [(id) => ({ groupId, topics: orders(id, [{}]) }), group("Delete"), topic("Read")],
  InitProducerId: [() => ({ transactionalId, transactionTimeoutMs: 1000 }), transaction("Write")],
  AddPartitionsToTxn: [
    (id) => ({ v3AndBelowTransactionalId: transactionalId, v3AndBelowTopics: orders(id, [0]) }),
    transaction("Write"),
    topic("Write"),
  ],
  AddOffsetsToTxn: [() => ({ transactionalId, groupId }), transaction("Write"), group("Read")],
  TxnOffsetCommit: [
    (id) => ({ transactionalId, groupId, topics: orders(id, [{}]) }),
    transaction("Write"),
    group("Read"),
    topic("Read"),
  ],
  EndTxn: [() => ({ transactionalId }), transaction("Write")],
  DescribeTransactions: [() => ({ transactionalIds: [transactionalId] }), transaction("Describe")],
  DescribeAcls: [() => ANY_ACL, cluster("Describe")],
  CreateAcls: [() => ({ creations: [aclOf("nobody", "Read", "topic", "x")] }), cluster("Alter")],
  DeleteAcls: [() => ({ filters: [ANY_ACL] }), cluster("Alter")],
  DescribeClientQuotas: [() => ({}), cluster("DescribeConfigs")],
  DescribeUserScramCredentials: [() => ({ users: null }), cluster("Describe")],
  AlterUserScramCredentials: [() => ({ deletions: [{ name: "nobody", mechanism: 1 }] }), cluster("Alter")],
};

const json = (body) => ({ body: JSON.stringify(body), headers: { "content-type": "application/json" } });

/** By route: a path, the rest of a request, and the permissions that it takes. */
const ROUTES = {
  "GET /healthz": "open",
  "GET /readyz": "open",
  "GET /topics": ["/topics", {}],
  "POST /topics/:topic": ["/topics/orders", json({ records: [{ value: 1 }] }), topic("Write")],
  "GET /topics/:topic/partitions/:partition/records": ["/topics/orders/partitions/0/records", {}, topic("Read")],
  "GET /cluster": ["/cluster", {}, cluster("Describe")],
  "DELETE /cluster/nodes/:id{[0-9]+}": ["/cluster/nodes/9", {}, cluster("Alter")],
};

const DENIALS = {
  topic: "TopicAuthorizationFailed",
  group: "GroupAuthorizationFailed",
  cluster: "ClusterAuthorizationFailed",
  transactionalId: "TransactionalIdAuthorizationFailed",
};

function denialsIn(value) {
  const found = Object.entries(value).flatMap(([name, field]) =>
    /^(partitionE|e)rrorCode$/.test(name)
      ? [ErrorCode[field]]
      : typeof field === "object" && field
      ? denialsIn(field)
      : []
  );
  return [...new Set(found.filter((name) => Object.values(DENIALS).includes(name)))];
}

/** Users who each lack one of the permissions, and last one who has them all. */
async function* usersFor(sim, permissions) {
  for (const lacking of [...permissions, undefined]) {
    const name = `user-${sim.broker.services.metadata.image.users.size}`;
    const client = await sim.user(name);
    await sim.grant(...permissions.filter((it) => it !== lacking).map((permission) => aclOf(name, ...permission)));
    yield { name, client, lacking };
  }
}

Deno.test("every advertised API and version takes a login, and exactly the permissions that Kafka's does", async () => {
  assert.deepEqual(Object.keys(APIS).sort(), handlers.map(({ api }) => api.name).sort());
  using sim = await securedBroker();
  const { topicId } = await sim.client.describeTopic("orders");
  await sim.client.call(findCoordinatorApi, { key: groupId }, 3);

  for (const { api } of handlers) {
    if (APIS[api.name] === "open") {
      await (await sim.connect()).call(api, {});
      continue;
    }
    const [requestFor, ...permissions] = APIS[api.name];
    await assert.rejects((await sim.connect()).call(api, requestFor(topicId)), ConnectionClosed, api.name);
    const commit = handlers.find(({ api }) => api.name === "OffsetCommit").api;
    await sim.client.call(commit, APIS.OffsetCommit[0](topicId));
    for await (const { client, lacking } of usersFor(sim, permissions)) {
      // Produce stores nothing before version 3, and DescribeLogDirs has no place for an error.
      const first = api.name === "Produce" || api.name === "DescribeLogDirs" ? 3 : api.minVersion;
      for (let version = first; version <= api.maxVersion; version++) {
        const denials = denialsIn(await client.call(api, requestFor(topicId), version));
        assert.deepEqual(denials, lacking ? [DENIALS[lacking[1]]] : [], `${api.name} ${version} without ${lacking}`);
      }
    }
  }
  assert.deepEqual(sim.logged(/ error /), []);
});

Deno.test("every route but the two probes takes a login, and the same permissions", async () => {
  using sim = await securedBroker();
  const served = httpApp(sim.broker.services.config).routes.filter(({ method }) => method !== "ALL");
  assert.deepEqual(
    Object.keys(ROUTES).sort(),
    [...new Set(served.map(({ method, path }) => `${method} ${path}`))].sort(),
  );

  for (const [route, entry] of Object.entries(ROUTES)) {
    const [method, pattern] = route.split(" ");
    if (entry === "open") {
      assert.equal((await sim.http(pattern)).status, 200);
      continue;
    }
    const [path, init, ...permissions] = entry;
    const statusAs = async (login) =>
      (await sim.http(path, { ...init, method, headers: { ...init.headers, ...login } })).status;
    assert.deepEqual([await statusAs({}), await statusAs(basic(`stranger at ${route}`.replaceAll(":", ""), "guess"))], [
      401,
      401,
    ], route);
    for await (const { name, lacking } of usersFor(sim, permissions)) {
      const status = await statusAs(basic(name, name));
      assert(lacking ? status === 403 : ![401, 403, 500].includes(status), `${route} without ${lacking}: ${status}`);
    }
  }
  assert.equal((await sim.http("/no/such/route")).status, 401);
});
