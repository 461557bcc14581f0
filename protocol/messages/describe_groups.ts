import type { Api } from "../api.ts";
import { array, bool, bytes, int16, int32, nullable, since, string, struct } from "../schema.ts";

const describedGroupMember = struct({
  memberId: string,
  groupInstanceId: since(4, nullable(string), null),
  clientId: string,
  clientHost: string,
  memberMetadata: bytes,
  memberAssignment: bytes,
});

export const describeGroupsApi = {
  name: "DescribeGroups",
  key: 15,
  minVersion: 0,
  maxVersion: 6,
  flexibleSince: 5,
  request: struct({
    groups: array(string),
    includeAuthorizedOperations: since(3, bool),
  }),
  response: struct({
    throttleTimeMs: since(1, int32),
    groups: array(struct({
      errorCode: int16,
      errorMessage: since(6, nullable(string), null),
      groupId: string,
      groupState: string,
      protocolType: string,
      protocolData: string,
      members: array(describedGroupMember),
      authorizedOperations: since(3, int32, -0x80000000),
    })),
  }),
} satisfies Api;
