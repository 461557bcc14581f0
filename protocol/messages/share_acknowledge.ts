import type { Api } from "../api.ts";
import { array, bool, int16, int32, int64, int8, nullable, optional, since, string, struct, uuid } from "../schema.ts";

export const acknowledgedTopics = array(struct({
  topicId: uuid,
  partitions: array(struct({
    partitionIndex: int32,
    acknowledgementBatches: optional(
      array(struct({ firstOffset: int64, lastOffset: int64, acknowledgeTypes: array(int8) })),
    ),
  })),
}));

export const currentLeader = optional(struct({ leaderId: int32, leaderEpoch: int32 }));

export const nodeEndpoints = optional(array(struct({
  nodeId: int32,
  host: string,
  port: int32,
  rack: optional(nullable(string), null),
})));

export const shareAcknowledgeApi = {
  name: "ShareAcknowledge",
  key: 79,
  minVersion: 1,
  maxVersion: 2,
  flexibleSince: 0,
  request: struct({
    groupId: optional(nullable(string), null),
    memberId: nullable(string),
    shareSessionEpoch: int32,
    isRenewAck: since(2, bool),
    topics: acknowledgedTopics,
  }),
  response: struct({
    throttleTimeMs: optional(int32),
    errorCode: int16,
    errorMessage: optional(nullable(string), null),
    acquisitionLockTimeoutMs: since(2, int32),
    responses: optional(array(struct({
      topicId: uuid,
      partitions: array(struct({
        partitionIndex: int32,
        errorCode: int16,
        errorMessage: optional(nullable(string), null),
        currentLeader,
      })),
    }))),
    nodeEndpoints,
  }),
} satisfies Api;
