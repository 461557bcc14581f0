/** What clients conclude from ApiVersions, and what those that never ask take for granted. */
import assert from "node:assert/strict";
import { handlers } from "../../../broker/kafka/handlers.ts";
import { apiVersionsApi } from "../../../protocol/messages/api_versions.ts";
import { metadataApi } from "../../../protocol/messages/metadata.ts";
import { ZERO_UUID } from "../../../protocol/schema.ts";
import { simulateBroker } from "../../support/simulated_broker.ts";

/** The advertised ranges, by the API's name. */
async function advertised() {
  using sim = await simulateBroker();
  const { apiKeys } = await sim.client.call(apiVersionsApi, {}, 0);
  return new Map(apiKeys.map((range) => [handlers.find(({ api }) => api.key === range.apiKey).api.name, range]));
}

function assertOffered(ranges, versions, purpose) {
  for (const [name, version] of Object.entries(versions)) {
    const { minVersion, maxVersion } = ranges.get(name);
    assert(minVersion <= version && version <= maxVersion, `${purpose} needs ${name} ${version}`);
  }
}

Deno.test("the old versions are advertised without which librdkafka turns a feature off", async () => {
  const ranges = await advertised();
  const features = {
    "gzip and snappy": { Produce: 0 },
    "lz4": { Produce: 0, FindCoordinator: 0 },
    "zstd": { Produce: 7, Fetch: 10 },
    "record batches": { Produce: 3, Fetch: 4 },
    "groups": { JoinGroup: 0, SyncGroup: 0, Heartbeat: 0, LeaveGroup: 0, OffsetFetch: 1, OffsetCommit: 1 },
    "offsets by time": { ListOffsets: 1 },
    "idempotence": { InitProducerId: 0 },
    "SASL": { SaslHandshake: 0 },
    "SASL in requests": { SaslHandshake: 1, SaslAuthenticate: 0 },
  };
  for (const [feature, versions] of Object.entries(features)) assertOffered(ranges, versions, feature);
});

Deno.test("every API starts at version 0, unless no client of format 2 sends that, or it was only a preview", async () => {
  const raised = [...await advertised()].filter(([, { minVersion }]) => minVersion > 0);
  assert.deepEqual(Object.fromEntries(raised.map(([name, { minVersion }]) => [name, minVersion])), {
    Fetch: 4,
    ListOffsets: 1,
    OffsetCommit: 1,
    OffsetFetch: 1,
    ShareAcknowledge: 1,
    ShareFetch: 1,
    ShareGroupDescribe: 1,
    ShareGroupHeartbeat: 1,
  });
});

Deno.test("a client that assumes a Kafka release, or infers one from a single API, finds the rest of it", async () => {
  const ranges = await advertised();
  // Since the ranges have no holes, this release vouches for all before it.
  const kafka3_9 = {
    Produce: 11,
    Fetch: 17,
    ListOffsets: 9,
    Metadata: 12,
    OffsetCommit: 9,
    OffsetFetch: 9,
    FindCoordinator: 6,
    JoinGroup: 9,
    Heartbeat: 4,
    LeaveGroup: 5,
    SyncGroup: 5,
    DescribeGroups: 5,
    ListGroups: 5,
    SaslHandshake: 1,
    ApiVersions: 4,
    CreateTopics: 7,
    DeleteTopics: 6,
    DeleteRecords: 2,
    InitProducerId: 5,
    OffsetForLeaderEpoch: 4,
    AddPartitionsToTxn: 3, // The later ones are between brokers.
    AddOffsetsToTxn: 4,
    EndTxn: 4,
    TxnOffsetCommit: 4,
    DescribeAcls: 3,
    CreateAcls: 3,
    DeleteAcls: 3,
    DescribeConfigs: 4,
    AlterConfigs: 2,
    DescribeLogDirs: 4,
    SaslAuthenticate: 2,
    CreatePartitions: 3,
    DeleteGroups: 2,
    ElectLeaders: 2,
    IncrementalAlterConfigs: 1,
  };
  assertOffered(ranges, kafka3_9, "Kafka 3.9");
});

Deno.test("a probe of ApiVersions 0 with Metadata 0 right behind it gets both answers, without a client id too", async () => {
  using sim = await simulateBroker();
  for (const clientId of ["kafka-python", null]) {
    using client = await sim.connect(clientId);
    const [versions, metadata] = await Promise.all([
      client.call(apiVersionsApi, {}, 0),
      client.call(metadataApi, { topics: [] }, 0),
    ]);
    assert.deepEqual([versions.errorCode, versions.apiKeys.length, metadata.brokers.length], [0, handlers.length, 1]);
  }
});

Deno.test("Metadata gives the topic id that the newest Produce and Fetch ask for", async () => {
  using sim = await simulateBroker();
  await sim.client.createTopic("orders");
  const { topicId } = (await sim.client.call(metadataApi, { topics: [{ name: "orders" }] }, 10)).topics[0];
  assert.notEqual(topicId, ZERO_UUID);
  assert.equal((await sim.client.produce("", ["a"], { version: 13, topicId })).errorCode, 0);
  assert.deepEqual((await sim.client.fetch("", 0, { version: 13, topicId })).values, ["a"]);
});
