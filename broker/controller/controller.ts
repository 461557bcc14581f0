/**
 * The controller as a pure function: from the image, a command and the liveness of each node to the records that carry out
 * the command, or a `KafkaError`. The other files here each decide one family of commands, by adding records to a `Draft`.
 * `cluster/active_controller.ts` commits the result.
 *
 * Every decision ends by reconciling every partition that it or an earlier change may have unsettled, so these hold whatever
 * the command was: a leader is in the ISR, each election raises the leader epoch, and an election from outside the ISR is
 * committed together with its loss. A change to a node, or to its liveness, unsettles all.
 */
import { ErrorCode, KafkaError } from "../../protocol/errors.ts";
import { isSuperseded, senderOf } from "../metadata/uplink_scope.ts";
import type { TopicScope } from "../metadata/change_log.ts";
import type { AlterOverrides, Command } from "../metadata/commands.ts";
import { claimTopic, copyTopic, noteCopy } from "./copies.ts";
import { type Circumstances, Draft } from "./draft.ts";
import { type Image, requireVersion } from "../metadata/image.ts";
import {
  alterIsr,
  electLeaders,
  electPreferred,
  reconcilePartition,
  renewLeadership,
  standDown,
} from "./leadership.ts";
import { acknowledgeLosses, reportLosses } from "./losses.ts";
import { checkMemory } from "./memory.ts";
import { mergeHistory } from "./merge.ts";
import {
  decommission,
  fenceAndUnfence,
  logsOffline,
  logsOnline,
  register,
  removeDeparted,
  replaceOverdue,
  stop,
} from "./nodes.ts";
import { reserveOffsets } from "./offset_gaps.ts";
import { alterQuota } from "./quotas.ts";
import { finishReassignment, reassign, restoreReplication } from "./reassignment.ts";
import type { Overrides } from "../metadata/records.ts";
import { forgetRestored, replaceShortLeader } from "./restores.ts";
import { unknownTopic } from "../metadata/topic_names.ts";
import { createTopic, deleteRecords, deleteTopic, growTopic } from "./topics.ts";
import { alterUser, createAcls, deleteAcls, setAdmin } from "./users.ts";
import { adjustVoters, finishFormation } from "./voters.ts";

export function decide(image: Image, command: Command, circumstances: Circumstances, unsettled?: TopicScope): Draft {
  const draft = new Draft(image, circumstances, unsettled);
  applyCommand(draft, command);
  checkMemory(image, draft.image, command);
  raiseVersion(draft);
  draft.changePartitions(
    (state, context) =>
      forgetRestored(draft, reconcilePartition(draft, finishReassignment(draft, state, context), context)),
    draft.unsettledTopics,
  );
  return draft;
}

function applyCommand(draft: Draft, command: Command): void {
  switch (command.kind) {
    case "register":
      return register(draft, command);
    case "stop":
      return stop(draft, command.nodeId, command.incarnation);
    case "standDown":
      return standDown(draft, command);
    case "renewLeadership":
      return renewLeadership(draft, command);
    case "logsOffline":
      return logsOffline(draft, command);
    case "logsOnline":
      return logsOnline(draft, command);
    case "deleteRecords":
      return deleteRecords(draft, command);
    case "uplink":
      return noteUplink(draft, command);
    case "copyTopic":
      return copyTopic(draft, command);
    case "claimTopic":
      return claimTopic(draft, command);
    case "noteCopy":
      return noteCopy(draft, command);
    case "reserveOffsets":
      return reserveOffsets(draft, command.reservations);
    case "replaceShortLeader":
      return replaceShortLeader(draft, command);
    case "mergeHistory":
      return mergeHistory(draft, command);
    case "decommission":
      return decommission(draft, command.nodeId);
    case "alterIsr":
      return alterIsr(draft, command.changes);
    case "reassign":
      return reassign(draft, command);
    case "electLeaders":
      return electLeaders(draft, command);
    case "upkeep":
      return upkeep(draft);
    case "createTopic":
      return createTopic(draft, command);
    case "growTopic":
      return growTopic(draft, command);
    case "deleteTopic":
      return deleteTopic(draft, command);
    case "alterOverrides":
      return alterOverrides(draft, command);
    case "alterUser":
      return alterUser(draft, command);
    case "alterQuota":
      return alterQuota(draft, command);
    case "setAdmin":
      return setAdmin(draft, command);
    case "createAcls":
      return createAcls(draft, command.acls);
    case "deleteAcls":
      return deleteAcls(draft, command.filters);
    case "reportLosses":
      return reportLosses(draft, command.nodeId, command.batch);
    case "acknowledgeLosses":
      return acknowledgeLosses(draft, command.ids);
    case "allocateProducerIds":
      return draft.add({ kind: "producerIds", nextId: draft.image.nextProducerId + command.count });
    default:
      command satisfies never; // The link has refused any other.
  }
}

function upkeep(draft: Draft): void {
  fenceAndUnfence(draft);
  replaceOverdue(draft);
  // Judged by the committed voters, so that a node is still sent the entry that takes its vote.
  removeDeparted(draft);
  finishFormation(draft);
  adjustVoters(draft);
  restoreReplication(draft);
  if (draft.circumstances.rebalancesLeaders) {
    draft.changePartitions(
      (state) => draft.liveness(state.replicas[0]).isSteady ? electPreferred(draft, state) : state,
      draft.unsettledTopics,
    );
  }
}

function noteUplink(draft: Draft, { incarnation, state }: Command & { kind: "uplink" }): void {
  if (senderOf(draft.image)?.incarnation !== incarnation || isSuperseded(state, draft.image)) {
    throw new KafkaError(ErrorCode.StaleBrokerEpoch, "Another node has taken the uplink over");
  }
  if (JSON.stringify(state) !== JSON.stringify(draft.image.uplink)) draft.add({ kind: "uplink", state });
}

function alterOverrides(draft: Draft, { target, changes, replace }: AlterOverrides): void {
  const change = (old: Overrides | undefined): Overrides =>
    Object.fromEntries(
      Object.entries({ ...(replace ? {} : old), ...changes }).filter((entry): entry is [string, string] =>
        entry[1] !== null
      ),
    );
  if ("nodeId" in target) {
    const overrides = change(draft.image.brokerOverrides.get(target.nodeId));
    return draft.add({ kind: "brokerOverrides", ...target, overrides });
  }
  if ("groupId" in target) {
    requireVersion(draft.image, 2, "A group's config");
    const overrides = change(draft.image.groupOverrides.get(target.groupId));
    return draft.add({ kind: "groupOverrides", groupId: target.groupId, overrides });
  }
  const topic = draft.image.topics.get(target.topic);
  if (!topic) throw unknownTopic(target.topic);
  draft.add({ kind: "topicOverrides", topicId: topic.id, overrides: change(topic.overrides) });
}

/**
 * A release stops on a metadata record that it does not know. So the cluster has a version, the least that its nodes
 * speak. It never falls again: from here on, nodes of an older release are refused.
 */
function raiseVersion(draft: Draft): void {
  const { nodes, awaitedNodes, version: current } = draft.image;
  // The nodes that a new cluster still waits for may be older.
  if (nodes.size === 0 || awaitedNodes > 0) return;
  const version = Math.min(...nodes.values().map(({ protocolVersion }) => protocolVersion));
  if (version > current) draft.add({ kind: "version", version });
}
