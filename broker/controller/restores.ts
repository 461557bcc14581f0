/**
 * People restore backups and revert virtual machines, after which a directory lacks records and votes that the cluster
 * counts on. These are the controller's decisions about such a node, which shows itself in one of three ways.
 *
 * Each start draws a random id, its incarnation, and stores it before it serves; a counter could not tell two futures of
 * one past apart. So a copy from before the last start does not know the start that the cluster remembers. A copy of a
 * running node does, and is found out when it leads with fewer records than a follower knows to be committed.
 * And a node that finds its directory behind a note that it keeps elsewhere disowns its earlier starts.
 */
import { keyOf, type Register, type ReplaceShortLeader } from "../metadata/commands.ts";
import { scopeOf } from "../metadata/change_log.ts";
import type { Draft } from "./draft.ts";
import { compareEnds, without } from "./leadership.ts";
import { NO_LEADER, type NodeState, type PartitionState } from "../metadata/records.ts";
import { OFFSET_BLOCK, offsetLimitOf, resumingAfterGap } from "../metadata/offset_limits.ts";
import type { Starts } from "../peers/handshake.ts";

/** `remembered` may be out of date, and then proves nothing. Nor does a start of version 1, which stored no id. */
export function hasGoneBack(remembered: NodeState, starts: Starts | undefined): boolean {
  return starts !== undefined && (remembered.protocolVersion >= 2 || starts.restores !== undefined) &&
    starts.epoch <= remembered.epoch &&
    !starts.incarnations.includes(remembered.incarnation);
}

/** Takes the node out of every ISR that has another member, even one that is away. It is refilled like any follower. */
export function afterRestore(draft: Draft, nodeId: number, { logs, starts }: Register): void {
  draft.warnings.push(`Node ${nodeId} has come back with an earlier copy of its data, and is brought up to date`);
  const ends = new Map(logs.map(({ topicId = "", index, end }) => [keyOf({ topicId, index }), end]));
  draft.changePartitions((state, context) => {
    const end = ends.get(keyOf(context));
    if (end && state.replicas.includes(nodeId)) state = { ...state, restored: { ...state.restored, [nodeId]: end } };
    if (!state.isr.includes(nodeId)) return state;
    if (state.isr.length > 1) return { ...state, isr: without(state.isr, nodeId)! };
    // Each earlier restore that the copy knows nothing of has used up a block of offsets.
    const usedOffsets = ((starts?.restores ?? 1) - 1) * OFFSET_BLOCK;
    if (usedOffsets > 0) state = { ...state, offsetLimit: offsetLimitOf(state) + usedOffsets };
    return afterShortfall(draft, state, context.topic.name, context.index, nodeId);
  });
}

/** Once there is a leader to copy from, the ends that restored replicas reported say nothing. */
export function forgetRestored(draft: Draft, state: PartitionState): PartitionState {
  return state.restored && draft.isAvailable(state.leader) ? { ...state, restored: undefined } : state;
}

/** For a partition whose only in-sync replica was on a node that has gone back in time. */
export function afterShortfall(
  draft: Draft,
  state: PartitionState,
  topic: string,
  index: number,
  nodeId: number,
): PartitionState {
  const { replicas, restored = {} } = state;
  // A replica that has not gone back may yet bring the same records back to the same offsets.
  if (!replicas.every((id) => id === nodeId || restored[id])) {
    reportShortfall(draft, topic, index, nodeId);
    return state;
  }
  const copies = replicas.filter((id) => restored[id]).sort((a, b) => compareEnds(restored[b]!, restored[a]!));
  const latest = copies[0] ?? nodeId;
  reportShortfall(draft, topic, index, latest);
  return { ...state, ...resumingAfterGap(state), isr: [latest], restored: undefined };
}

/** For a leader that lacks what a follower has from `offset` on, which is committed or may be. */
export function replaceShortLeader(draft: Draft, command: ReplaceShortLeader): void {
  const { nodeId: follower, offset, epoch, isCommitted } = command;
  const target = draft.image.partition(command);
  if (target?.partitionEpoch !== command.partitionEpoch || !target.replicas.includes(follower)) return;
  if (!isCommitted && !(target.isr.includes(follower) && draft.isAvailableFor(target)(follower))) return;
  draft.changePartitions((state, { topic, index }) => {
    if (state !== target) return state;
    // Running members that have followed this leader without objecting lack the same records.
    const isShort = (id: number) =>
      id === state.leader ||
      (id !== follower && draft.isAvailableFor(state)(id) && (state.doubted?.[id]?.offset ?? 0) <= offset);
    if (!isCommitted) {
      const ends = state.isr.filter(isShort).map((id) => [id, { epoch, offset, isCut: false }]);
      const others = Object.entries(state.doubted ?? {}).filter(([id]) => Number(id) !== follower);
      return { ...state, leader: follower, doubted: Object.fromEntries([...others, ...ends]) };
    }
    draft.warnings.push(`Node ${state.leader} lacks committed records of ${topic.name}-${index}, and stands down`);
    const isr = state.isr.filter((id) => !isShort(id));
    if (isr.length === 0) reportShortfall(draft, topic.name, index, follower);
    const blank = [...new Set([...without(state.blank, follower) ?? [], ...state.isr.filter(isShort)])];
    return { ...state, leader: NO_LEADER, isr: isr.length > 0 ? isr : [follower], blank };
  }, scopeOf([command]));
}

function reportShortfall(draft: Draft, topic: string, partition: number, nodeId: number): void {
  draft.reportLoss({
    kind: "restored-directory",
    topic,
    partition,
    records: null,
    summary: `Every in-sync replica of ${topic}-${partition} came back with an earlier state of its data; ` +
      `the partition goes on from what node ${nodeId} holds, and any later records are lost`,
  });
}
