/** Every API and every route, tried without a login, without each permission that it needs, and with them all. */
import assert from "node:assert/strict";
// Simulated time would run on for an hour while its route waited for this to load.
import "../../../broker/http/console/files.ts";
import { formatCursor } from "../../../broker/http/cursor.ts";
import { formatReceipt } from "../../../broker/http/receipt.ts";
import { allRoutes } from "../../../broker/http/routes/mod.ts";
import { handlers } from "../../../broker/kafka/handlers.ts";
import { ErrorCode } from "../../../protocol/errors.ts";
import { findCoordinatorApi } from "../../../protocol/messages/find_coordinator.ts";
import { shareFetchApi } from "../../../protocol/messages/share_fetch.ts";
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
const workers = { groupId: "workers", topics: [{ topicName: "orders", partitions: [{}] }] };
const config = { resources: [{ resourceType: 2, resourceName: "orders" }] };
const orders = (topicId, partitions) => [{ name: "orders", topic: "orders", topicId, partitions }];

const shareRequest = (id, shareSessionEpoch) => ({
  groupId,
  memberId: "worker",
  shareSessionEpoch,
  maxRecords: 1,
  maxBytes: 1000,
  topics: orders(id, [{ partitionIndex: 0 }]),
});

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
  ImportRecords: [(topicId) => ({ topic: "orders", topicId, offset: -1 }), topic("Write"), topic("Alter")],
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
  AlterReplicaLogDirs: [
    () => ({ dirs: [{ path: "/data", topics: [{ name: "orders", partitions: [0] }] }] }),
    cluster("Alter"),
  ],
  ListConfigResources: [() => ({}), cluster("DescribeConfigs")],
  FindCoordinator: [() => ({ key: groupId, coordinatorKeys: [groupId] }), group("Describe")],
  JoinGroup: [() => ({ groupId }), group("Read")],
  SyncGroup: [() => ({ groupId }), group("Read")],
  Heartbeat: [() => ({ groupId }), group("Read")],
  LeaveGroup: [() => ({ groupId }), group("Read")],
  ConsumerGroupHeartbeat: [() => ({ groupId, subscribedTopicNames: ["orders"] }), group("Read"), topic("Describe")],
  ConsumerGroupDescribe: [() => ({ groupIds: [groupId] }), group("Describe")],
  ShareGroupHeartbeat: [() => ({ groupId, subscribedTopicNames: ["orders"] }), group("Read"), topic("Describe")],
  ShareFetch: [(id) => shareRequest(id, 0), group("Read"), topic("Read")],
  ShareAcknowledge: [(id) => shareRequest(id, 1), group("Read"), topic("Read")],
  ShareGroupDescribe: [() => ({ groupIds: [groupId] }), group("Describe")],
  DescribeShareGroupOffsets: [
    () => ({ groups: [{ groupId, topics: [{ topicName: "orders", partitions: [0] }] }] }),
    group("Describe"),
    topic("Describe"),
  ],
  AlterShareGroupOffsets: [() => workers, ["Read", "group", workers.groupId], topic("Read")],
  DeleteShareGroupOffsets: [() => workers, ["Delete", "group", workers.groupId], topic("Read")],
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
  AlterClientQuotas: [
    () => ({ entries: [{ entity: [{ entityType: "user", entityName: "nobody" }], ops: [] }] }),
    cluster("AlterConfigs"),
  ],
  DescribeUserScramCredentials: [() => ({ users: null }), cluster("Describe")],
  AlterUserScramCredentials: [() => ({ deletions: [{ name: "nobody", mechanism: 1 }] }), cluster("Alter")],
};

const INSTANCE = "/consumers/{group}/instances/{name}";
const places = { partitions: [{ topic: "orders", partition: 0 }] };
const positions = { offsets: [{ topic: "orders", partition: 0, offset: 0 }] };
const mayRead = [group("Read"), topic("Read")];

/** By route: the permissions that it takes, and the query or body that it needs to get as far as asking for them. */
const routesFor = (topicId) => ({
  "POST /topics/{topic}/records": { body: 1, needs: [topic("Write")] },
  "POST /topics/{topic}": { body: { records: [{ value: 1 }] }, needs: [topic("Write")] },
  "POST /topics/{topic}/partitions/{partition}": { body: { records: [{ value: 1 }] }, needs: [topic("Write")] },
  "GET /topics/{topic}/records": { query: "?group=billing&lease=0", needs: mayRead },
  "GET /topics/{topic}/search": { needs: [topic("Read")] },
  "GET /topics/{topic}/partitions/{partition}/records": { needs: [topic("Read")] },
  "GET /topics/{topic}/partitions/{partition}/records/{offset}": { needs: [topic("Read")] },
  "GET /topics": {},
  "POST /topics": { body: { name: "new" }, needs: [topic("Create", "new")] },
  "POST /admin/topics": { body: { topic_name: "newer" }, needs: [topic("Create", "newer")] },
  "GET /topics/{topic}": { needs: [topic("Describe")] },
  "PATCH /topics/{topic}": { body: { partitions: 2, configs: {} }, needs: [topic("Alter"), topic("AlterConfigs")] },
  "GET /topics/{topic}/partitions": { needs: [topic("Describe")] },
  "GET /topics/{topic}/partitions/{partition}": { needs: [topic("Describe")] },
  "GET /topics/{topic}/partitions/{partition}/offsets": { needs: [topic("Describe")] },
  "GET /groups": {},
  "POST /groups/{group}/commit": {
    body: { cursor: formatCursor({ topicId, offsets: { 0: 1 }, resetNumber: 0 }) },
    needs: mayRead,
  },
  "POST /groups/{group}/reset": { body: { topic: "orders", to: "earliest" }, needs: mayRead },
  "POST /groups/{group}/take": { query: "?topic=orders", needs: mayRead, status: 409 },
  ...Object.fromEntries(["acknowledge", "release", "reject", "extend"].map((action) => [
    `POST /groups/{group}/${action}`,
    {
      query: `?receipt=${formatReceipt(groupId, { topicId, index: 0, offset: 0, epoch: 0, number: 1 })}`,
      needs: mayRead,
      status: 409,
    },
  ])),
  "GET /groups/{group}": { needs: [group("Describe")] },
  "POST /consumers/{group}": { body: { name: "one" }, needs: [group("Read")] },
  [`POST ${INSTANCE}/assignments`]: { body: places, needs: mayRead },
  [`GET ${INSTANCE}/assignments`]: { needs: mayRead },
  [`POST ${INSTANCE}/subscription`]: { body: { topics: ["orders"] }, needs: mayRead },
  [`GET ${INSTANCE}/subscription`]: { needs: [group("Read")] },
  [`GET ${INSTANCE}/records`]: { needs: mayRead },
  [`POST ${INSTANCE}/offsets`]: { body: positions, needs: mayRead },
  [`GET ${INSTANCE}/offsets`]: { needs: mayRead },
  [`POST ${INSTANCE}/positions`]: { body: positions, needs: mayRead },
  [`POST ${INSTANCE}/positions/beginning`]: { body: places, needs: mayRead },
  [`POST ${INSTANCE}/positions/end`]: { body: places, needs: mayRead },
  [`DELETE ${INSTANCE}/subscription`]: { needs: [group("Read")] },
  [`DELETE ${INSTANCE}`]: { needs: [group("Read")] },
  "DELETE /groups/{group}": { needs: [group("Delete")] },
  "DELETE /topics/{topic}": { needs: [topic("Delete")] },
  "GET /cluster": { needs: [cluster("Describe")] },
  "POST /cluster/backup": { needs: [cluster("Alter")] },
  "POST /cluster/acknowledge": { needs: [cluster("Alter")], body: { ids: ["0"] } },
  "GET /cluster/vitals": { needs: [cluster("Describe")] },
  "GET /cluster/report": { needs: [cluster("Describe"), cluster("DescribeConfigs")] },
  "GET /metrics": { needs: [cluster("Describe")] },
  "DELETE /cluster/nodes/{id}": { needs: [cluster("Alter")], status: 404 },
  "POST /uplink/resend": { needs: [cluster("Alter")], status: 409 },
  "GET /uplink": { needs: [cluster("Describe")] },
  "GET /whoami": {},
  "GET /fleet": { needs: [cluster("Describe")] },
  "GET /downlink": { needs: [cluster("Describe")] },
  "GET /brokers": {},
  "GET /": {},
  "GET /console/{file}": {},
  "GET /openapi.json": {},
  "GET /openapi": {},
  "GET /openapi/v3": {},
});
const PARAMETERS = { topic: "orders", partition: 0, offset: 0, group: groupId, name: "one", id: 9, file: "main.ts" };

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
        if (api.name === "ShareAcknowledge") await client.call(shareFetchApi, shareRequest(topicId, 0), version);
        const denials = denialsIn(await client.call(api, requestFor(topicId), version));
        assert.deepEqual(denials, lacking ? [DENIALS[lacking[1]]] : [], `${api.name} ${version} without ${lacking}`);
      }
    }
  }
  assert.deepEqual(sim.logged(/ error /), []);
});

Deno.test("every route but the two probes takes a login, and the same permissions", async () => {
  using sim = await securedBroker();
  const routes = routesFor((await sim.client.describeTopic("orders")).topicId);
  const served = allRoutes(sim.broker.services.config).map(({ method, path }) => `${method} ${path}`);
  assert.deepEqual(Object.keys(routes).sort(), served.sort());

  for (const [index, [route, { query = "", body, needs = [], status }]] of Object.entries(routes).entries()) {
    const [method, pattern] = route.split(" ");
    const path = pattern.replace(/\{(\w+)\}/g, (_, name) => PARAMETERS[name]) + query;
    const from = { host: `10.0.1.${index}`, port: 1 }; // Or the wrong guesses would add up to a ban.
    const statusAs = async (headers) =>
      (await sim.http(path, { method, headers, body: JSON.stringify(body) }, from)).status;
    assert.deepEqual([await statusAs({}), await statusAs(basic(`stranger-${index}`, "guess"))], [401, 401], route);
    for await (const { name, lacking } of usersFor(sim, needs)) {
      const found = await statusAs(basic(name, name));
      assert(
        lacking ? found === 403 : status ? found === status : found < 300,
        `${route} without ${lacking}: ${found}`,
      );
    }
  }
  for (const path of ["/healthz", "/readyz", "/healthy", "/ready"]) assert.equal((await sim.http(path)).status, 200);
  assert.equal((await sim.http("/no/such/route")).status, 401);
});
