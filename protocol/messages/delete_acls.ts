import type { Api } from "../api.ts";
import { array, int16, int32, int8, nullable, optional, since, string, struct } from "../schema.ts";

export const deleteAclsApi = {
  name: "DeleteAcls",
  key: 31,
  minVersion: 0,
  maxVersion: 3,
  flexibleSince: 2,
  request: struct({
    filters: array(struct({
      resourceTypeFilter: int8,
      resourceNameFilter: nullable(string),
      patternTypeFilter: since(1, int8, 3),
      principalFilter: nullable(string),
      hostFilter: nullable(string),
      operation: int8,
      permissionType: int8,
    })),
  }),
  response: struct({
    throttleTimeMs: optional(int32),
    filterResults: array(struct({
      errorCode: int16,
      errorMessage: nullable(string),
      matchingAcls: array(struct({
        errorCode: int16,
        errorMessage: nullable(string),
        resourceType: int8,
        resourceName: string,
        patternType: since(1, int8, 3),
        principal: string,
        host: string,
        operation: int8,
        permissionType: int8,
      })),
    })),
  }),
} satisfies Api;
