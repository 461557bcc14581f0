import type { Api } from "../api.ts";
import { array, int16, int32, int8, nullable, optional, since, string, struct } from "../schema.ts";

export const electLeadersApi = {
  name: "ElectLeaders",
  key: 43,
  minVersion: 0,
  maxVersion: 2,
  flexibleSince: 2,
  request: struct({
    electionType: since(1, int8),
    topicPartitions: nullable(array(struct({
      topic: string,
      partitions: array(int32),
    }))),
    timeoutMs: optional(int32, 60000),
  }),
  response: struct({
    throttleTimeMs: optional(int32),
    errorCode: since(1, int16),
    replicaElectionResults: array(struct({
      topic: string,
      partitionResult: array(struct({
        partitionId: int32,
        errorCode: int16,
        errorMessage: nullable(string),
      })),
    })),
  }),
} satisfies Api;
