import type { Api } from "../api.ts";
import { int16, int32, int64, optional, string, struct } from "../schema.ts";

export const addOffsetsToTxnApi = {
  name: "AddOffsetsToTxn",
  key: 25,
  minVersion: 0,
  maxVersion: 4,
  flexibleSince: 3,
  request: struct({
    transactionalId: string,
    producerId: int64,
    producerEpoch: int16,
    groupId: string,
  }),
  response: struct({
    throttleTimeMs: optional(int32),
    errorCode: int16,
  }),
} satisfies Api;
