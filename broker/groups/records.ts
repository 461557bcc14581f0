/**
 * The records of `__consumer_offsets`, in Kafka's layouts. A key starts with its type and a value with its version,
 * each an int16. A null value deletes what the key names.
 */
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
  type Type,
  uuid,
} from "../../protocol/schema.ts";
import { Writer } from "../../protocol/writer.ts";

const OFFSET_KEY_TYPE = 1;
const GROUP_KEY_TYPE = 2;

/** The first version with the topic id. */
const OFFSET_VALUE_VERSION = 4;
const GROUP_VALUE_VERSION = 3;
const NEWEST_VALUE_VERSION = 4;
const FLEXIBLE_SINCE = 4;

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

export type GroupRecord = OffsetRecord | MembershipRecord;

export function encodeRecord({ kind, key, value }: GroupRecord): { key: Uint8Array; value: Uint8Array | null } {
  return kind === "offset"
    ? { key: writeKey(OFFSET_KEY_TYPE, offsetKey, key), value: writeValue(OFFSET_VALUE_VERSION, offsetValue, value) }
    : { key: writeKey(GROUP_KEY_TYPE, groupKey, key), value: writeValue(GROUP_VALUE_VERSION, groupValue, value) };
}

/** Returns undefined for a type of key that only a later release knows. Throws `MalformedError`. */
export function decodeRecord(key: Uint8Array | null, value: Uint8Array | null): GroupRecord | undefined {
  if (key === null) throw new MalformedError("the record has no key");
  const reader = new Reader(key);
  switch (reader.int16()) {
    case OFFSET_KEY_TYPE:
      return { kind: "offset", key: offsetKey.read(reader), value: readValue(offsetValue, value) };
    case GROUP_KEY_TYPE:
      return { kind: "group", key: groupKey.read(reader), value: readValue(groupValue, value) };
  }
}

/** Which partition holds a group's records: Java's `String.hashCode`, as in Kafka. */
export function partitionOfGroup(groupId: string, partitionCount: number): number {
  let hash = 0;
  for (let at = 0; at < groupId.length; at++) hash = (Math.imul(hash, 31) + groupId.charCodeAt(at)) | 0;
  // The lowest int32 has no positive counterpart, and Kafka takes it as 0.
  return (Math.abs(hash) & 0x7fffffff) % partitionCount;
}

function writeKey<Given>(keyType: number, layout: Type<unknown, Given>, key: NoInfer<Given>): Uint8Array {
  const writer = new Writer();
  writer.int16(keyType);
  layout.write(writer, key);
  return writer.toBytes();
}

function writeValue<Given>(version: number, layout: Type<unknown, Given>, value: NoInfer<Given> | null) {
  if (value === null) return null;
  const writer = new Writer(version, version >= FLEXIBLE_SINCE);
  writer.int16(version);
  layout.write(writer, value);
  return writer.toBytes();
}

function readValue<Value>(layout: Type<Value, never>, value: Uint8Array | null): Value | null {
  if (value === null) return null;
  const reader = new Reader(value);
  const version = reader.int16();
  if (version < 0 || version > NEWEST_VALUE_VERSION) throw new MalformedError(`value version ${version} is unknown`);
  reader.version = version;
  reader.flexible = version >= FLEXIBLE_SINCE;
  return layout.read(reader);
}
