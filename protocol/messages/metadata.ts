import type { Api } from "../api.ts";
import { array, between, bool, int16, int32, nullable, since, string, struct, uuid } from "../schema.ts";

const metadataResponsePartition = struct({
  errorCode: int16,
  partitionIndex: int32,
  leaderId: int32,
  leaderEpoch: since(7, int32, -1),
  replicaNodes: array(int32),
  isrNodes: array(int32),
  offlineReplicas: since(5, array(int32)),
});

export const metadataApi = {
  name: "Metadata",
  key: 3,
  minVersion: 0,
  maxVersion: 13,
  flexibleSince: 9,
  request: struct({
    topics: nullable(
      array(struct({
        topicId: since(10, uuid),
        name: nullable(string, { since: 10 }),
      })),
      { since: 1 },
    ),
    allowAutoTopicCreation: since(4, bool, true),
    includeClusterAuthorizedOperations: between(8, 10, bool),
    includeTopicAuthorizedOperations: since(8, bool),
  }),
  response: struct({
    throttleTimeMs: since(3, int32),
    brokers: array(struct({
      nodeId: int32,
      host: string,
      port: int32,
      rack: since(1, nullable(string), null),
    })),
    clusterId: since(2, nullable(string), null),
    controllerId: since(1, int32, -1),
    topics: array(struct({
      errorCode: int16,
      name: nullable(string, { since: 12 }),
      topicId: since(10, uuid),
      isInternal: since(1, bool),
      partitions: array(metadataResponsePartition),
      topicAuthorizedOperations: since(8, int32, -0x80000000),
    })),
    clusterAuthorizedOperations: between(8, 10, int32, -0x80000000),
    errorCode: since(13, int16),
  }),
} satisfies Api;
