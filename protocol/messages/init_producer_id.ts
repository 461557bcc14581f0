import type { Api } from "../api.ts";
import { int16, int32, int64, nullable, optional, since, string, struct } from "../schema.ts";

export const initProducerIdApi = {
  name: "InitProducerId",
  key: 22,
  minVersion: 0,
  maxVersion: 5,
  flexibleSince: 2,
  request: struct({
    transactionalId: nullable(string),
    transactionTimeoutMs: int32,
    producerId: since(3, int64, -1),
    producerEpoch: since(3, int16, -1),
  }),
  response: struct({
    throttleTimeMs: optional(int32),
    errorCode: int16,
    producerId: optional(int64, -1),
    producerEpoch: int16,
  }),
} satisfies Api;
