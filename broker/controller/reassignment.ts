/** The controller's decisions about moving partitions. New replicas are added first, and old ones go once those are in sync. */
import { ErrorCode, KafkaError } from "../../protocol/errors.ts";
import type { Reassign } from "../metadata/commands.ts";
import { scopeOf } from "../metadata/change_log.ts";
import type { Draft, PartitionContext } from "./draft.ts";
import { without } from "./leadership.ts";
import { minIsrOf } from "../metadata/min_isr.ts";
import { checkReplicas, Placement } from "./placement.ts";
import { NO_LEADER, type PartitionState } from "../metadata/records.ts";
import { defaultReplicationFactor } from "../metadata/image.ts";

export function reassign(draft: Draft, { topicId, index, replicas, mayChangeFactor }: Reassign): void {
  const state = draft.image.partition({ topicId, index });
  if (!state) throw new KafkaError(ErrorCode.UnknownTopicOrPartition, `The topic has no partition ${index}`);
  const from = state.reassignment?.from ?? state.replicas;
  if (replicas) checkReplicas(draft.image, replicas);
  else if (!state.reassignment) {
    throw new KafkaError(ErrorCode.NoReassignmentInProgress, "The partition is not being moved");
  }
  const to = replicas ?? from;
  if (to.length !== from.length && !mayChangeFactor) {
    throw new KafkaError(
      ErrorCode.InvalidReplicationFactor,
      `That would change the replicas from ${from.length} to ${to.length}`,
    );
  }
  // A count that was changed by hand, or kept by a cancellation, must not be changed back by `restoreReplication`.
  const replicationFactor = to.length === (state.reassignment?.to ?? from).length ? state.replicationFactor : to.length;
  const moved = { ...moveTo(state, to), replicationFactor };
  draft.changePartitions((old, context) => context.index === index ? moved : old, scopeOf([{ topicId }]));
}

/** Replicas of an earlier target stay until the end as well, since they may be in the ISR. */
function moveTo(state: PartitionState, to: readonly number[]): PartitionState {
  const from = state.reassignment?.from ?? state.replicas;
  return { ...state, replicas: [...new Set([...to, ...state.replicas])], reassignment: { from, to } };
}

/** Ends a reassignment if the replicas that stay can carry the partition without those that go. */
export function finishReassignment(draft: Draft, state: PartitionState, context: PartitionContext): PartitionState {
  if (!state.reassignment) return state;
  const { from, to: replicas } = state.reassignment;
  const isr = state.isr.filter((id) => replicas.includes(id));
  const isCopied = replicas.every((id) => from.includes(id) || isr.includes(id));
  const minIsr = minIsrOf({ replicas, isr }, context.config["min.insync.replicas"]);
  const sound = isr.filter((id) => draft.isAvailableFor(state)(id) && !state.doubted?.[id]);
  if (!isCopied || (isr.length < state.isr.length && sound.length < minIsr)) return state;
  const gone = state.replicas.filter((id) => !replicas.includes(id));
  const [blank, offline] = [without(state.blank, ...gone), without(state.offline, ...gone)];
  return { ...state, replicas, isr, blank, offline, reassignment: undefined };
}

/** Moves replicas off the nodes that are leaving, and gives each partition as many as it should have. */
export function restoreReplication(draft: Draft): void {
  const { image } = draft;
  const brokerIds = image.brokers.map(({ id }) => id);
  const placement = new Placement(image, draft.isAvailable);
  draft.changePartitions((state, { topic }) => {
    if (state.leader === NO_LEADER) return state; // There is nobody to copy from.
    const current = state.reassignment?.to ?? state.replicas;
    const kept = current.filter((id) => brokerIds.includes(id));
    const factor = state.replicationFactor ?? defaultReplicationFactor(image);
    // A merge of two histories keeps the replicas of both. One that is in sync again has handed over all that it held.
    const isSettled = state.isr.length === current.length && !state.doubted && !state.reassignment;
    if (isSettled && kept.length === current.length && current.length > factor && factor > 0) {
      return moveTo(state, current.slice(0, factor));
    }
    const spares = brokerIds.filter((id) => !current.includes(id) && draft.isAvailable(id));
    const count = Math.min(spares.length, Math.max(0, factor - kept.length));
    // A replica is given up only for another, or where the cluster has become too small to need it.
    const isPossible = kept.length < current.length
      ? kept.length + count >= Math.min(factor, current.length)
      : count > 0;
    return isPossible && factor > 0 ? moveTo(state, placement.replace(topic.name, current, kept, count)) : state;
  }, draft.unsettledTopics);
}
