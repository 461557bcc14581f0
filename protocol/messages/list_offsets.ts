import type { Api } from "../api.ts";
import { array, int16, int32, int64, int8, optional, since, string, struct } from "../schema.ts";

const listOffsetsPartitionResponse = struct({
  partitionIndex: int32,
  errorCode: int16,
  timestamp: optional(int64, -1),
  offset: optional(int64, -1),
  leaderEpoch: since(4, int32, -1),
});

export const listOffsetsApi = {
  name: "ListOffsets",
  key: 2,
  minVersion: 1,
  maxVersion: 11,
  flexibleSince: 6,
  request: struct({
    replicaId: int32,
    isolationLevel: since(2, int8),
    topics: array(struct({
      name: string,
      partitions: array(struct({
        partitionIndex: int32,
        currentLeaderEpoch: since(4, int32, -1),
        timestamp: int64,
      })),
    })),
    timeoutMs: since(10, int32),
  }),
  response: struct({
    throttleTimeMs: since(2, int32),
    topics: array(struct({
      name: string,
      partitions: array(listOffsetsPartitionResponse),
    })),
  }),
} satisfies Api;
