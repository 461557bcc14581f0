/** The records of a group under the consumer protocol, in Kafka's layouts. */
import {
  array,
  bytes,
  type Infer,
  int32,
  int64,
  int8,
  nullable,
  optional,
  string,
  struct,
  tagged,
  uuid,
} from "../../../../protocol/schema.ts";
import type { RecordOf } from "../../runtime/layouts.ts";

const VERSION_0 = { version: 0, isFlexible: true };

const groupKey = struct({ group: string });
const memberKey = struct({ group: string, memberId: string });

const topicPartitions = array(struct({ topicId: uuid, partitions: array(int32) }));
const partitionsWithEpochs = array(struct({
  topicId: uuid,
  partitions: array(int32),
  assignmentEpochs: tagged(0, optional(array(int32))),
}));

const classicMember = struct({ sessionTimeoutMs: int32, protocols: array(struct({ name: string, metadata: bytes })) });

export const CONSUMER_LAYOUTS = {
  groupEpoch: {
    keyType: 3,
    key: groupKey,
    ...VERSION_0,
    value: struct({ epoch: int32, metadataHash: tagged(0, optional(int64)) }),
  },
  member: {
    keyType: 5,
    key: memberKey,
    ...VERSION_0,
    value: struct({
      instanceId: nullable(string),
      rackId: nullable(string),
      clientId: string,
      clientHost: string,
      subscribedTopicNames: array(string),
      subscribedTopicRegex: nullable(string),
      rebalanceTimeoutMs: int32,
      serverAssignor: nullable(string),
      /** Set for a member that speaks the classic protocol. */
      classic: tagged(0, optional(nullable(classicMember), null)),
      /** Ours, and skipped by Kafka's tools. A pattern matches only the topics that this principal may describe. */
      principal: tagged(1000, optional(string)),
    }),
  },
  targetEpoch: { keyType: 6, key: groupKey, ...VERSION_0, value: struct({ assignmentEpoch: int32 }) },
  targetAssignment: {
    keyType: 7,
    key: memberKey,
    ...VERSION_0,
    value: struct({ topicPartitions }),
  },
  currentAssignment: {
    keyType: 8,
    key: memberKey,
    ...VERSION_0,
    value: struct({
      memberEpoch: int32,
      previousMemberEpoch: int32,
      state: int8,
      assignedPartitions: partitionsWithEpochs,
      partitionsPendingRevocation: partitionsWithEpochs,
      /** Ours, and skipped by Kafka's tools. */
      unacknowledgedPartitions: tagged(1000, optional(nullable(topicPartitions), null)),
    }),
  },
};

export type ConsumerRecord = RecordOf<typeof CONSUMER_LAYOUTS>;
export type Member = Infer<typeof CONSUMER_LAYOUTS.member.value>;
export type StoredCurrentAssignment = Infer<typeof CONSUMER_LAYOUTS.currentAssignment.value>;
