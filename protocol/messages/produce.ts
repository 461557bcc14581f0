import type { Api } from "../api.ts";
import {
  array,
  int16,
  int32,
  int64,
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

const partitionProduceResponse = struct({
  index: int32,
  errorCode: int16,
  baseOffset: int64,
  logAppendTimeMs: since(2, int64, -1),
  logStartOffset: since(5, int64, -1),
  recordErrors: since(
    8,
    array(struct({
      batchIndex: int32,
      batchIndexErrorMessage: optional(nullable(string), null),
    })),
  ),
  errorMessage: since(8, nullable(string), null),
  currentLeader: tagged(
    0,
    since(
      10,
      struct({
        leaderId: optional(int32, -1),
        leaderEpoch: optional(int32, -1),
      }),
    ),
  ),
});

export const produceApi = {
  name: "Produce",
  key: 0,
  minVersion: 0,
  maxVersion: 13,
  flexibleSince: 9,
  request: struct({
    transactionalId: since(3, nullable(string), null),
    acks: int16,
    timeoutMs: int32,
    topicData: array(struct({
      name: until(12, string),
      topicId: since(13, uuid),
      partitionData: array(struct({
        index: int32,
        records: nullable(records),
      })),
    })),
  }),
  response: struct({
    responses: array(struct({
      name: until(12, string),
      topicId: since(13, uuid),
      partitionResponses: array(partitionProduceResponse),
    })),
    throttleTimeMs: since(1, int32),
    nodeEndpoints: tagged(
      0,
      since(
        10,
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
