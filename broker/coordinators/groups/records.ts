/** The records of `__consumer_offsets`, in Kafka's layouts. Those that hold a group's members belong to its type. */
import { bytes, type Infer, int32, int64, optional, string, struct, tagged, uuid } from "../../../protocol/schema.ts";
import { codecOf, type RecordOf } from "../runtime/layouts.ts";
import { GROUP_TYPES, type MembershipRecord } from "./group_types.ts";

const offsetKey = struct({ group: string, topic: string, partition: int32 });
const offsetValue = struct({
  offset: int64,
  leaderEpoch: int32,
  metadata: string,
  commitTimestamp: int64,
  topicId: tagged(0, optional(uuid)),
});

const LAYOUTS = {
  offset: { keyType: 1, key: offsetKey, version: 4, isFlexible: true, value: offsetValue },
  /** A consumer that was created over HTTP. The key type is our own, and Kafka's tools skip it. */
  instance: {
    keyType: 1000,
    key: struct({ group: string, name: string }),
    version: 0,
    isFlexible: true,
    value: struct({ json: bytes }),
  },
};

export type OffsetKey = Infer<typeof offsetKey>;
export type CommittedOffset = Infer<typeof offsetValue>;

export type GroupRecord = RecordOf<typeof LAYOUTS> | MembershipRecord;
export type OffsetRecord = Extract<GroupRecord, { kind: "offset" }>;
export type InstanceRecord = Extract<GroupRecord, { kind: "instance" }>;

export const { encodeRecords, decodeRecord } = codecOf<GroupRecord>(
  Object.assign({}, LAYOUTS, ...Object.values(GROUP_TYPES).map(({ layouts }) => layouts)),
);
