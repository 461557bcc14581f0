import type { Api } from "../api.ts";
import { array, bool, float64, int16, int32, int8, nullable, optional, string, struct } from "../schema.ts";

export enum Match {
  Exact = 0,
  Default = 1,
  Any = 2,
}

export const describeClientQuotasApi = {
  name: "DescribeClientQuotas",
  key: 48,
  minVersion: 0,
  maxVersion: 1,
  flexibleSince: 1,
  request: struct({
    components: array(struct({ entityType: string, matchType: int8, match: nullable(string) })),
    strict: bool,
  }),
  response: struct({
    throttleTimeMs: optional(int32),
    errorCode: int16,
    errorMessage: nullable(string),
    entries: nullable(array(struct({
      entity: array(struct({ entityType: string, entityName: nullable(string) })),
      values: array(struct({ key: string, value: float64 })),
    }))),
  }),
} satisfies Api;
