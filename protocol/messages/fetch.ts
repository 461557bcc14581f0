import type { Api } from "../api.ts";
import {
  array,
  int16,
  int32,
  int64,
  int8,
  LONG_MAX,
  nullable,
  optional,
  records,
  since,
  string,
  struct,
  tagged,
  until,
  uuid,
} from "../schema.ts";

const fetchPartition = struct({
  partition: int32,
  currentLeaderEpoch: since(9, int32, -1),
  fetchOffset: int64,
  lastFetchedEpoch: since(12, int32, -1),
  logStartOffset: since(5, int64, -1),
  partitionMaxBytes: int32,
  replicaDirectoryId: tagged(0, since(17, uuid)),
  highWatermark: tagged(1, since(18, int64, LONG_MAX)),
});

const partitionData = struct({
  partitionIndex: int32,
  errorCode: int16,
  highWatermark: int64,
  lastStableOffset: optional(int64, -1),
  logStartOffset: since(5, int64, -1),
  divergingEpoch: tagged(
    0,
    since(
      12,
      struct({
        epoch: optional(int32, -1),
        endOffset: optional(int64, -1),
      }),
    ),
  ),
  currentLeader: tagged(
    1,
    since(
      12,
      struct({
        leaderId: optional(int32, -1),
        leaderEpoch: optional(int32, -1),
      }),
    ),
  ),
  snapshotId: tagged(
    2,
    since(
      12,
      struct({
        endOffset: optional(int64, -1),
        epoch: optional(int32, -1),
      }),
    ),
  ),
  abortedTransactions: nullable(array(struct({
    producerId: int64,
    firstOffset: int64,
  }))),
  preferredReadReplica: since(11, int32, -1),
  records: nullable(records),
});

export const fetchApi = {
  name: "Fetch",
  key: 1,
  minVersion: 4,
  maxVersion: 18,
  flexibleSince: 12,
  request: struct({
    clusterId: tagged(0, since(12, nullable(string), null)),
    replicaId: until(14, int32, -1),
    replicaState: tagged(
      1,
      since(
        15,
        struct({
          replicaId: optional(int32, -1),
          replicaEpoch: optional(int64, -1),
        }),
      ),
    ),
    maxWaitMs: int32,
    minBytes: int32,
    maxBytes: optional(int32, 0x7fffffff),
    isolationLevel: int8,
    sessionId: since(7, int32),
    sessionEpoch: since(7, int32, -1),
    topics: array(struct({
      topic: until(12, string),
      topicId: since(13, uuid),
      partitions: array(fetchPartition),
    })),
    forgottenTopicsData: since(
      7,
      array(struct({
        topic: until(12, string),
        topicId: since(13, uuid),
        partitions: array(int32),
      })),
    ),
    rackId: since(11, string),
  }),
  response: struct({
    throttleTimeMs: optional(int32),
    errorCode: since(7, int16),
    sessionId: since(7, int32),
    responses: array(struct({
      topic: until(12, string),
      topicId: since(13, uuid),
      partitions: array(partitionData),
    })),
    nodeEndpoints: tagged(
      0,
      since(
        16,
        array(struct({
          nodeId: int32,
          host: string,
          port: int32,
          rack: optional(nullable(string), null),
        })),
      ),
    ),
  }),
} satisfies Api;
