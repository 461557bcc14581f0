import type { Api } from "../api.ts";
import { int16, int32, nullable, since, string, struct } from "../schema.ts";

export const heartbeatApi = {
  name: "Heartbeat",
  key: 12,
  minVersion: 0,
  maxVersion: 4,
  flexibleSince: 4,
  request: struct({
    groupId: string,
    generationId: int32,
    memberId: string,
    groupInstanceId: since(3, nullable(string), null),
  }),
  response: struct({
    throttleTimeMs: since(1, int32),
    errorCode: int16,
  }),
} satisfies Api;
