import type { Api } from "../api.ts";
import {
  array,
  between,
  int16,
  int32,
  int64,
  nullable,
  optional,
  since,
  string,
  struct,
  until,
  uuid,
} from "../schema.ts";

const offsetCommitRequestPartition = struct({
  partitionIndex: int32,
  committedOffset: int64,
  committedLeaderEpoch: since(6, int32, -1),
  commitTimestamp: until(1, int64, -1),
  committedMetadata: nullable(string),
});

export const offsetCommitApi = {
  name: "OffsetCommit",
  key: 8,
  minVersion: 1,
  maxVersion: 10,
  flexibleSince: 8,
  request: struct({
    groupId: string,
    generationIdOrMemberEpoch: optional(int32, -1),
    memberId: string,
    groupInstanceId: since(7, nullable(string), null),
    retentionTimeMs: between(2, 4, int64, -1),
    topics: array(struct({
      name: until(9, string),
      topicId: since(10, uuid),
      partitions: array(offsetCommitRequestPartition),
    })),
  }),
  response: struct({
    throttleTimeMs: since(3, int32),
    topics: array(struct({
      name: until(9, string),
      topicId: since(10, uuid),
      partitions: array(struct({
        partitionIndex: int32,
        errorCode: int16,
      })),
    })),
  }),
} satisfies Api;
