/** Restates a group that has members under the other protocol, so that each member keeps its id, generation and partitions. */
import { type Assignment, decodeAssignment } from "../../../protocol/consumer_protocol.ts";
import { ErrorCode, KafkaError } from "../../../protocol/errors.ts";
import { MalformedError } from "../../../protocol/reader.ts";
import type { ClassicGroup } from "./classic/classic_group.ts";
import { chooseProtocol } from "./classic/protocols.ts";
import type { StoredGroup } from "./classic/records.ts";
import {
  classicAssignmentOf,
  consumerMemberOf,
  existingPartitions,
  protocolsOfMember,
  subscriptionIn,
} from "./consumer/classic_members.ts";
import { JOIN_EPOCH, MemberState, NO_ASSIGNMENT, storeCurrentAssignment } from "./consumer/current_assignment.ts";
import type { ConsumerGroupMetadata } from "./consumer/group_metadata.ts";
import { byTopic, type PartitionKey } from "./consumer/partition_keys.ts";
import type { ConsumerRecord } from "./consumer/records.ts";
import type { Topics } from "./consumer/subscriptions.ts";
import { CONSUMER_PROTOCOL_TYPE } from "./group.ts";

/**
 * Throws `KafkaError`. Members that are in no generation yet own nothing, and are left to join again. A cooperative member
 * may still hold what it owned when it last joined, though its assignment lacks that, so it is taken to be revoking it.
 */
export function upgradeRecords(groupId: string, group: ClassicGroup, topics: Topics): ConsumerRecord[] {
  if (group.protocolType !== CONSUMER_PROTOCOL_TYPE) throw cannotUpgrade("its members are not consumers");
  const epoch = Math.max(group.generation, 1);
  const members = group.members().filter(({ isNew }) => !isNew);
  const assignments = members.map(({ assignment }) => existingPartitions(plainAssignment(assignment).topics, topics));
  const taken = new Set(assignments.flatMap((partitions) => [...partitions]));
  if (taken.size < assignments.reduce((sum, { size }) => sum + size, 0)) {
    throw cannotUpgrade("its assignor gives a partition to several members");
  }
  const sinceEpoch = (partitions: Set<PartitionKey>) => new Map(partitions.values().map((key) => [key, epoch]));
  return [
    ...members.flatMap((member, at): ConsumerRecord[] => {
      const revoking = existingPartitions(subscriptionIn(member.protocols).owned, topics).difference(taken);
      for (const partition of revoking) taken.add(partition);
      const key = { group: groupId, memberId: member.memberId };
      const current = storeCurrentAssignment({
        ...NO_ASSIGNMENT,
        epoch,
        state: revoking.size > 0 ? MemberState.UnrevokedPartitions : MemberState.Stable,
        assigned: sinceEpoch(assignments[at]),
        revoking: sinceEpoch(revoking),
      });
      return [
        { kind: "member", key, value: consumerMemberOf(member) },
        { kind: "targetAssignment", key, value: { topicPartitions: byTopic(assignments[at]) } },
        { kind: "currentAssignment", key, value: current },
      ];
    }),
    { kind: "targetEpoch", key: { group: groupId }, value: { assignmentEpoch: epoch } },
    { kind: "groupEpoch", key: { group: groupId }, value: { epoch, metadataHash: 0 } },
  ];
}

/**
 * Undefined unless all members are classic, and in one epoch. That becomes the generation, in which they can still commit
 * as they hand their partitions over. The group has no leader, and so begins with a rebalance.
 */
export function downgradedGroup(metadata: ConsumerGroupMetadata, topics: Topics): StoredGroup | undefined {
  if (!metadata.members.values().every(({ classic }) => classic)) return undefined;
  const epochs = new Set(metadata.members.keys().map((memberId) => metadata.currentAssignmentOf(memberId).epoch));
  const [generation] = epochs;
  if (epochs.size !== 1 || generation <= JOIN_EPOCH) return undefined;
  const protocol = chooseProtocol(Array.from(metadata.members.values(), protocolsOfMember));
  return {
    protocolType: CONSUMER_PROTOCOL_TYPE,
    generation,
    protocol,
    leader: null,
    members: Array.from(metadata.members, ([memberId, member]) => ({
      memberId,
      groupInstanceId: member.instanceId,
      clientId: member.clientId,
      clientHost: member.clientHost,
      rebalanceTimeout: member.rebalanceTimeoutMs,
      sessionTimeout: member.classic!.sessionTimeoutMs,
      subscription: protocolsOfMember(member).get(protocol)!,
      assignment: classicAssignmentOf(member, metadata.currentAssignmentOf(memberId).assigned.keys(), topics),
    })),
  };
}

export function cannotUpgrade(reason: string): KafkaError {
  return new KafkaError(ErrorCode.GroupIdNotFound, reason);
}

function plainAssignment(encoded: Uint8Array): Assignment {
  try {
    const assignment = decodeAssignment(encoded);
    if (assignment.userData?.length) throw cannotUpgrade("its assignor sends data of its own, which would be lost");
    return assignment;
  } catch (error) {
    throw error instanceof MalformedError ? cannotUpgrade("a member's assignment is not a consumer's") : error;
  }
}
