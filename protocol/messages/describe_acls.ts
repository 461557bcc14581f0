import type { Api } from "../api.ts";
import { array, int16, int32, int8, nullable, optional, since, string, struct } from "../schema.ts";

export const describeAclsApi = {
  name: "DescribeAcls",
  key: 29,
  minVersion: 0,
  maxVersion: 3,
  flexibleSince: 2,
  request: struct({
    resourceTypeFilter: int8,
    resourceNameFilter: nullable(string),
    patternTypeFilter: since(1, int8, 3),
    principalFilter: nullable(string),
    hostFilter: nullable(string),
    operation: int8,
    permissionType: int8,
  }),
  response: struct({
    throttleTimeMs: optional(int32),
    errorCode: int16,
    errorMessage: nullable(string),
    resources: array(struct({
      resourceType: int8,
      resourceName: string,
      patternType: since(1, int8, 3),
      acls: array(struct({
        principal: string,
        host: string,
        operation: int8,
        permissionType: int8,
      })),
    })),
  }),
} satisfies Api;
