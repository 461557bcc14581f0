import type { Api } from "../api.ts";
import { array, int16, int32, int64, nullable, since, string, struct, uint16, uuid } from "../schema.ts";

const replicaState = struct({
  replicaId: int32,
  replicaDirectoryId: since(2, uuid),
  logEndOffset: int64,
  lastFetchTimestamp: since(1, int64, -1),
  lastCaughtUpTimestamp: since(1, int64, -1),
});

const partitionData = struct({
  partitionIndex: int32,
  errorCode: int16,
  errorMessage: since(2, nullable(string)),
  leaderId: int32,
  leaderEpoch: int32,
  highWatermark: int64,
  currentVoters: array(replicaState),
  observers: array(replicaState),
});

export const describeQuorumApi = {
  name: "DescribeQuorum",
  key: 55,
  minVersion: 0,
  maxVersion: 2,
  flexibleSince: 0,
  request: struct({
    topics: array(struct({
      topicName: string,
      partitions: array(struct({
        partitionIndex: int32,
      })),
    })),
  }),
  response: struct({
    errorCode: int16,
    errorMessage: since(2, nullable(string)),
    topics: array(struct({
      topicName: string,
      partitions: array(partitionData),
    })),
    nodes: since(
      2,
      array(struct({
        nodeId: int32,
        listeners: array(struct({
          name: string,
          host: string,
          port: uint16,
        })),
      })),
    ),
  }),
} satisfies Api;
