/**
 * One member's current assignment, and how it is reconciled with its target assignment. The member first revokes what is
 * not in its target, in its old epoch. Then it enters the target's epoch, and is assigned each new partition once no
 * other member owns that.
 */
import type { StoredCurrentAssignment } from "./records.ts";
import {
  byTopic,
  isSameSet,
  NO_PARTITIONS,
  type PartitionKey,
  partitionKey,
  partitionKeysOf,
} from "./partition_keys.ts";

export const JOIN_EPOCH = 0;
export const LEAVE_EPOCH = -1;
/** A static member has left for a while, and its partitions are kept for its return. */
export const STATIC_LEAVE_EPOCH = -2;

/** Numbered as in the log. */
export enum MemberState {
  Stable = 0,
  UnrevokedPartitions = 1,
  UnreleasedPartitions = 2,
}

/** Each partition with the epoch in which the member gained it. */
type PartitionEpochs = ReadonlyMap<PartitionKey, number>;

export interface CurrentAssignment {
  readonly epoch: number;
  /** The epoch that the member still has if our last reply was lost. */
  readonly previousEpoch: number;
  readonly state: MemberState;
  readonly assigned: PartitionEpochs;
  readonly revoking: PartitionEpochs;
  /** Those of `assigned` that the member has not yet reported as its own. */
  readonly unacknowledged: ReadonlySet<PartitionKey>;
}

export const NO_ASSIGNMENT: CurrentAssignment = {
  epoch: JOIN_EPOCH,
  previousEpoch: JOIN_EPOCH,
  state: MemberState.Stable,
  assigned: new Map(),
  revoking: new Map(),
  unacknowledged: NO_PARTITIONS,
};

/** What a member says of itself. It leaves out `owned` where that has not changed. */
export interface ReportedAssignment {
  readonly epoch: number;
  readonly owned: ReadonlySet<PartitionKey> | undefined;
}

/** The previous epoch is valid too if our last reply was lost, unless the member owns a partition that it should not. */
export function isEpochValid({ epoch, owned }: ReportedAssignment, current: CurrentAssignment): boolean {
  if (epoch === JOIN_EPOCH || epoch === current.epoch) return true;
  return current.epoch !== STATIC_LEAVE_EPOCH && epoch === current.previousEpoch && owned !== undefined &&
    owned.values().every((partition) => assignmentEpochOf(current, partition) !== undefined);
}

/** The epoch in which the member was assigned the partition, if it still owns it. */
export function assignmentEpochOf(
  { assigned, revoking }: CurrentAssignment,
  partition: PartitionKey,
): number | undefined {
  return assigned.get(partition) ?? revoking.get(partition);
}

export interface TargetAssignment {
  readonly epoch: number;
  readonly partitions: ReadonlySet<PartitionKey>;
  isUnowned(partition: PartitionKey): boolean;
  /** False once the topic is gone, or the member no longer subscribes to it. */
  isSubscribed(topicId: string): boolean;
}

/** Returns `current` itself if there is no step to take. */
export function reconcile(
  current: CurrentAssignment,
  report: ReportedAssignment,
  target: TargetAssignment,
): CurrentAssignment {
  const next = advance(current, report, target);
  if (next === current && report.epoch !== JOIN_EPOCH && current.unacknowledged.size === 0) return current;
  // A member that joins owns nothing, whatever it acknowledged before.
  const isNew = (partition: PartitionKey) => report.epoch === JOIN_EPOCH || !current.assigned.has(partition);
  const unacknowledged = new Set(
    next.assigned.keys().filter((partition) =>
      (isNew(partition) || current.unacknowledged.has(partition)) && !report.owned?.has(partition)
    ),
  );
  return isSameSet(unacknowledged, next.unacknowledged) ? next : { ...next, unacknowledged };
}

function advance(current: CurrentAssignment, report: ReportedAssignment, target: TargetAssignment): CurrentAssignment {
  const mayOwn = (held: PartitionEpochs) => held.size > 0 && !report.owned?.isDisjointFrom(held);
  const isInTargetEpoch = current.epoch === target.epoch;
  if (mayOwn(current.revoking) || (isInTargetEpoch && current.state === MemberState.Stable)) return current;

  const base = { ...current, previousEpoch: report.epoch, revoking: new Map() };
  if (isAwaitingAcknowledgement(current, report, target)) {
    const isWaiting = current.state === MemberState.UnrevokedPartitions && current.revoking.size === 0;
    return isWaiting ? current : { ...base, state: MemberState.UnrevokedPartitions };
  }
  const assigned = only(current.assigned, (partition) => target.partitions.has(partition));
  const revoking = only(current.assigned, (partition) => !target.partitions.has(partition));
  if (mayOwn(revoking)) return { ...base, state: MemberState.UnrevokedPartitions, assigned, revoking };

  for (const partition of target.partitions.difference(assigned)) {
    if (current.revoking.has(partition) || target.isUnowned(partition)) assigned.set(partition, target.epoch);
  }
  const state = assigned.size < target.partitions.size ? MemberState.UnreleasedPartitions : MemberState.Stable;
  if (isInTargetEpoch && state === current.state && assigned.size === current.assigned.size) return current;
  return { ...base, epoch: target.epoch, state, assigned };
}

/**
 * Whether the member has yet to report a partition that it is to lose. The Java client reports one only after its
 * `onPartitionsAssigned` has returned, and until then its reports look as if it had given the partition up. So a
 * partition is revoked only once it has been acknowledged.
 */
function isAwaitingAcknowledgement(
  { unacknowledged }: CurrentAssignment,
  { epoch, owned = NO_PARTITIONS }: ReportedAssignment,
  target: TargetAssignment,
): boolean {
  const leaving = unacknowledged.difference(owned).difference(target.partitions);
  return epoch !== JOIN_EPOCH && byTopic(leaving).some(({ topicId }) => target.isSubscribed(topicId));
}

/** A member that has stopped reads nothing, so it gives up at once whatever is not in its target. */
export function assignmentAfterStaticLeave(
  { assigned }: CurrentAssignment,
  target: ReadonlySet<PartitionKey>,
): CurrentAssignment {
  return {
    ...NO_ASSIGNMENT,
    epoch: STATIC_LEAVE_EPOCH,
    assigned: only(assigned, (partition) => target.has(partition)),
  };
}

export function storeCurrentAssignment(current: CurrentAssignment): StoredCurrentAssignment {
  const { epoch, previousEpoch, state, assigned, revoking, unacknowledged } = current;
  const store = (held: PartitionEpochs) =>
    byTopic(held.keys()).map(({ topicId, partitions }) => ({
      topicId,
      partitions,
      assignmentEpochs: partitions.map((index) => held.get(partitionKey(topicId, index))!),
    }));
  return {
    memberEpoch: epoch,
    previousMemberEpoch: previousEpoch,
    state,
    assignedPartitions: store(assigned),
    partitionsPendingRevocation: store(revoking),
    unacknowledgedPartitions: unacknowledged.size > 0 ? byTopic(unacknowledged) : null,
  };
}

export function restoreCurrentAssignment(stored: StoredCurrentAssignment): CurrentAssignment {
  const restore = (topics: StoredCurrentAssignment["assignedPartitions"]): PartitionEpochs =>
    new Map(
      topics.flatMap(({ topicId, partitions, assignmentEpochs }) =>
        partitions.map((index, at) => [partitionKey(topicId, index), assignmentEpochs[at]])
      ),
    );
  return {
    epoch: stored.memberEpoch,
    previousEpoch: stored.previousMemberEpoch,
    state: stored.state,
    assigned: restore(stored.assignedPartitions),
    revoking: restore(stored.partitionsPendingRevocation),
    unacknowledged: partitionKeysOf(stored.unacknowledgedPartitions ?? []),
  };
}

function only(held: PartitionEpochs, isKept: (partition: PartitionKey) => boolean): Map<PartitionKey, number> {
  return new Map(held.entries().filter(([partition]) => isKept(partition)));
}
