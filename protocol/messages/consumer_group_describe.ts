import type { Api } from "../api.ts";
import { array, bool, int16, int32, int8, nullable, optional, since, string, struct, uuid } from "../schema.ts";

const assignment = struct({
  topicPartitions: array(struct({ topicId: uuid, topicName: string, partitions: array(int32) })),
});

const member = struct({
  memberId: string,
  instanceId: optional(nullable(string), null),
  rackId: optional(nullable(string), null),
  memberEpoch: int32,
  clientId: string,
  clientHost: string,
  subscribedTopicNames: array(string),
  subscribedTopicRegex: optional(nullable(string), null),
  assignment,
  targetAssignment: assignment,
  memberType: since(1, int8, -1),
});

export const consumerGroupDescribeApi = {
  name: "ConsumerGroupDescribe",
  key: 69,
  minVersion: 0,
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
