import type { Api } from "../api.ts";
import { array, int16, int32, since, string, struct } from "../schema.ts";

export const listGroupsApi = {
  name: "ListGroups",
  key: 16,
  minVersion: 0,
  maxVersion: 5,
  flexibleSince: 3,
  request: struct({
    statesFilter: since(4, array(string)),
    typesFilter: since(5, array(string)),
  }),
  response: struct({
    throttleTimeMs: since(1, int32),
    errorCode: int16,
    groups: array(struct({
      groupId: string,
      protocolType: string,
      groupState: since(4, string),
      groupType: since(5, string),
    })),
  }),
} satisfies Api;
