import type { Api } from "../api.ts";
import { array, int16, int32, nullable, optional, string, struct, uuid } from "../schema.ts";

const topicPartitions = array(struct({ topicId: uuid, partitions: array(int32) }));

export const shareGroupHeartbeatApi = {
  name: "ShareGroupHeartbeat",
  key: 76,
  minVersion: 1,
  maxVersion: 1,
  flexibleSince: 0,
  request: struct({
    groupId: string,
    memberId: string,
    memberEpoch: int32,
    rackId: optional(nullable(string), null),
    subscribedTopicNames: optional(nullable(array(string)), null),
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
