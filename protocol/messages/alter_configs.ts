import type { Api } from "../api.ts";
import { array, bool, int16, int32, int8, nullable, optional, string, struct } from "../schema.ts";

export const alterConfigsApi = {
  name: "AlterConfigs",
  key: 33,
  minVersion: 0,
  maxVersion: 2,
  flexibleSince: 2,
  request: struct({
    resources: array(struct({
      resourceType: int8,
      resourceName: string,
      configs: array(struct({
        name: string,
        value: nullable(string),
      })),
    })),
    validateOnly: bool,
  }),
  response: struct({
    throttleTimeMs: optional(int32),
    responses: array(struct({
      errorCode: int16,
      errorMessage: nullable(string),
      resourceType: int8,
      resourceName: string,
    })),
  }),
} satisfies Api;
