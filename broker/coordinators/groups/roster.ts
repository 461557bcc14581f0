/** Who belongs to a classic group, and who has been promised a place in it. */
import { ErrorCode } from "../../../protocol/errors.ts";
import type { Offer } from "./protocols.ts";
import type { StoredGroup, StoredMember } from "./records.ts";

/** Past this, the oldest promise is withdrawn. Its holder is told that its id is unknown, and asks again. */
export const MAX_PENDING_MEMBERS = 1000;

/** The driver's name for a request that is answered by an effect. */
export type Ticket = number;

export interface Identity {
  readonly memberId: string;
  /** Set by a static member, which keeps its place across its own restarts. */
  readonly groupInstanceId: string | null;
}

export interface Member extends Identity {
  readonly clientId: string;
  readonly clientHost: string;
  sessionTimeoutMs: number;
  rebalanceTimeoutMs: number;
  offer: Offer;
  assignment: Uint8Array;
  lastSeenMs: number;
  parkedJoin?: Ticket;
  parkedSync?: Ticket;
  /** Was restored from the log, which keeps only the chosen protocol, and has not rejoined since. */
  isOfferPartial?: boolean;
  /** Has not yet been part of a generation. */
  isNew?: boolean;
  /** Has not yet asked for its assignment in this generation. */
  owesSync?: boolean;
  /** The log still gives its instance to another member id. */
  isIdUnsaved?: boolean;
}

/** A member cannot send heartbeats while we hold up its connection. */
export function sessionDeadlineMs(member: Member): number {
  const isParked = member.parkedJoin !== undefined || member.parkedSync !== undefined;
  return isParked ? Infinity : member.lastSeenMs + member.sessionTimeoutMs;
}

/** Roughly what a member, a protocol or a promise costs, apart from the text and bytes that its client chose. */
const OVERHEAD_BYTES = 256;

export function weightOf(
  { clientId, groupInstanceId, offer }: Pick<Member, "clientId" | "groupInstanceId" | "offer">,
): number {
  let bytes = OVERHEAD_BYTES + clientId.length + (groupInstanceId?.length ?? 0);
  for (const [name, metadata] of offer) bytes += OVERHEAD_BYTES + name.length + metadata.length;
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
    subscription: member.offer.get(protocol)!,
    assignment: member.assignment,
  };
}

export function restoreMember(stored: StoredMember, protocol: string, nowMs: number): Member {
  const { rebalanceTimeout, sessionTimeout, subscription, ...same } = stored;
  return {
    ...same,
    rebalanceTimeoutMs: rebalanceTimeout,
    sessionTimeoutMs: sessionTimeout,
    offer: new Map([[protocol, subscription]]),
    isOfferPartial: true,
    lastSeenMs: nowMs,
  };
}

/** Gives a static member's place in `group` to its new id. Returns `group` itself if it has no such place. */
export function renameInstance(group: StoredGroup, { memberId, groupInstanceId }: Identity): StoredGroup {
  const former = group.members.find((member) => member.groupInstanceId === groupInstanceId);
  if (!former) return group;
  return {
    ...group,
    leader: group.leader === former.memberId ? memberId : group.leader,
    members: group.members.map((member) => member === former ? { ...former, memberId } : member),
  };
}

export class Roster {
  readonly #members = new Map<string, Member>();
  readonly #instances = new Map<string, Member>();
  /** Ids that were handed out with MEMBER_ID_REQUIRED and not yet used, and when each lapses. */
  readonly pending = new Map<string, number>();

  get size(): number {
    return this.#members.size;
  }

  get heldBytes(): number {
    return this.#members.values().reduce(
      (sum, member) => sum + weightOf(member) + member.assignment.length,
      this.pending.size * OVERHEAD_BYTES,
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

  /** The member that a request speaks for, or why there is none. */
  identify({ memberId, groupInstanceId }: Identity): Member | ErrorCode {
    const member = groupInstanceId === null ? this.get(memberId) : this.instance(groupInstanceId);
    if (!member) return ErrorCode.UnknownMemberId;
    return member.memberId === memberId ? member : ErrorCode.FencedInstanceId;
  }

  add(member: Member): void {
    this.pending.delete(member.memberId);
    this.#members.set(member.memberId, member);
    if (member.groupInstanceId !== null) this.#instances.set(member.groupInstanceId, member);
  }

  remove(member: Member): void {
    this.#members.delete(member.memberId);
    if (member.groupInstanceId !== null) this.#instances.delete(member.groupInstanceId);
  }

  promise(memberId: string, deadlineMs: number): void {
    this.pending.set(memberId, deadlineMs);
    if (this.pending.size > MAX_PENDING_MEMBERS) this.pending.delete(this.pending.keys().next().value!);
  }
}
