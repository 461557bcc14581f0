import type { Api } from "../api.ts";
import { array, int16, int32, nullable, optional, string, struct } from "../schema.ts";

const ongoingPartitionReassignment = struct({
  partitionIndex: int32,
  replicas: array(int32),
  addingReplicas: array(int32),
  removingReplicas: array(int32),
});

export const listPartitionReassignmentsApi = {
  name: "ListPartitionReassignments",
  key: 46,
  minVersion: 0,
  maxVersion: 0,
  flexibleSince: 0,
  request: struct({
    timeoutMs: optional(int32, 60000),
    topics: optional(
      nullable(array(struct({
        name: string,
        partitionIndexes: array(int32),
      }))),
      null,
    ),
  }),
  response: struct({
    throttleTimeMs: optional(int32),
    errorCode: int16,
    errorMessage: nullable(string),
    topics: array(struct({
      name: string,
      partitions: array(ongoingPartitionReassignment),
    })),
  }),
} satisfies Api;
