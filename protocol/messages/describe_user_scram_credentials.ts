import type { Api } from "../api.ts";
import { array, int16, int32, int8, nullable, optional, string, struct } from "../schema.ts";

export const describeUserScramCredentialsApi = {
  name: "DescribeUserScramCredentials",
  key: 50,
  minVersion: 0,
  maxVersion: 0,
  flexibleSince: 0,
  request: struct({
    users: nullable(array(struct({ name: string }))),
  }),
  response: struct({
    throttleTimeMs: optional(int32),
    errorCode: int16,
    errorMessage: nullable(string),
    results: array(struct({
      user: string,
      errorCode: int16,
      errorMessage: nullable(string),
      credentialInfos: array(struct({
        mechanism: int8,
        iterations: int32,
      })),
    })),
  }),
} satisfies Api;
