import type { Api } from "../api.ts";
import { bool, int16, int32, int64, optional, since, string, struct } from "../schema.ts";

export const endTxnApi = {
  name: "EndTxn",
  key: 26,
  minVersion: 0,
  maxVersion: 5,
  flexibleSince: 3,
  request: struct({
    transactionalId: string,
    producerId: int64,
    producerEpoch: int16,
    committed: bool,
  }),
  response: struct({
    throttleTimeMs: optional(int32),
    errorCode: int16,
    producerId: since(5, int64, -1),
    producerEpoch: since(5, int16, -1),
  }),
} satisfies Api;
