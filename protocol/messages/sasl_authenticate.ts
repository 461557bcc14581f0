import type { Api } from "../api.ts";
import { bytes, int16, int64, nullable, since, string, struct } from "../schema.ts";

export const saslAuthenticateApi = {
  name: "SaslAuthenticate",
  key: 36,
  minVersion: 0,
  maxVersion: 2,
  flexibleSince: 2,
  request: struct({
    authBytes: bytes,
  }),
  response: struct({
    errorCode: int16,
    errorMessage: nullable(string),
    authBytes: bytes,
    sessionLifetimeMs: since(1, int64),
  }),
} satisfies Api;
