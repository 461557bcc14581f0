import { type Api, FIRST_OWN_KEY } from "../api.ts";
import { int16, int32, int64, nullable, optional, records, string, struct, uuid } from "../schema.ts";

/** As `offset`: store nothing, and only say where the log starts and ends. */
export const ONLY_ASKING = -1;

/** Rivulet's own: stores a `Stretch` of another log at its offsets. The answer's `endOffset` may lie short of its end. */
export const importRecordsApi = {
  name: "ImportRecords",
  key: FIRST_OWN_KEY,
  minVersion: 0,
  maxVersion: 0,
  flexibleSince: 0,
  request: struct({
    topic: string,
    topicId: uuid,
    partition: int32,
    offset: int64,
    nextOffset: optional(int64),
    batches: optional(records),
  }),
  response: struct({
    throttleTimeMs: optional(int32),
    errorCode: int16,
    errorMessage: nullable(string),
    startOffset: optional(int64),
    endOffset: optional(int64),
    maxBatchBytes: optional(int32),
  }),
} satisfies Api;
