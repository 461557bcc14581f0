import type { Api } from "../api.ts";
import { array, int16, int32, int64, optional, since, string, struct } from "../schema.ts";

const epochEndOffset = struct({
  errorCode: int16,
  partition: int32,
  leaderEpoch: since(1, int32, -1),
  endOffset: optional(int64, -1),
});

export const offsetForLeaderEpochApi = {
  name: "OffsetForLeaderEpoch",
  key: 23,
  minVersion: 0,
  maxVersion: 4,
  flexibleSince: 4,
  request: struct({
    replicaId: since(3, int32, -2),
    topics: array(struct({
      topic: string,
      partitions: array(struct({
        partition: int32,
        currentLeaderEpoch: since(2, int32, -1),
        leaderEpoch: int32,
      })),
    })),
  }),
  response: struct({
    throttleTimeMs: since(2, int32),
    topics: array(struct({
      topic: string,
      partitions: array(epochEndOffset),
    })),
  }),
} satisfies Api;
