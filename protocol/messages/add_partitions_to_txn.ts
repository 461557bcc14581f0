import type { Api } from "../api.ts";
import { array, int16, int32, int64, optional, string, struct } from "../schema.ts";

/** Later versions are for brokers, and ours use the peer port. */
export const addPartitionsToTxnApi = {
  name: "AddPartitionsToTxn",
  key: 24,
  minVersion: 0,
  maxVersion: 3,
  flexibleSince: 3,
  request: struct({
    v3AndBelowTransactionalId: string,
    v3AndBelowProducerId: int64,
    v3AndBelowProducerEpoch: int16,
    v3AndBelowTopics: array(struct({
      name: string,
      partitions: array(int32),
    })),
  }),
  response: struct({
    throttleTimeMs: optional(int32),
    resultsByTopicV3AndBelow: array(struct({
      name: string,
      resultsByPartition: array(struct({
        partitionIndex: int32,
        partitionErrorCode: int16,
      })),
    })),
  }),
} satisfies Api;
