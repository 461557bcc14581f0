import type { RequestOf, ResponseInput } from "../../../../protocol/api.ts";
import { ErrorCode, KafkaError } from "../../../../protocol/errors.ts";
import type { shareGroupHeartbeatApi } from "../../../../protocol/messages/share_group_heartbeat.ts";
import { JOIN_EPOCH, LEAVE_EPOCH } from "../consumer/current_assignment.ts";
import { invalidityOfNames } from "../consumer/heartbeat.ts";
import type { ShareMember } from "./records.ts";

type Request = RequestOf<typeof shareGroupHeartbeatApi>;

/** A field that is null is the same as in the member's last heartbeat. */
export interface ShareHeartbeat extends Request {
  readonly clientId: string;
  readonly clientHost: string;
}

export type ShareHeartbeatResponse = ResponseInput<typeof shareGroupHeartbeatApi>;

export function checkShareHeartbeat(request: Request): void {
  const invalidity = invalidityOfNames({ ...request, instanceId: null }) ?? invalidityOfEpoch(request);
  if (invalidity) throw new KafkaError(ErrorCode.InvalidRequest, invalidity);
}

function invalidityOfEpoch({ memberEpoch, subscribedTopicNames }: Request): string | undefined {
  if (memberEpoch < LEAVE_EPOCH) return `${memberEpoch} is not a member epoch`;
  if (memberEpoch === JOIN_EPOCH && !subscribedTopicNames?.length) return "A member that joins must give topics";
}

/** The member as `heartbeat` describes it, with the epochs and the assignment that it had. */
export function describedMember(heartbeat: ShareHeartbeat, known: ShareMember | undefined): ShareMember {
  const { clientId, clientHost, subscribedTopicNames: names } = heartbeat;
  return {
    ...known ?? { memberEpoch: JOIN_EPOCH, previousEpoch: JOIN_EPOCH, assignment: [] },
    clientId,
    clientHost,
    rackId: heartbeat.rackId ?? known?.rackId ?? null,
    subscribedTopicNames: names ? [...new Set(names)].sort() : known?.subscribedTopicNames ?? [],
  };
}
