/** The controller's decisions about who is in a partition's ISR, and who leads it. */
import { withNewEpochId } from "./epoch_ids.ts";
import {
  type ElectLeaders,
  type IsrChange,
  keyOf,
  type LogReport,
  type Sender,
  type TopicIdPartition,
} from "../metadata/commands.ts";
import { scopeOf } from "../metadata/change_log.ts";
import type { Draft, PartitionContext } from "./draft.ts";
import { minIsrOf } from "../metadata/min_isr.ts";
import { type LogEnd, NO_LEADER, type PartitionState } from "../metadata/records.ts";
import { isUnwritten, resumingAfterGap } from "../metadata/offset_limits.ts";

/** Brings a partition in line with the state of its nodes. Every decision ends with this. */
export function reconcilePartition(draft: Draft, state: PartitionState, context: PartitionContext): PartitionState {
  const statusOf = (id: number) => state.offline?.includes(id) ? "fenced" : draft.image.nodes.get(id)?.status;
  // Absent replicas leave the ISR only if enough remain. Otherwise they stay, since only a member can be elected cleanly.
  const isr = state.isr.filter((id) => statusOf(id) === "active");
  if (isr.length < state.isr.length && areEnoughInSync(draft, state, context, isr)) state = { ...state, isr };
  state = retainDoubted(state, (id) => state.isr.includes(id));
  if (state.isr.includes(state.leader) && statusOf(state.leader) === "active") return state;

  const leader = chooseFromIsr(draft, state);
  if (leader !== undefined) {
    const longest = state.doubted?.[leader];
    return retainDoubted({ ...state, leader }, (_, end) => !longest || compareEnds(end, longest) < 0);
  }
  if (state.isr.includes(state.leader) && statusOf(state.leader) === "stopping") return state;
  const mayLose = context.config["unclean.leader.election.enable"] &&
    state.isr.every((id) => statusOf(id) === "fenced");
  const elected = isNothingLeftToLose(draft, state) || mayLose ? electUnclean(draft, state, context) : state;
  if (elected !== state) return elected;
  return state.leader === NO_LEADER ? state : { ...state, leader: NO_LEADER };
}

/** A replica that a move was still filling has at most a part of what the blank ones had, so nothing better can come. */
function isNothingLeftToLose(draft: Draft, state: PartitionState): boolean {
  const { isr, replicas, blank, reassignment } = state;
  const isRunningNewcomer = (id: number) =>
    reassignment?.from.includes(id) === false && draft.isAvailableFor(state)(id);
  return isr.length === 0 && replicas.every((id) => blank?.includes(id) || isRunningNewcomer(id));
}

/** Whether these members meet `min.insync.replicas` by themselves. A doubted one may lack records, and does not count. */
function areEnoughInSync(
  draft: Draft,
  state: PartitionState,
  { config }: PartitionContext,
  members: readonly number[],
): boolean {
  const available = members.filter(draft.isAvailableFor(state)).filter((id) => draft.liveness(id).isSurvivor);
  const trusted = available.filter((id) => !state.doubted?.[id]);
  return trusted.length >= minIsrOf(state, config["min.insync.replicas"]);
}

/**
 * A member that has restarted may have lost records: to write caching, to damage that passed for a torn tail, or
 * to an older copy of its disk. So it leads only if no running member can, and only with the longest log, after the
 * others have had time to appear.
 */
function chooseFromIsr(draft: Draft, state: PartitionState): number | undefined {
  const { replicas, isr, doubted = {} } = state;
  const available = replicas.filter((id) => isr.includes(id) && draft.isAvailableFor(state)(id));
  const trusted = available.find((id) => !doubted[id]);
  if (trusted !== undefined) return trusted;
  const [longest] = available.toSorted((a, b) => compareEnds(doubted[b]!, doubted[a]!));
  if (longest === undefined || available.length === isr.length) return longest;
  const isUnconfirmedCut = available.length === 1 && doubted[longest]!.isCut;
  const isLongerAway = isr.some((id) => doubted[id] && compareEnds(doubted[id], doubted[longest]!) > 0);
  const hasWaited = available.some((id) =>
    isUnconfirmedCut || isLongerAway ? draft.liveness(id).isLongSettled : draft.liveness(id).isSettled
  );
  return hasWaited ? longest : undefined;
}

/** A member that may lack records stays in doubt until its leader vouches for it. */
function retainDoubted(state: PartitionState, isInDoubt: (nodeId: number, end: LogEnd) => boolean): PartitionState {
  if (!state.doubted) return state;
  const all = Object.entries(state.doubted);
  const kept = all.filter(([id, end]) => end && isInDoubt(Number(id), end));
  return kept.length === all.length
    ? state
    : { ...state, doubted: kept.length > 0 ? Object.fromEntries(kept) : undefined };
}

export function compareEnds(a: LogEnd, b: LogEnd): number {
  return a.epoch - b.epoch || a.offset - b.offset;
}

/** Elects from outside the ISR, which gives up whatever the new leader lacks. */
function electUnclean(draft: Draft, state: PartitionState, { topic, index }: PartitionContext): PartitionState {
  const available = state.replicas.filter(draft.isAvailableFor(state));
  const leader = available.find((id) => !state.blank?.includes(id)) ?? available[0];
  if (leader === undefined) return state;
  if (!isUnwritten(state)) {
    draft.reportLoss({
      kind: state.blank?.includes(leader) ? "partition-lost" : "unclean-election",
      topic: topic.name,
      partition: index,
      records: null,
      summary: `${topic.name}-${index} goes on from what node ${leader} holds; any other records of it are lost`,
    });
  }
  // The new leader's log may end below the records that were deleted, and what it writes next must not count as such.
  return {
    ...state,
    ...resumingAfterGap(state),
    leader,
    isr: [leader],
    doubted: undefined,
    startOffset: undefined,
    deletedRuns: undefined,
    blank: without(state.blank, leader),
  };
}

/** What a start of `nodeId` means for a partition that it holds. `report` is missing if the node has no such log. */
export function afterRestart(
  draft: Draft,
  state: PartitionState,
  context: PartitionContext,
  nodeId: number,
  report: LogReport | undefined,
): PartitionState {
  // Clearing the leader makes even its own re-election begin a new leader epoch.
  if (state.leader === nodeId) state = { ...state, leader: NO_LEADER };
  const others = state.isr.filter((id) => id !== nodeId);
  if (!report) return { ...state, isr: others, blank: [...without(state.blank, nodeId) ?? [], nodeId] };
  if (!state.isr.includes(nodeId)) return state;
  const isDispensable = areEnoughInSync(draft, state, context, others);
  // Nothing checks the epochs that format 1 wrote. A flipped bit that raises the last would make this log pass for the longest.
  const hasFalseEpoch = report.end.epoch > state.leaderEpoch;
  const isDamaged = report.condition === "damaged" || hasFalseEpoch;
  if (isDispensable || (isDamaged && others.length > 0)) return { ...state, isr: others };
  // The only replica in sync keeps that batch, so the next epoch must not be lower.
  if (hasFalseEpoch) state = { ...state, leaderEpoch: report.end.epoch };
  if (report.hasLostEnd) {
    const { topic, index } = context;
    draft.reportLoss({
      kind: "damaged-records",
      topic: topic.name,
      partition: index,
      records: null,
      summary: `The end of ${topic.name}-${index} may be missing on node ${nodeId}, its last replica in sync; ` +
        `if it had records from offset ${report.end.offset} on, they are lost`,
    });
    state = { ...state, ...resumingAfterGap(state) };
  }
  return { ...state, doubted: { ...state.doubted, [nodeId]: report.end } };
}

/** A change that is based on the current state always raises its epoch, granted or not, and so can never apply later. */
export function alterIsr(draft: Draft, changes: readonly (TopicIdPartition & IsrChange)[]): void {
  const byPartition = new Map(changes.map((change) => [keyOf(change), change]));
  draft.changePartitions((state, context) => {
    const change = byPartition.get(keyOf(context));
    if (change?.partitionEpoch !== state.partitionEpoch) return state;
    const added = change.add.filter(({ nodeId, nodeEpoch }) => {
      const node = draft.image.nodes.get(nodeId);
      return node?.epoch === nodeEpoch && node.status === "active" && !state.offline?.includes(nodeId);
    }).map(({ nodeId }) => nodeId);
    const grown = { ...state, isr: state.replicas.filter((id) => state.isr.includes(id) || added.includes(id)) };
    const shrunk = grown.isr.filter((id) => !change.remove.includes(id));
    const isr = shrunk.length >= minIsrOf(grown, context.config["min.insync.replicas"]) ? shrunk : grown.isr;
    return retainDoubted({ ...state, isr, blank: without(state.blank, ...added) }, (id) => !added.includes(id));
  }, scopeOf(changes));
}

/** A replica that cannot store records leaves the ISR, and the leadership, wherever others can carry on without it. */
export function standDown(
  draft: Draft,
  { nodeId, incarnation, partitions }: Sender & { partitions: readonly TopicIdPartition[] },
): void {
  if (draft.image.nodes.get(nodeId)?.incarnation !== incarnation) return;
  const keys = new Set(partitions.map(keyOf));
  draft.changePartitions((state, context) => {
    if (!keys.has(keyOf(context)) || !state.isr.includes(nodeId)) return state;
    const isr = state.isr.filter((id) => id !== nodeId);
    return areEnoughInSync(draft, state, context, isr) ? { ...state, isr } : state;
  }, scopeOf(partitions));
}

export function renewLeadership(draft: Draft, partition: TopicIdPartition & { leaderEpoch: number }): void {
  draft.changePartitions((state, context) => {
    const isMeant = context.index === partition.index && state.leaderEpoch === partition.leaderEpoch;
    if (!isMeant || state.leader === NO_LEADER) return state;
    const renewed = { ...state, leaderEpoch: state.leaderEpoch + 1 };
    return withNewEpochId(draft.image, draft.circumstances.random, renewed, context);
  }, scopeOf([partition]));
}

export function electLeaders(draft: Draft, { election, partitions }: ElectLeaders): void {
  const keys = new Set(partitions.map(keyOf));
  draft.changePartitions((state, context) => {
    if (!keys.has(keyOf(context))) return state;
    if (election === "preferred") return electPreferred(draft, state);
    return state.leader === NO_LEADER && !state.isr.some(draft.isAvailableFor(state))
      ? electUnclean(draft, state, context)
      : state;
  }, scopeOf(partitions));
}

export function electPreferred(draft: Draft, state: PartitionState): PartitionState {
  const [leader] = state.replicas;
  const isEligible = state.isr.includes(leader) && draft.isAvailableFor(state)(leader) && !state.doubted?.[leader];
  return isEligible && leader !== state.leader ? { ...state, leader } : state;
}

/** Undefined if none is left, which keeps the field out of the record. */
export function without(ids: readonly number[] | undefined, ...unwanted: number[]): number[] | undefined {
  const rest = ids?.filter((id) => !unwanted.includes(id));
  return rest?.length ? rest : undefined;
}
