/** The records of `__consumer_offsets`, in Kafka's layouts. */
import { MalformedError, Reader } from "../../protocol/reader.ts";
import {
  array,
  between,
  bytes,
  type Infer,
  int32,
  int64,
  nullable,
  since,
  string,
  struct,
  tagged,
  uuid,
} from "../../protocol/schema.ts";
import { readValue, writeKey, writeValue } from "../coordination/layouts.ts";
import { type ConsumerRecord, decodeConsumerRecord, encodeConsumerRecord } from "./consumer/records.ts";

const OFFSET_KEY_TYPE = 1;
const GROUP_KEY_TYPE = 2;

const VERSIONS = { newest: 4, flexibleSince: 4 };
const GROUP_VALUE_VERSION = 3;

const offsetKey = struct({ group: string, topic: string, partition: int32 });

const offsetValue = struct({
  offset: int64,
  leaderEpoch: since(3, int32, -1),
  metadata: string,
  commitTimestamp: int64,
  expireTimestamp: between(1, 1, int64, -1),
  topicId: tagged(0, since(4, uuid)),
});

const groupKey = struct({ group: string });

const groupValue = struct({
  protocolType: string,
  generation: int32,
  protocol: nullable(string),
  leader: nullable(string),
  currentStateTimestamp: since(2, int64, -1),
  members: array(struct({
    memberId: string,
    groupInstanceId: since(3, nullable(string), null),
    clientId: string,
    clientHost: string,
    rebalanceTimeout: since(1, int32, -1),
    sessionTimeout: int32,
    subscription: bytes,
    assignment: bytes,
  })),
});

export type OffsetKey = Infer<typeof offsetKey>;
export type CommittedOffset = Omit<Infer<typeof offsetValue>, "expireTimestamp">;
export type StoredGroup = Omit<Infer<typeof groupValue>, "currentStateTimestamp">;
export type StoredMember = StoredGroup["members"][number];

export interface OffsetRecord {
  readonly kind: "offset";
  readonly key: OffsetKey;
  readonly value: CommittedOffset | null;
}

export interface MembershipRecord {
  readonly kind: "group";
  readonly key: Infer<typeof groupKey>;
  readonly value: Infer<typeof groupValue> | null;
}

export type GroupRecord = OffsetRecord | MembershipRecord | ConsumerRecord;

export function encodeRecord(record: GroupRecord): { key: Uint8Array; value: Uint8Array | null } {
  if (record.kind !== "offset" && record.kind !== "group") return encodeConsumerRecord(record);
  const { kind, key, value } = record;
  return kind === "offset"
    ? { key: writeKey(OFFSET_KEY_TYPE, offsetKey, key), value: writeValue(offsetValue, VERSIONS, value) }
    : {
      key: writeKey(GROUP_KEY_TYPE, groupKey, key),
      value: writeValue(groupValue, VERSIONS, value, GROUP_VALUE_VERSION),
    };
}

/** Returns undefined for a type of key that only a later release knows. Throws `MalformedError`. */
export function decodeRecord(key: Uint8Array | null, value: Uint8Array | null): GroupRecord | undefined {
  if (key === null) throw new MalformedError("the record has no key");
  const reader = new Reader(key);
  const type = reader.int16();
  switch (type) {
    case OFFSET_KEY_TYPE:
      return { kind: "offset", key: offsetKey.read(reader), value: readValue(offsetValue, VERSIONS, value) };
    case GROUP_KEY_TYPE:
      return { kind: "group", key: groupKey.read(reader), value: readValue(groupValue, VERSIONS, value) };
    default:
      return decodeConsumerRecord(type, reader, value);
  }
}
