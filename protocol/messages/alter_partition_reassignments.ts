import type { Api } from "../api.ts";
import { array, bool, int16, int32, nullable, optional, since, string, struct } from "../schema.ts";

export const alterPartitionReassignmentsApi = {
  name: "AlterPartitionReassignments",
  key: 45,
  minVersion: 0,
  maxVersion: 1,
  flexibleSince: 0,
  request: struct({
    timeoutMs: optional(int32, 60000),
    allowReplicationFactorChange: since(1, bool, true),
    topics: array(struct({
      name: string,
      partitions: array(struct({
        partitionIndex: int32,
        replicas: optional(nullable(array(int32)), null),
      })),
    })),
  }),
  response: struct({
    throttleTimeMs: optional(int32),
    allowReplicationFactorChange: since(1, bool, true),
    errorCode: int16,
    errorMessage: nullable(string),
    responses: array(struct({
      name: string,
      partitions: array(struct({
        partitionIndex: int32,
        errorCode: int16,
        errorMessage: nullable(string),
      })),
    })),
  }),
} satisfies Api;
