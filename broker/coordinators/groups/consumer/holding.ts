/**
 * What one member holds, and its steps towards its target. It first gives up what it must, in its old epoch. Then it
 * enters the target's epoch, and gains each new partition once nobody else holds that.
 */
import type { StoredHolding } from "./records.ts";
import { byTopic, isSameSet, NO_SLOTS, type Slot, slotAt, slotsOf } from "./slots.ts";

export const JOIN_EPOCH = 0;
export const LEAVE_EPOCH = -1;
/** A static member has stopped, and its partitions wait for its return. */
export const AWAY_EPOCH = -2;

/** Numbered as in the log. */
export enum Progress {
  Stable = 0,
  Revoking = 1,
  AwaitingRelease = 2,
}

/** Each partition with the epoch in which the member gained it. */
type Held = ReadonlyMap<Slot, number>;

export interface Holding {
  readonly epoch: number;
  /** The epoch that the member still has if our last reply was lost. */
  readonly previousEpoch: number;
  readonly progress: Progress;
  readonly assigned: Held;
  readonly revoking: Held;
  /** Those of `assigned` that the member has not yet reported as its own. */
  readonly unacknowledged: ReadonlySet<Slot>;
}

export const NO_HOLDING: Holding = {
  epoch: JOIN_EPOCH,
  previousEpoch: JOIN_EPOCH,
  progress: Progress.Stable,
  assigned: new Map(),
  revoking: new Map(),
  unacknowledged: NO_SLOTS,
};

/** What a member says of itself. It leaves out `owned` where that has not changed. */
export interface Report {
  readonly epoch: number;
  readonly owned: ReadonlySet<Slot> | undefined;
}

export function isCredible({ epoch, owned }: Report, holding: Holding): boolean {
  if (epoch === JOIN_EPOCH || epoch === holding.epoch) return true;
  return holding.epoch !== AWAY_EPOCH && epoch === holding.previousEpoch && owned !== undefined &&
    owned.values().every((slot) => gainedIn(holding, slot) !== undefined);
}

export function gainedIn({ assigned, revoking }: Holding, slot: Slot): number | undefined {
  return assigned.get(slot) ?? revoking.get(slot);
}

export interface Target {
  readonly epoch: number;
  readonly slots: ReadonlySet<Slot>;
  isFree(slot: Slot): boolean;
  /** False once the topic is gone, or the member no longer subscribes to it. */
  isSubscribed(topicId: string): boolean;
}

/** Returns `holding` itself if there is no step to take. */
export function reconcile(holding: Holding, report: Report, target: Target): Holding {
  const next = advance(holding, report, target);
  if (next === holding && report.epoch !== JOIN_EPOCH && holding.unacknowledged.size === 0) return holding;
  // A member that joins owns nothing, whatever it acknowledged before.
  const isNew = (slot: Slot) => report.epoch === JOIN_EPOCH || !holding.assigned.has(slot);
  const unacknowledged = new Set(
    next.assigned.keys().filter((slot) =>
      (isNew(slot) || holding.unacknowledged.has(slot)) && !report.owned?.has(slot)
    ),
  );
  return isSameSet(unacknowledged, next.unacknowledged) ? next : { ...next, unacknowledged };
}

function advance(holding: Holding, report: Report, target: Target): Holding {
  const mayOwn = (held: Held) => held.size > 0 && !report.owned?.isDisjointFrom(held);
  const isCurrent = holding.epoch === target.epoch;
  if (mayOwn(holding.revoking) || (isCurrent && holding.progress === Progress.Stable)) return holding;

  const base = { ...holding, previousEpoch: report.epoch, revoking: new Map() };
  if (isTakingUp(holding, report, target)) {
    const isWaiting = holding.progress === Progress.Revoking && holding.revoking.size === 0;
    return isWaiting ? holding : { ...base, progress: Progress.Revoking };
  }
  const assigned = only(holding.assigned, (slot) => target.slots.has(slot));
  const revoking = only(holding.assigned, (slot) => !target.slots.has(slot));
  if (mayOwn(revoking)) return { ...base, progress: Progress.Revoking, assigned, revoking };

  for (const slot of target.slots.difference(assigned)) {
    if (holding.revoking.has(slot) || target.isFree(slot)) assigned.set(slot, target.epoch);
  }
  const progress = assigned.size < target.slots.size ? Progress.AwaitingRelease : Progress.Stable;
  if (isCurrent && progress === holding.progress && assigned.size === holding.assigned.size) return holding;
  return { ...base, epoch: target.epoch, progress, assigned };
}

/**
 * Whether the member has yet to report a partition that it is to lose. The Java client reports one only after its
 * `onPartitionsAssigned` has returned, and until then its reports look as if it had given the partition up. So a
 * partition is revoked only once it has been acknowledged.
 */
function isTakingUp({ unacknowledged }: Holding, { epoch, owned = NO_SLOTS }: Report, target: Target): boolean {
  const leaving = unacknowledged.difference(owned).difference(target.slots);
  return epoch !== JOIN_EPOCH && byTopic(leaving).some(({ topicId }) => target.isSubscribed(topicId));
}

/** A member that has stopped reads nothing, so it gives up at once whatever is not in its target. */
export function awayHolding({ assigned }: Holding, target: ReadonlySet<Slot>): Holding {
  return { ...NO_HOLDING, epoch: AWAY_EPOCH, assigned: only(assigned, (slot) => target.has(slot)) };
}

export function storeHolding(holding: Holding): StoredHolding {
  const { epoch, previousEpoch, progress, assigned, revoking, unacknowledged } = holding;
  const store = (held: Held) =>
    byTopic(held.keys()).map(({ topicId, partitions }) => ({
      topicId,
      partitions,
      assignmentEpochs: partitions.map((index) => held.get(slotAt(topicId, index))!),
    }));
  return {
    memberEpoch: epoch,
    previousMemberEpoch: previousEpoch,
    state: progress,
    assignedPartitions: store(assigned),
    partitionsPendingRevocation: store(revoking),
    unacknowledgedPartitions: unacknowledged.size > 0 ? byTopic(unacknowledged) : null,
  };
}

export function restoreHolding(stored: StoredHolding): Holding {
  const restore = (topics: StoredHolding["assignedPartitions"]): Held =>
    new Map(
      topics.flatMap(({ topicId, partitions, assignmentEpochs }) =>
        partitions.map((index, at) => [slotAt(topicId, index), assignmentEpochs?.[at] ?? stored.memberEpoch])
      ),
    );
  return {
    epoch: stored.memberEpoch,
    previousEpoch: stored.previousMemberEpoch,
    progress: stored.state,
    assigned: restore(stored.assignedPartitions),
    revoking: restore(stored.partitionsPendingRevocation),
    unacknowledged: slotsOf(stored.unacknowledgedPartitions ?? []),
  };
}

function only(held: Held, isKept: (slot: Slot) => boolean): Map<Slot, number> {
  return new Map(held.entries().filter(([slot]) => isKept(slot)));
}
