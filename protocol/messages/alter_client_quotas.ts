import type { Api } from "../api.ts";
import { array, bool, float64, int16, int32, nullable, optional, string, struct } from "../schema.ts";

const entity = array(struct({ entityType: string, entityName: nullable(string) }));

export const alterClientQuotasApi = {
  name: "AlterClientQuotas",
  key: 49,
  minVersion: 0,
  maxVersion: 1,
  flexibleSince: 1,
  request: struct({
    entries: array(struct({ entity, ops: array(struct({ key: string, value: float64, remove: bool })) })),
    validateOnly: bool,
  }),
  response: struct({
    throttleTimeMs: optional(int32),
    entries: array(struct({ errorCode: int16, errorMessage: nullable(string), entity })),
  }),
} satisfies Api;
