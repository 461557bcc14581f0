/**
 * What one member holds, and its steps towards its target. It first gives up what it must, in its old epoch. Then it
 * enters the target's epoch, and gains each new partition once nobody else holds that.
 */
import type { StoredHolding } from "./records.ts";
import { byTopic, type Slot, slotAt } from "./slots.ts";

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
}

export const NO_HOLDING: Holding = {
  epoch: JOIN_EPOCH,
  previousEpoch: JOIN_EPOCH,
  progress: Progress.Stable,
  assigned: new Map(),
  revoking: new Map(),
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

/** Returns `holding` itself if there is no step to take. */
export function reconcile(
  holding: Holding,
  report: Report,
  target: { readonly epoch: number; readonly slots: ReadonlySet<Slot> },
  isFree: (slot: Slot) => boolean,
): Holding {
  // A member that reports nothing of what it is to keep is still taking up its first assignment, all of it.
  const isBehind = report.epoch !== JOIN_EPOCH && report.owned?.size === 0 &&
    !target.slots.isDisjointFrom(holding.assigned);
  const mayOwn = (held: Held) => held.size > 0 && (isBehind || !report.owned?.isDisjointFrom(held));
  const isCurrent = holding.epoch === target.epoch;
  if (mayOwn(holding.revoking) || (isCurrent && holding.progress === Progress.Stable)) return holding;

  const previousEpoch = report.epoch;
  const assigned = only(holding.assigned, (slot) => target.slots.has(slot));
  const revoking = only(holding.assigned, (slot) => !target.slots.has(slot));
  if (mayOwn(revoking)) return { epoch: holding.epoch, previousEpoch, progress: Progress.Revoking, assigned, revoking };

  for (const slot of target.slots.difference(assigned)) {
    if (holding.revoking.has(slot) || isFree(slot)) assigned.set(slot, target.epoch);
  }
  const progress = assigned.size < target.slots.size ? Progress.AwaitingRelease : Progress.Stable;
  if (isCurrent && progress === holding.progress && assigned.size === holding.assigned.size) return holding;
  return { epoch: target.epoch, previousEpoch, progress, assigned, revoking: new Map() };
}

/** A member that has stopped reads nothing, so it gives up at once whatever is not in its target. */
export function awayHolding({ assigned }: Holding, target: ReadonlySet<Slot>): Holding {
  return { ...NO_HOLDING, epoch: AWAY_EPOCH, assigned: only(assigned, (slot) => target.has(slot)) };
}

export function storeHolding({ epoch, previousEpoch, progress, assigned, revoking }: Holding): StoredHolding {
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
  };
}

function only(held: Held, isKept: (slot: Slot) => boolean): Map<Slot, number> {
  return new Map(held.entries().filter(([slot]) => isKept(slot)));
}
