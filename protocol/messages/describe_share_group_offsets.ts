import type { Api } from "../api.ts";
import { array, int16, int32, int64, nullable, optional, since, string, struct, uuid } from "../schema.ts";

const partition = struct({
  partitionIndex: int32,
  startOffset: int64,
  leaderEpoch: int32,
  lag: since(1, int64, -1),
  errorCode: int16,
  errorMessage: optional(nullable(string), null),
});

export const describeShareGroupOffsetsApi = {
  name: "DescribeShareGroupOffsets",
  key: 90,
  minVersion: 0,
  maxVersion: 1,
  flexibleSince: 0,
  request: struct({
    groups: array(struct({
      groupId: string,
      topics: nullable(array(struct({ topicName: string, partitions: array(int32) }))),
    })),
  }),
  response: struct({
    throttleTimeMs: optional(int32),
    groups: array(struct({
      groupId: string,
      topics: optional(array(struct({ topicName: string, topicId: uuid, partitions: array(partition) }))),
      errorCode: int16,
      errorMessage: optional(nullable(string), null),
    })),
  }),
} satisfies Api;
