import type { Api } from "../api.ts";
import { array, int16, int32, int64, nullable, optional, string, struct } from "../schema.ts";

const producerState = struct({
  producerId: int64,
  producerEpoch: int32,
  lastSequence: optional(int32, -1),
  lastTimestamp: optional(int64, -1),
  coordinatorEpoch: int32,
  currentTxnStartOffset: optional(int64, -1),
});

export const describeProducersApi = {
  name: "DescribeProducers",
  key: 61,
  minVersion: 0,
  maxVersion: 0,
  flexibleSince: 0,
  request: struct({
    topics: array(struct({
      name: string,
      partitionIndexes: array(int32),
    })),
  }),
  response: struct({
    throttleTimeMs: optional(int32),
    topics: array(struct({
      name: string,
      partitions: array(struct({
        partitionIndex: int32,
        errorCode: int16,
        errorMessage: optional(nullable(string), null),
        activeProducers: optional(array(producerState)),
      })),
    })),
  }),
} satisfies Api;
