import type { Api } from "../api.ts";
import { array, int16, string, struct } from "../schema.ts";

export const saslHandshakeApi = {
  name: "SaslHandshake",
  key: 17,
  minVersion: 0,
  maxVersion: 1,
  flexibleSince: Infinity,
  request: struct({
    mechanism: string,
  }),
  response: struct({
    errorCode: int16,
    mechanisms: array(string),
  }),
} satisfies Api;
