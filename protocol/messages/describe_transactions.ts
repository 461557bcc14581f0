import type { Api } from "../api.ts";
import { array, int16, int32, int64, optional, string, struct } from "../schema.ts";

export const describeTransactionsApi = {
  name: "DescribeTransactions",
  key: 65,
  minVersion: 0,
  maxVersion: 0,
  flexibleSince: 0,
  request: struct({
    transactionalIds: array(string),
  }),
  response: struct({
    throttleTimeMs: optional(int32),
    transactionStates: array(struct({
      errorCode: int16,
      transactionalId: string,
      transactionState: optional(string),
      transactionTimeoutMs: optional(int32),
      transactionStartTimeMs: optional(int64),
      producerId: optional(int64),
      producerEpoch: optional(int16),
      topics: optional(array(struct({
        topic: string,
        partitions: array(int32),
      }))),
    })),
  }),
} satisfies Api;
