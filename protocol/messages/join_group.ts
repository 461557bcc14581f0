import type { Api } from "../api.ts";
import { array, bool, bytes, int16, int32, nullable, optional, since, string, struct } from "../schema.ts";

export const joinGroupApi = {
  name: "JoinGroup",
  key: 11,
  minVersion: 0,
  maxVersion: 9,
  flexibleSince: 6,
  request: struct({
    groupId: string,
    sessionTimeoutMs: int32,
    rebalanceTimeoutMs: since(1, int32, -1),
    memberId: string,
    groupInstanceId: since(5, nullable(string), null),
    protocolType: string,
    protocols: array(struct({
      name: string,
      metadata: bytes,
    })),
    reason: since(8, nullable(string), null),
  }),
  response: struct({
    throttleTimeMs: since(2, int32),
    errorCode: int16,
    generationId: optional(int32, -1),
    protocolType: since(7, nullable(string), null),
    protocolName: nullable(string, { since: 7 }),
    leader: string,
    skipAssignment: since(9, bool),
    memberId: string,
    members: array(struct({
      memberId: string,
      groupInstanceId: since(5, nullable(string), null),
      metadata: bytes,
    })),
  }),
} satisfies Api;
