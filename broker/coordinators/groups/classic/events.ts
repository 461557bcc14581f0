/** What goes into a classic group's state machine, and what comes out. */
import type { RequestOf, ResponseInput } from "../../../../protocol/api.ts";
import type { ErrorCode } from "../../../../protocol/errors.ts";
import type { joinGroupApi } from "../../../../protocol/messages/join_group.ts";
import type { syncGroupApi } from "../../../../protocol/messages/sync_group.ts";
import { NO_BYTES } from "../../../../protocol/schema.ts";
import type { StoredGroup } from "./records.ts";
import type { Ticket } from "./members.ts";

export interface JoinRequest extends Omit<RequestOf<typeof joinGroupApi>, "reason"> {
  readonly clientId: string;
  readonly clientHost: string;
  /** The client understands MEMBER_ID_REQUIRED. */
  readonly canRetryWithId: boolean;
  /** The client can be told that it leads a generation whose assignment is already made. */
  readonly canSkipAssignment: boolean;
}

export type JoinResponse = ResponseInput<typeof joinGroupApi>;
export type SyncRequest = RequestOf<typeof syncGroupApi>;
export type SyncResponse = ResponseInput<typeof syncGroupApi>;

export interface StoreEffect {
  readonly kind: "store";
  readonly group: StoredGroup;
  /** Call before the next event, unless the log refused the record. */
  onAppended(): void;
  /** Call once the record is committed or has failed. This is an event, with effects of its own. */
  onStored(errorCode: ErrorCode, nowMs: number): void;
}

export type Effect =
  | { kind: "answerJoin"; ticket: Ticket; response: JoinResponse }
  | { kind: "answerSync"; ticket: Ticket; response: SyncResponse }
  | StoreEffect
  /** For the operator's log. Continues a sentence that starts with the group's name. */
  | { kind: "report"; message: string };

export function joinRefusal(errorCode: ErrorCode, memberId: string): JoinResponse {
  return { errorCode, memberId, protocolName: null, leader: "", members: [] };
}

export function syncRefusal(errorCode: ErrorCode): SyncResponse {
  return { errorCode, assignment: NO_BYTES };
}
