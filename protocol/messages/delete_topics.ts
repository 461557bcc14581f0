import type { Api } from "../api.ts";
import { array, int16, int32, nullable, optional, since, string, struct, until, uuid } from "../schema.ts";

export const deleteTopicsApi = {
  name: "DeleteTopics",
  key: 20,
  minVersion: 0,
  maxVersion: 6,
  flexibleSince: 4,
  request: struct({
    topics: since(
      6,
      array(struct({
        name: optional(nullable(string), null),
        topicId: uuid,
      })),
    ),
    topicNames: until(5, array(string)),
    timeoutMs: int32,
  }),
  response: struct({
    throttleTimeMs: since(1, int32),
    responses: array(struct({
      name: nullable(string, { since: 6 }),
      topicId: since(6, uuid),
      errorCode: int16,
      errorMessage: since(5, nullable(string), null),
    })),
  }),
} satisfies Api;
