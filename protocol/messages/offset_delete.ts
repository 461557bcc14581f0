import type { Api } from "../api.ts";
import { array, int16, int32, optional, string, struct } from "../schema.ts";

export const offsetDeleteApi = {
  name: "OffsetDelete",
  key: 47,
  minVersion: 0,
  maxVersion: 0,
  flexibleSince: Infinity,
  request: struct({
    groupId: string,
    topics: array(struct({
      name: string,
      partitions: array(struct({
        partitionIndex: int32,
      })),
    })),
  }),
  response: struct({
    errorCode: int16,
    throttleTimeMs: optional(int32),
    topics: array(struct({
      name: string,
      partitions: array(struct({
        partitionIndex: int32,
        errorCode: int16,
      })),
    })),
  }),
} satisfies Api;
