import type { Api } from "../api.ts";
import { array, int16, int32, nullable, optional, since, string, struct, until } from "../schema.ts";

export const leaveGroupApi = {
  name: "LeaveGroup",
  key: 13,
  minVersion: 0,
  maxVersion: 5,
  flexibleSince: 4,
  request: struct({
    groupId: string,
    memberId: until(2, string),
    members: since(
      3,
      array(struct({
        memberId: string,
        groupInstanceId: optional(nullable(string), null),
        reason: since(5, nullable(string), null),
      })),
    ),
  }),
  response: struct({
    throttleTimeMs: since(1, int32),
    errorCode: int16,
    members: since(
      3,
      array(struct({
        memberId: string,
        groupInstanceId: nullable(string),
        errorCode: int16,
      })),
    ),
  }),
} satisfies Api;
