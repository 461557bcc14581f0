import type { Api } from "../api.ts";
import { array, int16, int32, int64, nullable, optional, string, struct, uuid } from "../schema.ts";

export const alterShareGroupOffsetsApi = {
  name: "AlterShareGroupOffsets",
  key: 91,
  minVersion: 0,
  maxVersion: 0,
  flexibleSince: 0,
  request: struct({
    groupId: string,
    topics: array(struct({
      topicName: string,
      partitions: array(struct({ partitionIndex: int32, startOffset: int64 })),
    })),
  }),
  response: struct({
    throttleTimeMs: optional(int32),
    errorCode: int16,
    errorMessage: optional(nullable(string), null),
    responses: optional(array(struct({
      topicName: string,
      topicId: uuid,
      partitions: array(struct({
        partitionIndex: int32,
        errorCode: int16,
        errorMessage: optional(nullable(string), null),
      })),
    }))),
  }),
} satisfies Api;
