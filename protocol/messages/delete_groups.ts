import type { Api } from "../api.ts";
import { array, int16, int32, nullable, optional, since, string, struct } from "../schema.ts";

export const deleteGroupsApi = {
  name: "DeleteGroups",
  key: 42,
  minVersion: 0,
  maxVersion: 3,
  flexibleSince: 2,
  request: struct({
    groupsNames: array(string),
  }),
  response: struct({
    throttleTimeMs: optional(int32),
    results: array(struct({
      groupId: string,
      errorCode: int16,
      errorMessage: since(3, nullable(string), null),
    })),
  }),
} satisfies Api;
