/**
 * A group under Kafka's classic protocol, as a state machine without I/O. Each method is an event. Afterwards the
 * driver performs `takeEffects()`, and calls `tick` once `nextDeadlineMs` has come.
 *
 *     Empty ──join──▶ PreparingRebalance ──all joined──▶ CompletingRebalance ──assignment stored──▶ Stable
 *
 * Any change of members or subscriptions leads back to PreparingRebalance, and from there to Empty if nobody is left.
 * The log holds only generations that were completed, so another coordinator resumes from the last of those.
 */
import { ErrorCode, quote } from "../../../protocol/errors.ts";
import { NO_BYTES } from "../../../protocol/schema.ts";
import {
  type Claim,
  type Effect,
  joinRefusal,
  type JoinRequest,
  type JoinResponse,
  syncRefusal,
  type SyncRequest,
  type SyncResponse,
} from "./events.ts";
import {
  chooseProtocol,
  commonProtocols,
  CONSUMER_PROTOCOL_TYPE,
  isSameOffer,
  type Offer,
  offerOf,
  subscribedTopics,
} from "./protocols.ts";
import type { StoredGroup } from "./records.ts";
import {
  type Identity,
  type Member,
  renameInstance,
  restoreMember,
  Roster,
  sessionDeadlineMs,
  storeMember,
  type Ticket,
  weightOf,
} from "./roster.ts";

type GroupState = "Empty" | "PreparingRebalance" | "CompletingRebalance" | "Stable";

export interface GroupRules {
  readonly maxSize: number;
  /** How long an empty group waits for further members after each one that joins. */
  readonly initialDelayMs: number;
  /** Returns text that it never returned before, on any broker. */
  uniqueSuffix(): string;
}

/** Keeps a member id within a Kafka string, however long the client id. No valid instance id is cut. */
const MAX_ID_PREFIX_LENGTH = 255;

export class ClassicGroup {
  readonly #rules: GroupRules;
  readonly #roster = new Roster();
  readonly #effects: Effect[] = [];
  #state: GroupState = "Empty";
  #generation = 0;
  #protocolType = "";
  #protocol: string | null = null;
  #leaderId: string | null = null;
  /** Until when members may join (in PreparingRebalance) or sync (after it). */
  #phaseDeadlineMs = Infinity;
  /** Set during the initial delay: the latest that further members can put off the first generation. */
  #gatherLimitMs: number | undefined;
  /** The group's last record in the log, and the last that is known to be committed. */
  #appended: StoredGroup | undefined;
  #committed: StoredGroup | undefined;
  #isStoringAssignment = false;

  constructor(rules: GroupRules) {
    this.#rules = rules;
  }

  /** Every member starts a fresh session, and carries on without a rebalance. */
  static restore(stored: StoredGroup, rules: GroupRules, nowMs: number): ClassicGroup {
    const group = new ClassicGroup(rules);
    group.#appended = group.#committed = stored;
    group.#state = stored.members.length > 0 ? "Stable" : "Empty";
    group.#generation = stored.generation;
    group.#protocolType = stored.protocolType;
    group.#protocol = stored.protocol;
    group.#leaderId = stored.leader;
    for (const member of stored.members) group.#roster.add(restoreMember(member, stored.protocol!, nowMs));
    if (stored.members.length > rules.maxSize) group.#rebalance("it is larger than group.max.size", nowMs);
    return group;
  }

  get state(): GroupState {
    return this.#state;
  }

  get protocolType(): string {
    return this.#protocolType;
  }

  /** Has no members and expects none. */
  get isVacant(): boolean {
    return this.#roster.size === 0 && this.#roster.pending.size === 0;
  }

  get heldBytes(): number {
    return this.#roster.heldBytes;
  }

  /** What the member that a request names weighs already. */
  weightOf({ memberId, groupInstanceId }: Identity): number {
    const member = this.#roster.instance(groupInstanceId) ?? this.#roster.get(memberId);
    return member ? weightOf(member) : 0;
  }

  get assignedBytes(): number {
    return this.#roster.all().reduce((sum, { assignment }) => sum + assignment.length, 0);
  }

  get mayBeInLog(): boolean {
    return this.#appended !== undefined;
  }

  /** `heartbeat` and `admitCommit` only ever put this off and have no effects, so no driver work follows them. */
  get nextDeadlineMs(): number {
    const members = this.#roster.all();
    return [...members.map(sessionDeadlineMs), ...this.#roster.pending.values()].reduce(
      (earliest, deadlineMs) => Math.min(earliest, deadlineMs),
      members.some((member) => member.isIdUnsaved) ? Infinity : this.#phaseDeadlineMs,
    );
  }

  takeEffects(): Effect[] {
    return this.#effects.splice(0);
  }

  join(request: JoinRequest, ticket: Ticket, nowMs: number): void {
    const refuse = (errorCode: ErrorCode, memberId = request.memberId) => {
      this.#effects.push({ kind: "answerJoin", ticket, response: joinRefusal(errorCode, memberId) });
    };
    const hasId = request.memberId !== "";
    const isStatic = request.groupInstanceId !== null;
    const isPending = !isStatic && this.#roster.pending.has(request.memberId);
    const incumbent = hasId && !isPending
      ? this.#roster.identify(request)
      : this.#roster.instance(request.groupInstanceId);
    if (typeof incumbent === "number") return refuse(incumbent);

    const offer = offerOf(request.protocols);
    const others = this.#roster.all().filter((member) => member !== incumbent);
    if (!this.#isCompatible(request.protocolType, offer, others.filter((member) => !member.isOfferPartial))) {
      refuse(ErrorCode.InconsistentGroupProtocol);
    } else if (!this.#isCompatible(request.protocolType, offer, others)) {
      // Clients take a mismatch for fatal, so make sure of it first.
      this.#rebalance("it must learn again which protocols its members support", nowMs);
      refuse(ErrorCode.CoordinatorLoadInProgress);
    } else if (others.length >= this.#rules.maxSize) {
      this.#roster.pending.delete(request.memberId);
      if (incumbent) this.#expel(incumbent, "does not fit within group.max.size", nowMs);
      refuse(ErrorCode.GroupMaxSizeReached, "");
    } else if (hasId && incumbent) {
      this.#rejoin(incumbent, request, offer, ticket, nowMs);
    } else if (!hasId && !isStatic && request.canRetryWithId) {
      const memberId = this.#newMemberId(request);
      this.#roster.promise(memberId, nowMs + request.sessionTimeoutMs);
      refuse(ErrorCode.MemberIdRequired, memberId);
    } else {
      this.#enrol(incumbent, request, offer, ticket, nowMs);
    }
    this.#advanceJoinPhase(nowMs);
  }

  /** The client hung up on a parked request. If that was its first join, it may never learn its id: forget it. */
  abandon(ticket: Ticket, nowMs: number): void {
    const member = this.#roster.all().find((member) => member.parkedJoin === ticket);
    if (member?.isNew) this.#expel(member, "hung up while joining", nowMs);
    this.#advanceJoinPhase(nowMs);
  }

  sync(request: SyncRequest, ticket: Ticket, nowMs: number): void {
    const refuse = (errorCode: ErrorCode) => {
      this.#effects.push({ kind: "answerSync", ticket, response: syncRefusal(errorCode) });
    };
    const member = this.#hearFrom(request, nowMs);
    if (typeof member === "number") return refuse(member);
    if (
      (request.protocolType ?? this.#protocolType) !== this.#protocolType ||
      (request.protocolName ?? this.#protocol) !== this.#protocol
    ) return refuse(ErrorCode.InconsistentGroupProtocol);
    if (this.#state === "PreparingRebalance") return refuse(ErrorCode.RebalanceInProgress);

    this.#answerSync(member, syncRefusal(ErrorCode.RebalanceInProgress), nowMs);
    member.parkedSync = ticket;
    member.owesSync = false;
    if (this.#state === "Stable") this.#answerSync(member, this.#assignmentOf(member), nowMs);
    else if (member.memberId === this.#leaderId && !this.#isStoringAssignment) this.#assign(request.assignments);
  }

  heartbeat(claim: Claim, nowMs: number): ErrorCode {
    const member = this.#hearFrom(claim, nowMs);
    if (typeof member === "number") return member;
    return this.#state === "PreparingRebalance" ? ErrorCode.RebalanceInProgress : ErrorCode.None;
  }

  /** Returns a code for each leaver. An admin client names a static member by its instance id alone. */
  leave(leavers: readonly Identity[], nowMs: number): ErrorCode[] {
    const codes = leavers.map((leaver) => {
      if (this.#roster.pending.delete(leaver.memberId)) return ErrorCode.None;
      const member = leaver.memberId === ""
        ? this.#roster.instance(leaver.groupInstanceId) ?? ErrorCode.UnknownMemberId
        : this.#roster.identify(leaver);
      if (typeof member === "number") return member;
      this.#expel(member, "left", nowMs);
      return ErrorCode.None;
    });
    this.#advanceJoinPhase(nowMs);
    return codes;
  }

  /** Members may still commit while a rebalance is prepared: that is when they hand over their partitions. */
  admitCommit(claim: Claim, nowMs: number, isTransactional = false): ErrorCode {
    // A producer that is given only the group's id cannot name a member.
    if (claim.generationId < 0 && (this.#state === "Empty" || (isTransactional && !claim.memberId))) {
      return ErrorCode.None;
    }
    const member = this.#hearFrom(claim, nowMs);
    if (typeof member === "number") return member;
    return this.#state === "CompletingRebalance" && !isTransactional ? ErrorCode.RebalanceInProgress : ErrorCode.None;
  }

  tick(nowMs: number): void {
    for (const [memberId, deadlineMs] of this.#roster.pending) {
      if (deadlineMs <= nowMs) this.#roster.pending.delete(memberId);
    }
    const isSyncOver = this.#state !== "PreparingRebalance" && this.#phaseDeadlineMs <= nowMs;
    if (isSyncOver) this.#phaseDeadlineMs = Infinity;
    for (const member of this.#roster.all()) {
      if (sessionDeadlineMs(member) <= nowMs) this.#expel(member, "sent no heartbeat in time", nowMs);
      else if (isSyncOver && member.owesSync) this.#expel(member, "did not ask for its assignment in time", nowMs);
    }
    this.#advanceJoinPhase(nowMs);
  }

  /** Tells which topics the members may be reading. Undefined where they are not consumers, so that we cannot know. */
  subscription(): ((topic: string) => boolean) | undefined {
    if (this.#state !== "Empty" && this.#protocolType !== CONSUMER_PROTOCOL_TYPE) return undefined;
    const topics = subscribedTopics(this.#offers());
    return (topic) => topics?.has(topic) ?? true;
  }

  describe() {
    const protocol = this.#state === "Stable" ? this.#protocol : null;
    return {
      groupState: this.#state,
      protocolType: this.#protocolType,
      protocolData: protocol ?? "",
      members: this.#roster.all().map(({ memberId, groupInstanceId, clientId, clientHost, offer, assignment }) => ({
        memberId,
        groupInstanceId,
        clientId,
        clientHost,
        memberMetadata: protocol === null ? NO_BYTES : offer.get(protocol)!,
        memberAssignment: assignment,
      })),
    };
  }

  /** Upholds that some protocol is supported by every member. */
  #isCompatible(protocolType: string, offer: Offer, others: readonly Member[]): boolean {
    if (protocolType === "" || (this.#state !== "Empty" && protocolType !== this.#protocolType)) return false;
    return commonProtocols([offer, ...others.map((member) => member.offer)]).length > 0;
  }

  #newMemberId({ groupInstanceId, clientId }: JoinRequest): string {
    const prefix = (groupInstanceId ?? clientId).slice(0, MAX_ID_PREFIX_LENGTH).toWellFormed();
    return `${prefix}-${this.#rules.uniqueSuffix()}`;
  }

  /** Adds a member. A static one that has restarted takes over from its `predecessor`, which is fenced. */
  #enrol(predecessor: Member | undefined, request: JoinRequest, offer: Offer, ticket: Ticket, nowMs: number): void {
    const member: Member = {
      memberId: request.memberId || this.#newMemberId(request),
      groupInstanceId: request.groupInstanceId,
      clientId: request.clientId,
      clientHost: request.clientHost,
      sessionTimeoutMs: request.sessionTimeoutMs,
      rebalanceTimeoutMs: request.rebalanceTimeoutMs,
      offer,
      assignment: predecessor?.assignment ?? NO_BYTES,
      lastSeenMs: nowMs,
      parkedJoin: ticket,
      isNew: !predecessor || predecessor.isNew,
    };
    const formerLeaderId = this.#leaderId;
    if (predecessor) this.#remove(predecessor, ErrorCode.FencedInstanceId, nowMs);
    if (predecessor?.memberId === formerLeaderId) this.#leaderId = member.memberId;
    this.#roster.add(member);
    this.#protocolType = request.protocolType;

    if (!predecessor || this.#state !== "Stable" || chooseProtocol(this.#offers()) !== this.#protocol) {
      this.#rebalance(`${quote(member.memberId)} joined`, nowMs);
    }
    if (this.#gatherLimitMs !== undefined) {
      this.#phaseDeadlineMs = Math.min(nowMs + this.#rules.initialDelayMs, this.#gatherLimitMs);
    }
    this.#saveStaticId(member, () => {
      const response = this.#generationFor(member);
      if (member.memberId !== this.#leaderId) return response;
      // Any assignment that it made now would be ignored. An older client is just not told that it leads.
      return request.canSkipAssignment
        ? { ...response, skipAssignment: true }
        : { ...response, leader: formerLeaderId!, members: [] };
    });
  }

  /**
   * Holds back a static member's new id until the log has it too. Otherwise the next coordinator would take the member
   * for a stale copy of its predecessor and fence it, which clients treat as fatal.
   */
  #saveStaticId(member: Member, responseIfStable: () => JoinResponse): void {
    const stored = this.#appended;
    if (!stored || member.groupInstanceId === null) return;
    const renamed = this.#state === "Stable" ? this.#snapshot() : renameInstance(stored, member);
    // A record without the instance settles the matter only once committed: the one before it may have the instance.
    if (renamed === this.#committed) return;
    member.isIdUnsaved = true;
    this.#store(renamed, (errorCode, nowMs) => {
      member.isIdUnsaved = false;
      if (errorCode !== ErrorCode.None) this.#answerJoin(member, joinRefusal(errorCode, ""), nowMs);
      else if (this.#state === "Stable") this.#answerJoin(member, responseIfStable(), nowMs);
      this.#advanceJoinPhase(nowMs);
    });
  }

  #rejoin(member: Member, request: JoinRequest, offer: Offer, ticket: Ticket, nowMs: number): void {
    this.#answerJoin(member, joinRefusal(ErrorCode.RebalanceInProgress, member.memberId), nowMs);
    member.parkedJoin = ticket;
    member.isOfferPartial = false;
    // A leader rejoins when it sees a change that is not in any offer, such as added partitions.
    const wantsRebalance = this.#state === "Stable" && member.memberId === this.#leaderId;
    if (this.#state !== "PreparingRebalance" && !wantsRebalance && isSameOffer(member.offer, offer)) {
      return this.#answerJoin(member, this.#generationFor(member), nowMs);
    }
    member.offer = offer;
    member.sessionTimeoutMs = request.sessionTimeoutMs;
    member.rebalanceTimeoutMs = request.rebalanceTimeoutMs;
    this.#rebalance(`${quote(member.memberId)} rejoined`, nowMs);
  }

  /** Opens the join phase, unless it is open. Every event that calls this ends with `#advanceJoinPhase`. */
  #rebalance(reason: string, nowMs: number): void {
    if (this.#state === "PreparingRebalance") return;
    for (const member of this.#roster.all()) {
      this.#answerSync(member, syncRefusal(ErrorCode.RebalanceInProgress), nowMs);
    }
    this.#phaseDeadlineMs = nowMs + this.#rebalanceTimeoutMs();
    if (this.#state === "Empty") this.#gatherLimitMs = this.#phaseDeadlineMs;
    this.#state = "PreparingRebalance";
    this.#isStoringAssignment = false;
    this.#report(`is rebalancing because ${reason}`);
  }

  #advanceJoinPhase(nowMs: number): void {
    if (this.#state !== "PreparingRebalance") return;
    const members = this.#roster.all();
    if (members.some((member) => member.isIdUnsaved)) return;
    const joined = members.filter((member) => member.parkedJoin !== undefined);
    const absent = members.filter((member) => member.parkedJoin === undefined);
    if (joined.length > 0 && this.#phaseDeadlineMs === Infinity) {
      this.#phaseDeadlineMs = nowMs + this.#rebalanceTimeoutMs();
    }
    const expectsMore = absent.length > 0 || this.#roster.pending.size > 0 || this.#gatherLimitMs !== undefined;
    if (members.length > 0 && expectsMore && nowMs < this.#phaseDeadlineMs) return;

    this.#phaseDeadlineMs = Infinity;
    this.#gatherLimitMs = undefined;
    for (const member of absent) {
      if (member.groupInstanceId === null) this.#expel(member, "did not rejoin in time", nowMs);
    }
    const leader = joined.find((member) => member.memberId === this.#leaderId) ?? joined.at(0);
    if (leader) this.#startGeneration(leader, nowMs);
    else if (this.#roster.size === 0) this.#becomeEmpty();
    // Otherwise only absent static members remain. The phase starts over when one returns.
  }

  #startGeneration(leader: Member, nowMs: number): void {
    this.#state = "CompletingRebalance";
    this.#generation++;
    this.#leaderId = leader.memberId;
    this.#protocol = chooseProtocol(this.#offers());
    this.#phaseDeadlineMs = nowMs + this.#rebalanceTimeoutMs();
    for (const member of this.#roster.all()) {
      member.isNew = false;
      member.owesSync = true;
      this.#answerJoin(member, this.#generationFor(member), nowMs);
    }
  }

  #becomeEmpty(): void {
    this.#state = "Empty";
    this.#generation++;
    this.#leaderId = null;
    this.#protocol = null;
    // Should this fail, the next coordinator finds members that never send a heartbeat, and expires them again.
    this.#store(this.#snapshot(), () => {});
  }

  #assign(assignments: SyncRequest["assignments"]): void {
    const byMember = new Map(assignments.map(({ memberId, assignment }) => [memberId, assignment]));
    for (const member of this.#roster.all()) member.assignment = byMember.get(member.memberId) ?? NO_BYTES;
    const generation = this.#generation;
    this.#isStoringAssignment = true;
    this.#store(this.#snapshot(), (errorCode, nowMs) => {
      if (this.#state !== "CompletingRebalance" || this.#generation !== generation) return;
      const isStored = errorCode === ErrorCode.None;
      for (const member of this.#roster.all()) {
        this.#answerSync(member, isStored ? this.#assignmentOf(member) : syncRefusal(errorCode), nowMs);
      }
      if (!isStored) return this.#rebalance("its assignment could not be stored", nowMs);
      this.#state = "Stable";
      this.#report(`is stable in generation ${generation} with ${this.#roster.size} member(s)`);
    });
  }

  /** Checks a claim, and counts a true one as a heartbeat. */
  #hearFrom(claim: Claim, nowMs: number): Member | ErrorCode {
    const member = this.#roster.identify(claim);
    if (typeof member === "number") return member;
    if (claim.generationId !== this.#generation) return ErrorCode.IllegalGeneration;
    member.lastSeenMs = nowMs;
    return member;
  }

  #expel(member: Member, cause: string, nowMs: number): void {
    this.#remove(member, ErrorCode.UnknownMemberId, nowMs);
    this.#report(`lost ${quote(member.memberId)}, which ${cause}`);
    this.#rebalance("it lost a member", nowMs);
  }

  #remove(member: Member, errorCode: ErrorCode, nowMs: number): void {
    this.#answerJoin(member, joinRefusal(errorCode, member.memberId), nowMs);
    this.#answerSync(member, syncRefusal(errorCode), nowMs);
    this.#roster.remove(member);
  }

  /** Answers the member's parked join, if it has one. */
  #answerJoin(member: Member, response: JoinResponse, nowMs: number): void {
    if (member.parkedJoin === undefined) return;
    this.#effects.push({ kind: "answerJoin", ticket: member.parkedJoin, response });
    member.parkedJoin = undefined;
    member.lastSeenMs = nowMs;
  }

  /** Answers the member's parked sync, if it has one. */
  #answerSync(member: Member, response: SyncResponse, nowMs: number): void {
    if (member.parkedSync === undefined) return;
    this.#effects.push({ kind: "answerSync", ticket: member.parkedSync, response });
    member.parkedSync = undefined;
    member.lastSeenMs = nowMs;
  }

  #generationFor({ memberId }: Member): JoinResponse {
    return {
      errorCode: ErrorCode.None,
      generationId: this.#generation,
      protocolType: this.#protocolType,
      protocolName: this.#protocol,
      leader: this.#leaderId!,
      memberId,
      members: (memberId === this.#leaderId ? this.#roster.all() : []).map((member) => ({
        memberId: member.memberId,
        groupInstanceId: member.groupInstanceId,
        metadata: member.offer.get(this.#protocol!)!,
      })),
    };
  }

  #assignmentOf({ assignment }: Member): SyncResponse {
    return { errorCode: ErrorCode.None, protocolType: this.#protocolType, protocolName: this.#protocol, assignment };
  }

  #snapshot(): StoredGroup {
    return {
      protocolType: this.#protocolType,
      generation: this.#generation,
      protocol: this.#protocol,
      leader: this.#leaderId,
      members: this.#roster.all().map((member) => storeMember(member, this.#protocol!)),
    };
  }

  #store(group: StoredGroup, onStored: (errorCode: ErrorCode, nowMs: number) => void): void {
    this.#effects.push({
      kind: "store",
      group,
      onAppended: () => this.#appended = group,
      onStored: (errorCode, nowMs) => {
        if (errorCode === ErrorCode.None) this.#committed = group;
        onStored(errorCode, nowMs);
      },
    });
  }

  #report(message: string): void {
    this.#effects.push({ kind: "report", message });
  }

  #offers(): Offer[] {
    return this.#roster.all().map((member) => member.offer);
  }

  #rebalanceTimeoutMs(): number {
    return this.#roster.all().reduce((longest, member) => Math.max(longest, member.rebalanceTimeoutMs), 0);
  }
}
