import type { Api } from "../api.ts";
import { array, bool, int16, int32, int64, nullable, optional, since, string, struct } from "../schema.ts";

const describeLogDirsPartition = struct({
  partitionIndex: int32,
  partitionSize: int64,
  offsetLag: int64,
  isFutureKey: bool,
});

export const describeLogDirsApi = {
  name: "DescribeLogDirs",
  key: 35,
  minVersion: 0,
  maxVersion: 5,
  flexibleSince: 2,
  request: struct({
    topics: nullable(array(struct({
      topic: string,
      partitions: array(int32),
    }))),
  }),
  response: struct({
    throttleTimeMs: optional(int32),
    errorCode: since(3, int16),
    results: array(struct({
      errorCode: int16,
      logDir: string,
      topics: array(struct({
        name: string,
        partitions: array(describeLogDirsPartition),
      })),
      totalBytes: since(4, int64, -1),
      usableBytes: since(4, int64, -1),
      isCordoned: since(5, bool),
    })),
  }),
} satisfies Api;
