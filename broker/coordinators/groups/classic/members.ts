/** The members of a classic group, and its pending members: those that were given an id and have yet to join with it. */
import { ErrorCode } from "../../../../protocol/errors.ts";
import type { MemberIdentity } from "../group.ts";
import { LazyMap } from "../lazy_map.ts";
import type { Protocols } from "./protocols.ts";
import type { StoredGroup, StoredMember } from "./records.ts";

/** Past this, the oldest pending member is forgotten. It is told that its id is unknown, and asks again. */
export const MAX_PENDING_MEMBERS = 1000;

/** Keeps a member id within a Kafka string, however long the client id. No valid instance id is cut. */
const MAX_ID_PREFIX_LENGTH = 255;

/** The manager's name for a request that is answered by an effect. */
export type Ticket = number;

export interface Member extends MemberIdentity {
  readonly clientId: string;
  readonly clientHost: string;
  sessionTimeoutMs: number;
  rebalanceTimeoutMs: number;
  protocols: Protocols;
  assignment: Uint8Array;
  lastSeenMs: number;
  awaitingJoin?: Ticket;
  awaitingSync?: Ticket;
  /** Was restored from the log, which keeps only the chosen protocol, and has not rejoined since. */
  hasOnlyChosenProtocol?: boolean;
  /** Has not yet been part of a generation. */
  isNew?: boolean;
  /** Has not yet asked for its assignment in this generation. */
  isSyncPending?: boolean;
  /** The log still gives its instance to another member id. */
  isIdUnsaved?: boolean;
}

export function newMemberId(
  { groupInstanceId, clientId }: Pick<Member, "groupInstanceId" | "clientId">,
  uniqueSuffix: string,
): string {
  return `${(groupInstanceId ?? clientId).slice(0, MAX_ID_PREFIX_LENGTH).toWellFormed()}-${uniqueSuffix}`;
}

/** A member cannot send heartbeats while its connection waits for our reply. */
export function sessionDeadlineMs(member: Member): number {
  const isAwaitingReply = member.awaitingJoin !== undefined || member.awaitingSync !== undefined;
  return isAwaitingReply ? Infinity : member.lastSeenMs + member.sessionTimeoutMs;
}

/** Roughly what a member, a protocol or a pending member costs, apart from the text and bytes that its client chose. */
export const OVERHEAD_BYTES = 512;
/** For the tables and the timer of a group that has members. */
const ACTIVE_GROUP_BYTES = 1280;

export function bytesOf(
  { clientId, groupInstanceId, protocols }: Pick<Member, "clientId" | "groupInstanceId" | "protocols">,
): number {
  let bytes = OVERHEAD_BYTES + clientId.length + (groupInstanceId?.length ?? 0);
  for (const [name, metadata] of protocols) bytes += OVERHEAD_BYTES + name.length + metadata.length;
  return bytes;
}

export function storeMember(member: Member, protocol: string): StoredMember {
  return {
    memberId: member.memberId,
    groupInstanceId: member.groupInstanceId,
    clientId: member.clientId,
    clientHost: member.clientHost,
    rebalanceTimeout: member.rebalanceTimeoutMs,
    sessionTimeout: member.sessionTimeoutMs,
    subscription: member.protocols.get(protocol)!,
    assignment: member.assignment,
  };
}

export function restoreMember(stored: StoredMember, protocol: string, nowMs: number): Member {
  const { rebalanceTimeout, sessionTimeout, subscription, ...same } = stored;
  return {
    ...same,
    rebalanceTimeoutMs: rebalanceTimeout,
    sessionTimeoutMs: sessionTimeout,
    protocols: new Map([[protocol, subscription]]),
    hasOnlyChosenProtocol: true,
    lastSeenMs: nowMs,
  };
}

/** Gives a static member's place in `group` to its new id. Returns `group` itself if it has no such place. */
export function renameInstance(group: StoredGroup, { memberId, groupInstanceId }: MemberIdentity): StoredGroup {
  const former = group.members.find((member) => member.groupInstanceId === groupInstanceId);
  if (!former) return group;
  return {
    ...group,
    leader: group.leader === former.memberId ? memberId : group.leader,
    members: group.members.map((member) => member === former ? { ...former, memberId } : member),
  };
}

export class Members {
  readonly #members = new LazyMap<string, Member>();
  readonly #instances = new LazyMap<string, Member>();
  readonly #pending = new LazyMap<string, number>();

  get size(): number {
    return this.#members.size;
  }

  /** When each pending member lapses, by its id. */
  get pending(): ReadonlyMap<string, number> {
    return this.#pending;
  }

  get heldBytes(): number {
    if (this.#members.size + this.#pending.size === 0) return 0;
    return this.#members.values().reduce(
      (sum, member) => sum + bytesOf(member) + member.assignment.length,
      ACTIVE_GROUP_BYTES + this.#pending.size * OVERHEAD_BYTES,
    );
  }

  /** Oldest first. */
  all(): Member[] {
    return [...this.#members.values()];
  }

  get(memberId: string): Member | undefined {
    return this.#members.get(memberId);
  }

  instance(groupInstanceId: string | null): Member | undefined {
    return groupInstanceId === null ? undefined : this.#instances.get(groupInstanceId);
  }

  /** The member that a request names, or why there is none. */
  identify({ memberId, groupInstanceId }: MemberIdentity): Member | ErrorCode {
    const member = groupInstanceId === null ? this.get(memberId) : this.instance(groupInstanceId);
    if (!member) return ErrorCode.UnknownMemberId;
    return member.memberId === memberId ? member : ErrorCode.FencedInstanceId;
  }

  add(member: Member): void {
    this.#pending.delete(member.memberId);
    this.#members.set(member.memberId, member);
    if (member.groupInstanceId !== null) this.#instances.set(member.groupInstanceId, member);
  }

  remove(member: Member): void {
    this.#members.delete(member.memberId);
    if (member.groupInstanceId !== null) this.#instances.delete(member.groupInstanceId);
  }

  /** Returns whether there was such a pending member. */
  removePending(memberId: string): boolean {
    return this.#pending.delete(memberId);
  }

  /** For an id that is handed out with MEMBER_ID_REQUIRED. */
  addPending(memberId: string, deadlineMs: number): void {
    this.#pending.set(memberId, deadlineMs);
    if (this.#pending.size > MAX_PENDING_MEMBERS) this.#pending.delete(this.#pending.keys().next().value!);
  }
}
