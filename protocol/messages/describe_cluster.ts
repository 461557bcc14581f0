import type { Api } from "../api.ts";
import { array, bool, int16, int32, int8, nullable, optional, since, string, struct } from "../schema.ts";

export const describeClusterApi = {
  name: "DescribeCluster",
  key: 60,
  minVersion: 0,
  maxVersion: 2,
  flexibleSince: 0,
  request: struct({
    includeClusterAuthorizedOperations: bool,
    endpointType: since(1, int8, 1),
    includeFencedBrokers: since(2, bool),
  }),
  response: struct({
    throttleTimeMs: optional(int32),
    errorCode: int16,
    errorMessage: optional(nullable(string), null),
    endpointType: since(1, int8, 1),
    clusterId: string,
    controllerId: optional(int32, -1),
    brokers: array(struct({
      brokerId: int32,
      host: string,
      port: int32,
      rack: optional(nullable(string), null),
      isFenced: since(2, bool),
    })),
    clusterAuthorizedOperations: optional(int32, -0x80000000),
  }),
} satisfies Api;
