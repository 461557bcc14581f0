/** The records of `__consumer_offsets`, in Kafka's layouts. */
import { MalformedError, Reader } from "../../../protocol/reader.ts";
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
} from "../../../protocol/schema.ts";
import { readValue, writeKey, writeValue } from "../runtime/layouts.ts";
import { type ConsumerRecord, decodeConsumerRecord, encodeConsumerRecord } from "./consumer/records.ts";

const OFFSET_KEY_TYPE = 1;
const GROUP_KEY_TYPE = 2;
/** Our own. Kafka and its tools skip a type that they do not know. */
const INSTANCE_KEY_TYPE = 1000;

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

const instanceKey = struct({ group: string, name: string });
const instanceValue = struct({ json: bytes });
const INSTANCE_VERSIONS = { newest: 0, flexibleSince: 0 };

export type OffsetKey = Infer<typeof offsetKey>;
export type CommittedOffset = Omit<Infer<typeof offsetValue>, "expireTimestamp">;
export type StoredGroup = Omit<Infer<typeof groupValue>, "currentStateTimestamp">;
export type StoredMember = StoredGroup["members"][number];

export interface OffsetRecord {
  readonly kind: "offset";
  readonly key: OffsetKey;
  readonly value: CommittedOffset | null;
}

interface MembershipRecord {
  readonly kind: "group";
  readonly key: Infer<typeof groupKey>;
  readonly value: Infer<typeof groupValue> | null;
}

/** A consumer that was created over HTTP. */
export interface InstanceRecord {
  readonly kind: "instance";
  readonly key: Infer<typeof instanceKey>;
  readonly value: Infer<typeof instanceValue> | null;
}

export type GroupRecord = OffsetRecord | MembershipRecord | InstanceRecord | ConsumerRecord;

export function encodeRecord(record: GroupRecord): { key: Uint8Array; value: Uint8Array | null } {
  const { kind, key, value } = record;
  switch (kind) {
    case "offset":
      return { key: writeKey(OFFSET_KEY_TYPE, offsetKey, key), value: writeValue(offsetValue, VERSIONS, value) };
    case "group":
      return {
        key: writeKey(GROUP_KEY_TYPE, groupKey, key),
        value: writeValue(groupValue, VERSIONS, value, GROUP_VALUE_VERSION),
      };
    case "instance":
      return {
        key: writeKey(INSTANCE_KEY_TYPE, instanceKey, key),
        value: writeValue(instanceValue, INSTANCE_VERSIONS, value),
      };
    default:
      return encodeConsumerRecord(record);
  }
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
    case INSTANCE_KEY_TYPE:
      return {
        kind: "instance",
        key: instanceKey.read(reader),
        value: readValue(instanceValue, INSTANCE_VERSIONS, value),
      };
    default:
      return decodeConsumerRecord(type, reader, value);
  }
}
