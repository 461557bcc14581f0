import type { Api } from "../api.ts";
import { array, int16, int32, int64, nullable, optional, since, string, struct, until, uuid } from "../schema.ts";

export const txnOffsetCommitApi = {
  name: "TxnOffsetCommit",
  key: 28,
  minVersion: 0,
  maxVersion: 6,
  flexibleSince: 3,
  request: struct({
    transactionalId: string,
    groupId: string,
    producerId: int64,
    producerEpoch: int16,
    generationIdOrMemberEpoch: since(3, int32, -1),
    memberId: since(3, string),
    groupInstanceId: since(3, nullable(string), null),
    topics: array(struct({
      name: until(5, string),
      topicId: since(6, uuid),
      partitions: array(struct({
        partitionIndex: int32,
        committedOffset: int64,
        committedLeaderEpoch: since(2, int32, -1),
        committedMetadata: nullable(string),
      })),
    })),
  }),
  response: struct({
    throttleTimeMs: optional(int32),
    topics: array(struct({
      name: until(5, string),
      topicId: since(6, uuid),
      partitions: array(struct({
        partitionIndex: int32,
        errorCode: int16,
      })),
    })),
  }),
} satisfies Api;
