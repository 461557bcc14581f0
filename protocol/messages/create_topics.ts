import type { Api } from "../api.ts";
import { array, bool, int16, int32, int8, nullable, optional, since, string, struct, tagged, uuid } from "../schema.ts";

const creatableTopicConfigs = struct({
  name: string,
  value: nullable(string),
  readOnly: bool,
  configSource: optional(int8, -1),
  isSensitive: bool,
});

export const createTopicsApi = {
  name: "CreateTopics",
  key: 19,
  minVersion: 0,
  maxVersion: 7,
  flexibleSince: 5,
  request: struct({
    topics: array(struct({
      name: string,
      numPartitions: int32,
      replicationFactor: int16,
      assignments: array(struct({
        partitionIndex: int32,
        brokerIds: array(int32),
      })),
      configs: array(struct({
        name: string,
        value: nullable(string),
      })),
    })),
    timeoutMs: optional(int32, 60000),
    validateOnly: since(1, bool),
  }),
  response: struct({
    throttleTimeMs: since(2, int32),
    topics: array(struct({
      name: string,
      topicId: since(7, uuid),
      errorCode: int16,
      errorMessage: since(1, nullable(string)),
      topicConfigErrorCode: tagged(0, since(5, int16)),
      numPartitions: since(5, int32, -1),
      replicationFactor: since(5, int16, -1),
      configs: since(5, nullable(array(creatableTopicConfigs))),
    })),
  }),
} satisfies Api;
