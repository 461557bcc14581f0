import type { Api } from "../api.ts";
import { array, bytes, int16, int32, nullable, since, string, struct } from "../schema.ts";

export const syncGroupApi = {
  name: "SyncGroup",
  key: 14,
  minVersion: 0,
  maxVersion: 5,
  flexibleSince: 4,
  request: struct({
    groupId: string,
    generationId: int32,
    memberId: string,
    groupInstanceId: since(3, nullable(string), null),
    protocolType: since(5, nullable(string), null),
    protocolName: since(5, nullable(string), null),
    assignments: array(struct({
      memberId: string,
      assignment: bytes,
    })),
  }),
  response: struct({
    throttleTimeMs: since(1, int32),
    errorCode: int16,
    protocolType: since(5, nullable(string), null),
    protocolName: since(5, nullable(string), null),
    assignment: bytes,
  }),
} satisfies Api;
