import type { Api } from "../api.ts";
import { array, bool, int16, int32, nullable, optional, string, struct, uuid } from "../schema.ts";

const member = struct({
  memberId: string,
  rackId: optional(nullable(string), null),
  memberEpoch: int32,
  clientId: string,
  clientHost: string,
  subscribedTopicNames: array(string),
  assignment: struct({
    topicPartitions: array(struct({ topicId: uuid, topicName: string, partitions: array(int32) })),
  }),
});

export const shareGroupDescribeApi = {
  name: "ShareGroupDescribe",
  key: 77,
  minVersion: 1,
  maxVersion: 1,
  flexibleSince: 0,
  request: struct({
    groupIds: array(string),
    includeAuthorizedOperations: bool,
  }),
  response: struct({
    throttleTimeMs: optional(int32),
    groups: array(struct({
      errorCode: int16,
      errorMessage: optional(nullable(string), null),
      groupId: string,
      groupState: optional(string),
      groupEpoch: optional(int32),
      assignmentEpoch: optional(int32),
      assignorName: optional(string),
      members: optional(array(member)),
      authorizedOperations: optional(int32, -0x80000000),
    })),
  }),
} satisfies Api;
