/** A member's heartbeat, and what can be wrong with one whatever the state of its group. */
import type { RequestOf, ResponseInput } from "../../../../protocol/api.ts";
import { ErrorCode, KafkaError, quote } from "../../../../protocol/errors.ts";
import type { consumerGroupHeartbeatApi } from "../../../../protocol/messages/consumer_group_heartbeat.ts";
import { isSameProtocols } from "../classic/protocols.ts";
import { protocolsOfMember } from "./classic_members.ts";
import { JOIN_EPOCH, STATIC_LEAVE_EPOCH } from "./current_assignment.ts";
import type { Member } from "./records.ts";
import type { Matcher } from "./subscriptions.ts";

const MAX_NAME_LENGTH = 255;
const MAX_SUBSCRIBED_NAMES = 10_000;

type Request = RequestOf<typeof consumerGroupHeartbeatApi>;

/** A field that is null, or -1, is the same as in the member's last heartbeat. */
export interface Heartbeat extends Request {
  readonly clientId: string;
  readonly clientHost: string;
  readonly principal: string;
  /** `subscribedTopicRegex`, compiled. */
  readonly matcher?: Matcher;
}

export type HeartbeatResponse = ResponseInput<typeof consumerGroupHeartbeatApi>;

export function checkHeartbeat(request: Request, assignors: readonly string[]): void {
  const invalidity = invalidityOfNames(request) ?? invalidityOf(request);
  if (invalidity) throw new KafkaError(ErrorCode.InvalidRequest, invalidity);
  if (request.serverAssignor !== null && !assignors.includes(request.serverAssignor)) {
    throw new KafkaError(
      ErrorCode.UnsupportedAssignor,
      `There is no assignor ${quote(request.serverAssignor)}; choose from ${assignors.join(", ")}`,
    );
  }
}

export function invalidityOfNames(
  request: Pick<Request, "groupId" | "memberId" | "instanceId" | "rackId" | "subscribedTopicNames">,
): string | undefined {
  const { groupId, memberId, instanceId, rackId, subscribedTopicNames: names } = request;
  for (const [field, text] of Object.entries({ groupId, memberId, instanceId, rackId })) {
    if (text?.trim() === "") return `${field} is empty`;
  }
  const long = [memberId, instanceId, rackId, ...names ?? []].find((text) => text && text.length > MAX_NAME_LENGTH);
  if (long) return `${quote(long)} is longer than ${MAX_NAME_LENGTH} characters`;
  if (names && names.length > MAX_SUBSCRIBED_NAMES) return `A member can name at most ${MAX_SUBSCRIBED_NAMES} topics`;
}

function invalidityOf(request: Request): string | undefined {
  const { memberEpoch, instanceId, subscribedTopicNames: names } = request;
  if (request.rebalanceTimeoutMs < -1) return "rebalanceTimeoutMs is negative";
  if (memberEpoch < STATIC_LEAVE_EPOCH) return `${memberEpoch} is not a member epoch`;
  if (memberEpoch === STATIC_LEAVE_EPOCH && instanceId === null) return "Only a static member can leave for a while";
  if (memberEpoch !== JOIN_EPOCH) return undefined;
  if (request.rebalanceTimeoutMs === -1) return "A member that joins must give its rebalance timeout";
  if (request.topicPartitions?.length !== 0) return "A member that joins must give an empty list of partitions";
  if (names === null && request.subscribedTopicRegex === null) {
    return "A member that joins must give topics or a pattern";
  }
}

/** The member as `heartbeat` describes it. One that joins says everything anew. */
export function describedMember(heartbeat: Heartbeat, known: Member | undefined): Member {
  const last = heartbeat.memberEpoch === JOIN_EPOCH ? undefined : known;
  const { subscribedTopicNames: names, rebalanceTimeoutMs } = heartbeat;
  return {
    instanceId: last?.instanceId ?? heartbeat.instanceId,
    rackId: heartbeat.rackId ?? last?.rackId ?? null,
    clientId: heartbeat.clientId,
    clientHost: heartbeat.clientHost,
    principal: heartbeat.principal,
    subscribedTopicNames: names ? [...new Set(names)].sort() : last?.subscribedTopicNames ?? [],
    subscribedTopicRegex: (heartbeat.subscribedTopicRegex ?? last?.subscribedTopicRegex) || null,
    rebalanceTimeoutMs: rebalanceTimeoutMs === -1 ? last!.rebalanceTimeoutMs : rebalanceTimeoutMs,
    serverAssignor: heartbeat.serverAssignor ?? last?.serverAssignor ?? null,
    classic: null,
  };
}

export function isSameSubscription(a: Member, b: Member): boolean {
  const [names, others] = [a.subscribedTopicNames, b.subscribedTopicNames];
  return a.subscribedTopicRegex === b.subscribedTopicRegex && a.serverAssignor === b.serverAssignor &&
    names.length === others.length && names.every((name, at) => name === others[at]);
}

export function isSameMember(a: Member, b: Member): boolean {
  return isSameSubscription(a, b) && a.rackId === b.rackId && a.clientId === b.clientId &&
    a.clientHost === b.clientHost && a.principal === b.principal && a.rebalanceTimeoutMs === b.rebalanceTimeoutMs &&
    a.classic?.sessionTimeoutMs === b.classic?.sessionTimeoutMs &&
    (!a.classic || isSameProtocols(protocolsOfMember(a), protocolsOfMember(b)));
}
