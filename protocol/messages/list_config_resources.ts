import type { Api } from "../api.ts";
import { array, int16, int32, int8, optional, since, string, struct } from "../schema.ts";

export const listConfigResourcesApi = {
  name: "ListConfigResources",
  key: 74,
  minVersion: 0,
  maxVersion: 1,
  flexibleSince: 0,
  request: struct({
    resourceTypes: since(1, array(int8)),
  }),
  response: struct({
    throttleTimeMs: optional(int32),
    errorCode: int16,
    configResources: array(struct({
      resourceName: string,
      resourceType: since(1, int8, 16),
    })),
  }),
} satisfies Api;
