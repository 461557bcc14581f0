import type { Api } from "../api.ts";
import { array, int16, int32, int8, nullable, optional, since, string, struct } from "../schema.ts";

export const createAclsApi = {
  name: "CreateAcls",
  key: 30,
  minVersion: 0,
  maxVersion: 3,
  flexibleSince: 2,
  request: struct({
    creations: array(struct({
      resourceType: int8,
      resourceName: string,
      resourcePatternType: since(1, int8, 3),
      principal: string,
      host: string,
      operation: int8,
      permissionType: int8,
    })),
  }),
  response: struct({
    throttleTimeMs: optional(int32),
    results: array(struct({
      errorCode: int16,
      errorMessage: nullable(string),
    })),
  }),
} satisfies Api;
