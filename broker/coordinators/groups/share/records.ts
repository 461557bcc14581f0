/** The records of a share group. Their key types are our own, and Kafka's tools skip them. */
import { array, bytes, type Infer, int32, int64, nullable, string, struct, uuid } from "../../../../protocol/schema.ts";
import type { RecordOf } from "../../runtime/layouts.ts";

const VERSION_0 = { version: 0, isFlexible: true };

export const SHARE_LAYOUTS = {
  shareGroup: { keyType: 1010, key: struct({ group: string }), ...VERSION_0, value: struct({ epoch: int32 }) },
  shareMember: {
    keyType: 1011,
    key: struct({ group: string, memberId: string }),
    ...VERSION_0,
    value: struct({
      memberEpoch: int32,
      /** The one that the member still has if it missed the last response. */
      previousEpoch: int32,
      rackId: nullable(string),
      clientId: string,
      clientHost: string,
      subscribedTopicNames: array(string),
      assignment: array(struct({ topicId: uuid, partitions: array(int32) })),
    }),
  },
  /** Each record is a whole state, so compaction needs to keep only the last. */
  shareState: {
    keyType: 1012,
    key: struct({ group: string, topicId: uuid, index: int32 }),
    ...VERSION_0,
    value: struct({
      stateEpoch: int64,
      sequence: int64,
      leaderEpoch: int32,
      startOffset: int64,
      /** As `packBatches` gives them. */
      batches: bytes,
    }),
  },
};

export type ShareRecord = RecordOf<typeof SHARE_LAYOUTS>;
export type StateRecord = Extract<ShareRecord, { kind: "shareState" }>;
export type ShareMember = Infer<typeof SHARE_LAYOUTS.shareMember.value>;
export type StoredState = Infer<typeof SHARE_LAYOUTS.shareState.value>;
