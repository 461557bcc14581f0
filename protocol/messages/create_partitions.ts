import type { Api } from "../api.ts";
import { array, bool, int16, int32, nullable, optional, string, struct } from "../schema.ts";

export const createPartitionsApi = {
  name: "CreatePartitions",
  key: 37,
  minVersion: 0,
  maxVersion: 3,
  flexibleSince: 2,
  request: struct({
    topics: array(struct({
      name: string,
      count: int32,
      assignments: nullable(array(struct({
        brokerIds: array(int32),
      }))),
    })),
    timeoutMs: int32,
    validateOnly: bool,
  }),
  response: struct({
    throttleTimeMs: optional(int32),
    results: array(struct({
      name: string,
      errorCode: int16,
      errorMessage: optional(nullable(string), null),
    })),
  }),
} satisfies Api;
