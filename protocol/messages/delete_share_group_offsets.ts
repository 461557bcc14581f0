import type { Api } from "../api.ts";
import { array, int16, int32, nullable, optional, string, struct, uuid } from "../schema.ts";

export const deleteShareGroupOffsetsApi = {
  name: "DeleteShareGroupOffsets",
  key: 92,
  minVersion: 0,
  maxVersion: 0,
  flexibleSince: 0,
  request: struct({
    groupId: string,
    topics: array(struct({ topicName: string })),
  }),
  response: struct({
    throttleTimeMs: optional(int32),
    errorCode: int16,
    errorMessage: optional(nullable(string), null),
    responses: optional(array(struct({
      topicName: string,
      topicId: uuid,
      errorCode: int16,
      errorMessage: optional(nullable(string), null),
    }))),
  }),
} satisfies Api;
