import type { Api } from "../api.ts";
import { array, bool, int16, int32, nullable, optional, string, struct, uuid } from "../schema.ts";

const describeTopicPartitionsResponsePartition = struct({
  errorCode: int16,
  partitionIndex: int32,
  leaderId: int32,
  leaderEpoch: optional(int32, -1),
  replicaNodes: array(int32),
  isrNodes: array(int32),
  eligibleLeaderReplicas: optional(nullable(array(int32)), null),
  lastKnownElr: optional(nullable(array(int32)), null),
  offlineReplicas: array(int32),
});

export const describeTopicPartitionsApi = {
  name: "DescribeTopicPartitions",
  key: 75,
  minVersion: 0,
  maxVersion: 0,
  flexibleSince: 0,
  request: struct({
    topics: array(struct({
      name: string,
    })),
    responsePartitionLimit: optional(int32, 2000),
    cursor: optional(
      nullable(struct({
        topicName: string,
        partitionIndex: int32,
      })),
      null,
    ),
  }),
  response: struct({
    throttleTimeMs: optional(int32),
    topics: array(struct({
      errorCode: int16,
      name: nullable(string),
      topicId: uuid,
      isInternal: bool,
      partitions: array(describeTopicPartitionsResponsePartition),
      topicAuthorizedOperations: optional(int32, -0x80000000),
    })),
    nextCursor: optional(
      nullable(struct({
        topicName: string,
        partitionIndex: int32,
      })),
      null,
    ),
  }),
} satisfies Api;
