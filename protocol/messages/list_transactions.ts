import type { Api } from "../api.ts";
import { array, int16, int32, int64, nullable, optional, since, string, struct } from "../schema.ts";

export const listTransactionsApi = {
  name: "ListTransactions",
  key: 66,
  minVersion: 0,
  maxVersion: 2,
  flexibleSince: 0,
  request: struct({
    stateFilters: optional(array(string)),
    producerIdFilters: optional(array(int64)),
    durationFilter: since(1, int64, -1),
    transactionalIdPattern: since(2, nullable(string), null),
  }),
  response: struct({
    throttleTimeMs: optional(int32),
    errorCode: int16,
    unknownStateFilters: optional(array(string)),
    transactionStates: optional(array(struct({
      transactionalId: string,
      producerId: int64,
      transactionState: string,
    }))),
  }),
} satisfies Api;
