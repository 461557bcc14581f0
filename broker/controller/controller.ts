/** The controller decides. It reads the image and drafts the records that would carry out a command, or refuses. */
import { ErrorCode, KafkaError } from "../../protocol/errors.ts";
import { isSuperseded, senderOf } from "../metadata/uplink_scope.ts";
import type { AlterOverrides, Command } from "../metadata/commands.ts";
import { type Circumstances, Draft } from "./draft.ts";
import type { Image } from "../metadata/image.ts";
import { alterIsr, electLeaders, electPreferred, settle, standDown } from "./leadership.ts";
import { acknowledgeLosses, reportLosses } from "./losses.ts";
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
import { finishReassignment, reassign, repair } from "./reassignment.ts";
import type { Overrides } from "../metadata/records.ts";
import { forgetRestored, replaceShortLeader } from "./restores.ts";
import { unknownTopic } from "../metadata/topic_names.ts";
import { createTopic, deleteRecords, deleteTopic, growTopic } from "./topics.ts";
import { alterUser, createAcls, deleteAcls, setAdmin } from "./users.ts";
import { raiseVersion } from "./version.ts";
import { adjustVoters, finishFormation } from "./voters.ts";

export function decide(image: Image, command: Command, circumstances: Circumstances): Draft {
  const draft = new Draft(image, circumstances);
  carryOut(draft, command);
  raiseVersion(draft);
  draft.changePartitions((state, context) =>
    forgetRestored(draft, settle(draft, finishReassignment(draft, state, context), context))
  );
  return draft;
}

function carryOut(draft: Draft, command: Command): void {
  switch (command.kind) {
    case "register":
      return register(draft, command);
    case "stop":
      return stop(draft, command.nodeId, command.incarnation);
    case "standDown":
      return standDown(draft, command);
    case "logsOffline":
      return logsOffline(draft, command);
    case "logsOnline":
      return logsOnline(draft, command);
    case "deleteRecords":
      return deleteRecords(draft, command);
    case "uplink":
      return noteUplink(draft, command);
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
  repair(draft);
  if (draft.circumstances.rebalancesLeaders) {
    draft.changePartitions((state) =>
      draft.presence(state.replicas[0]).isSteady ? electPreferred(draft, state) : state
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
  const topic = draft.image.topics.get(target.topic);
  if (!topic) throw unknownTopic(target.topic);
  draft.add({ kind: "topicOverrides", topicId: topic.id, overrides: change(topic.overrides) });
}
