import type { Api } from "../api.ts";
import { array, bytes, int16, int32, int8, nullable, optional, string, struct } from "../schema.ts";

export const alterUserScramCredentialsApi = {
  name: "AlterUserScramCredentials",
  key: 51,
  minVersion: 0,
  maxVersion: 0,
  flexibleSince: 0,
  request: struct({
    deletions: array(struct({
      name: string,
      mechanism: int8,
    })),
    upsertions: array(struct({
      name: string,
      mechanism: int8,
      iterations: int32,
      salt: bytes,
      saltedPassword: bytes,
    })),
  }),
  response: struct({
    throttleTimeMs: optional(int32),
    results: array(struct({
      user: string,
      errorCode: int16,
      errorMessage: nullable(string),
    })),
  }),
} satisfies Api;
