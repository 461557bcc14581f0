import type { Api } from "../api.ts";
import { array, int16, int32, int64, optional, string, struct } from "../schema.ts";

export const deleteRecordsApi = {
  name: "DeleteRecords",
  key: 21,
  minVersion: 0,
  maxVersion: 2,
  flexibleSince: 2,
  request: struct({
    topics: array(struct({
      name: string,
      partitions: array(struct({
        partitionIndex: int32,
        offset: int64,
      })),
    })),
    timeoutMs: int32,
  }),
  response: struct({
    throttleTimeMs: optional(int32),
    topics: array(struct({
      name: string,
      partitions: array(struct({
        partitionIndex: int32,
        lowWatermark: int64,
        errorCode: int16,
      })),
    })),
  }),
} satisfies Api;
