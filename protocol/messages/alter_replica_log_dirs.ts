import type { Api } from "../api.ts";
import { array, int16, int32, optional, string, struct } from "../schema.ts";

export const alterReplicaLogDirsApi = {
  name: "AlterReplicaLogDirs",
  key: 34,
  minVersion: 0,
  maxVersion: 2,
  flexibleSince: 2,
  request: struct({
    dirs: array(struct({
      path: string,
      topics: array(struct({
        name: string,
        partitions: array(int32),
      })),
    })),
  }),
  response: struct({
    throttleTimeMs: optional(int32),
    results: array(struct({
      topicName: string,
      partitions: array(struct({
        partitionIndex: int32,
        errorCode: int16,
      })),
    })),
  }),
} satisfies Api;
