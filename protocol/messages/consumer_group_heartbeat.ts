import type { Api } from "../api.ts";
import { array, int16, int32, nullable, optional, since, string, struct, uuid } from "../schema.ts";

const topicPartitions = array(struct({ topicId: uuid, partitions: array(int32) }));

export const consumerGroupHeartbeatApi = {
  name: "ConsumerGroupHeartbeat",
  key: 68,
  minVersion: 0,
  maxVersion: 1,
  flexibleSince: 0,
  request: struct({
    groupId: string,
    memberId: string,
    memberEpoch: int32,
    instanceId: optional(nullable(string), null),
    rackId: optional(nullable(string), null),
    rebalanceTimeoutMs: optional(int32, -1),
    subscribedTopicNames: optional(nullable(array(string)), null),
    subscribedTopicRegex: since(1, nullable(string), null),
    serverAssignor: optional(nullable(string), null),
    topicPartitions: optional(nullable(topicPartitions), null),
  }),
  response: struct({
    throttleTimeMs: optional(int32),
    errorCode: int16,
    errorMessage: optional(nullable(string), null),
    memberId: optional(nullable(string), null),
    memberEpoch: optional(int32),
    heartbeatIntervalMs: optional(int32),
    assignment: optional(nullable(struct({ topicPartitions })), null),
  }),
} satisfies Api;
