/** The records of a group under the consumer protocol, in Kafka's layouts. */
import type { Reader } from "../../../../protocol/reader.ts";
import {
  array,
  type Infer,
  int32,
  int64,
  int8,
  nullable,
  optional,
  string,
  struct,
  tagged,
  type Type,
  uuid,
} from "../../../../protocol/schema.ts";
import { readValue, writeKey, writeValue } from "../../runtime/layouts.ts";

const VERSIONS = { newest: 0, flexibleSince: 0 };

const groupKey = struct({ group: string });
const memberKey = struct({ group: string, memberId: string });

const topicPartitions = array(struct({ topicId: uuid, partitions: array(int32) }));
const heldPartitions = array(struct({
  topicId: uuid,
  partitions: array(int32),
  assignmentEpochs: tagged(0, optional(nullable(array(int32)), null)),
}));

const LAYOUTS = {
  groupEpoch: { type: 3, key: groupKey, value: struct({ epoch: int32, metadataHash: tagged(0, optional(int64)) }) },
  member: {
    type: 5,
    key: memberKey,
    value: struct({
      instanceId: nullable(string),
      rackId: nullable(string),
      clientId: string,
      clientHost: string,
      subscribedTopicNames: array(string),
      subscribedTopicRegex: nullable(string),
      rebalanceTimeoutMs: int32,
      serverAssignor: nullable(string),
      /** Ours, and skipped by Kafka's tools. A pattern matches only the topics that this principal may describe. */
      principal: tagged(1000, optional(string)),
    }),
  },
  targetEpoch: { type: 6, key: groupKey, value: struct({ assignmentEpoch: int32 }) },
  target: {
    type: 7,
    key: memberKey,
    value: struct({ topicPartitions }),
  },
  holding: {
    type: 8,
    key: memberKey,
    value: struct({
      memberEpoch: int32,
      previousMemberEpoch: int32,
      state: int8,
      assignedPartitions: heldPartitions,
      partitionsPendingRevocation: heldPartitions,
      /** Ours, and skipped by Kafka's tools. */
      unacknowledgedPartitions: tagged(1000, optional(nullable(topicPartitions), null)),
    }),
  },
};

type Layouts = typeof LAYOUTS;
type Kind = keyof Layouts;

export type Member = Infer<Layouts["member"]["value"]>;
export type StoredHolding = Infer<Layouts["holding"]["value"]>;

export type ConsumerRecord = {
  [K in Kind]: {
    readonly kind: K;
    readonly key: Infer<Layouts[K]["key"]>;
    readonly value: Infer<Layouts[K]["value"]> | null;
  };
}[Kind];

const layouts: Record<Kind, { type: number; key: Type; value: Type }> = LAYOUTS;

export function encodeConsumerRecord(
  { kind, key, value }: ConsumerRecord,
): { key: Uint8Array; value: Uint8Array | null } {
  const layout = layouts[kind];
  return { key: writeKey(layout.type, layout.key, key), value: writeValue(layout.value, VERSIONS, value) };
}

/** `key` has been read as far as its type. Returns undefined for a type that is not one of these. */
export function decodeConsumerRecord(type: number, key: Reader, value: Uint8Array | null): ConsumerRecord | undefined {
  for (const [kind, layout] of Object.entries(layouts)) {
    if (layout.type !== type) continue;
    return { kind, key: layout.key.read(key), value: readValue(layout.value, VERSIONS, value) } as ConsumerRecord;
  }
}
