import type { Api } from "../api.ts";
import {
  array,
  bool,
  int16,
  int32,
  int64,
  int8,
  nullable,
  optional,
  records,
  since,
  string,
  struct,
  uuid,
} from "../schema.ts";
import { acknowledgedTopics, currentLeader, nodeEndpoints } from "./share_acknowledge.ts";

const partition = struct({
  partitionIndex: int32,
  errorCode: int16,
  errorMessage: optional(nullable(string), null),
  acknowledgeErrorCode: optional(int16),
  acknowledgeErrorMessage: optional(nullable(string), null),
  currentLeader,
  records: optional(records),
  acquiredRecords: optional(array(struct({ firstOffset: int64, lastOffset: int64, deliveryCount: int16 }))),
});

export const shareFetchApi = {
  name: "ShareFetch",
  key: 78,
  minVersion: 1,
  maxVersion: 2,
  flexibleSince: 0,
  request: struct({
    groupId: optional(nullable(string), null),
    memberId: nullable(string),
    shareSessionEpoch: int32,
    maxWaitMs: int32,
    minBytes: int32,
    maxBytes: optional(int32, 0x7fffffff),
    maxRecords: int32,
    batchSize: int32,
    shareAcquireMode: since(2, int8),
    isRenewAck: since(2, bool),
    topics: acknowledgedTopics,
    forgottenTopicsData: optional(array(struct({ topicId: uuid, partitions: array(int32) }))),
  }),
  response: struct({
    throttleTimeMs: optional(int32),
    errorCode: int16,
    errorMessage: optional(nullable(string), null),
    acquisitionLockTimeoutMs: optional(int32),
    responses: optional(array(struct({ topicId: uuid, partitions: array(partition) }))),
    nodeEndpoints,
  }),
} satisfies Api;
