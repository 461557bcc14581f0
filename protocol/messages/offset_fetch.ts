import type { Api } from "../api.ts";
import {
  array,
  between,
  bool,
  int16,
  int32,
  int64,
  nullable,
  optional,
  since,
  string,
  struct,
  until,
  uuid,
} from "../schema.ts";

const offsetFetchResponsePartition = struct({
  partitionIndex: int32,
  committedOffset: int64,
  committedLeaderEpoch: since(5, int32, -1),
  metadata: nullable(string),
  errorCode: int16,
});

const offsetFetchResponsePartitions = struct({
  partitionIndex: int32,
  committedOffset: int64,
  committedLeaderEpoch: optional(int32, -1),
  metadata: nullable(string),
  errorCode: int16,
});

export const offsetFetchApi = {
  name: "OffsetFetch",
  key: 9,
  minVersion: 1,
  maxVersion: 10,
  flexibleSince: 6,
  request: struct({
    groupId: until(7, string),
    topics: until(
      7,
      nullable(
        array(struct({
          name: string,
          partitionIndexes: array(int32),
        })),
        { since: 2 },
      ),
    ),
    groups: since(
      8,
      array(struct({
        groupId: string,
        memberId: since(9, nullable(string), null),
        memberEpoch: since(9, int32, -1),
        topics: nullable(array(struct({
          name: until(9, string),
          topicId: since(10, uuid),
          partitionIndexes: array(int32),
        }))),
      })),
    ),
    requireStable: since(7, bool),
  }),
  response: struct({
    throttleTimeMs: since(3, int32),
    topics: until(
      7,
      array(struct({
        name: string,
        partitions: array(offsetFetchResponsePartition),
      })),
    ),
    errorCode: between(2, 7, int16),
    groups: since(
      8,
      array(struct({
        groupId: string,
        topics: array(struct({
          name: until(9, string),
          topicId: since(10, uuid),
          partitions: array(offsetFetchResponsePartitions),
        })),
        errorCode: int16,
      })),
    ),
  }),
} satisfies Api;
