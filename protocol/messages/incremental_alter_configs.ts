import type { Api } from "../api.ts";
import { array, bool, int16, int32, int8, nullable, optional, string, struct } from "../schema.ts";

export const incrementalAlterConfigsApi = {
  name: "IncrementalAlterConfigs",
  key: 44,
  minVersion: 0,
  maxVersion: 1,
  flexibleSince: 1,
  request: struct({
    resources: array(struct({
      resourceType: int8,
      resourceName: string,
      configs: array(struct({
        name: string,
        configOperation: int8,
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
