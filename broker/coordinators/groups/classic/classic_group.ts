/**
 * A group under Kafka's classic protocol, as a state machine without I/O. Each method is an event. Afterwards the
 * manager performs `takeEffects()`, and calls `tick` once `nextDeadlineMs` has come.
 *
 *     Empty ──join──▶ PreparingRebalance ──all joined──▶ CompletingRebalance ──assignment stored──▶ Stable
 *
 * Any change of members or subscriptions leads back to PreparingRebalance, and from there to Empty if nobody is left.
 * The log holds only generations that were completed, so another coordinator resumes from the last of those.
 */
import { ErrorCode, quote } from "../../../../protocol/errors.ts";
import { NO_BYTES } from "../../../../protocol/schema.ts";
import { CONSUMER_PROTOCOL_TYPE, type Group, type MemberGeneration, type MemberIdentity } from "../group.ts";
import {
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
  isSameProtocols,
  type Protocols,
  protocolsOf,
  subscribedTopics,
} from "./protocols.ts";
import type { StoredGroup } from "./records.ts";
import {
  bytesOf,
  type Member,
  Members,
  newMemberId,
  renameInstance,
  restoreMember,
  sessionDeadlineMs,
  storeMember,
  type Ticket,
} from "./members.ts";

type GroupState = "Empty" | "PreparingRebalance" | "CompletingRebalance" | "Stable";

export interface ClassicGroupConfig {
  readonly maxSize: number;
  /** How long an empty group waits for further members after each one that joins. */
  readonly initialDelayMs: number;
  /** Returns text that it never returned before, on any broker. */
  uniqueSuffix(): string;
}

export class ClassicGroup implements Group {
  readonly type = "classic";
  readonly #config: ClassicGroupConfig;
  readonly #members = new Members();
  readonly #effects: Effect[] = [];
  #state: GroupState = "Empty";
  #generation = 0;
  #protocolType = "";
  #protocol: string | null = null;
  #leaderId: string | null = null;
  /** Until when members may join (in PreparingRebalance) or sync (after it). */
  #phaseDeadlineMs = Infinity;
  /** Set during the initial delay: the latest that further members can put off the first generation. */
  #initialDelayLimitMs: number | undefined;
  /** The group's last record in the log, and the last that is known to be committed. */
  #appended: StoredGroup | undefined;
  #committed: StoredGroup | undefined;
  #isStoringAssignment = false;

  constructor(config: ClassicGroupConfig) {
    this.#config = config;
  }

  /** Every member starts a fresh session, and carries on without a rebalance unless the group was just downgraded. */
  static restore(stored: StoredGroup, config: ClassicGroupConfig, nowMs: number): ClassicGroup {
    const group = new ClassicGroup(config);
    group.#appended = group.#committed = stored;
    group.#state = stored.members.length > 0 ? "Stable" : "Empty";
    group.#generation = stored.generation;
    group.#protocolType = stored.protocolType;
    group.#protocol = stored.protocol;
    group.#leaderId = stored.leader;
    for (const member of stored.members) group.#members.add(restoreMember(member, stored.protocol!, nowMs));
    if (stored.members.length > config.maxSize) group.#rebalance("it is larger than group.max.size", nowMs);
    if (stored.members.length > 0 && stored.leader === null) group.#rebalance("it has no leader", nowMs);
    return group;
  }

  get generation(): number {
    return this.#generation;
  }

  get state(): GroupState {
    return this.#state;
  }

  get protocolType(): string {
    return this.#protocolType;
  }

  get hasNoMembers(): boolean {
    return this.#members.size === 0 && this.#members.pending.size === 0;
  }

  get heldBytes(): number {
    return this.#members.heldBytes;
  }

  /** How many bytes are already held for the member that a request names. */
  bytesOf({ memberId, groupInstanceId }: MemberIdentity): number {
    const member = this.#members.instance(groupInstanceId) ?? this.#members.get(memberId);
    return member ? bytesOf(member) : 0;
  }

  get assignedBytes(): number {
    return this.#members.all().reduce((sum, { assignment }) => sum + assignment.length, 0);
  }

  get mayBeInLog(): boolean {
    return this.#appended !== undefined;
  }

  /** `heartbeat` and `validateOffsetCommit` only ever postpone this and have no effects, so nothing need follow them. */
  get nextDeadlineMs(): number {
    if (this.hasNoMembers) return this.#phaseDeadlineMs;
    const members = this.#members.all();
    return [...members.map(sessionDeadlineMs), ...this.#members.pending.values()].reduce(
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
    const isPending = !isStatic && this.#members.pending.has(request.memberId);
    const existing = hasId && !isPending
      ? this.#members.identify(request)
      : this.#members.instance(request.groupInstanceId);
    if (typeof existing === "number") return refuse(existing);

    const protocols = protocolsOf(request.protocols);
    const others = this.#members.all().filter((member) => member !== existing);
    if (
      !this.#isCompatible(
        request.protocolType,
        protocols,
        others.filter((member) => !member.hasOnlyChosenProtocol),
      )
    ) {
      refuse(ErrorCode.InconsistentGroupProtocol);
    } else if (!this.#isCompatible(request.protocolType, protocols, others)) {
      // Clients treat a mismatch as fatal, so first have the restored members list all their protocols again.
      this.#rebalance("it must learn again which protocols its members support", nowMs);
      refuse(ErrorCode.CoordinatorLoadInProgress);
    } else if (others.length >= this.#config.maxSize) {
      this.#members.removePending(request.memberId);
      if (existing) this.#evict(existing, "does not fit within group.max.size", nowMs);
      refuse(ErrorCode.GroupMaxSizeReached, "");
    } else if (hasId && existing) {
      this.#rejoin(existing, request, protocols, ticket, nowMs);
    } else if (!hasId && !isStatic && request.canRetryWithId) {
      const memberId = newMemberId(request, this.#config.uniqueSuffix());
      this.#members.addPending(memberId, nowMs + request.sessionTimeoutMs);
      refuse(ErrorCode.MemberIdRequired, memberId);
    } else {
      this.#addMember(existing, request, protocols, ticket, nowMs);
    }
    this.#advanceJoinPhase(nowMs);
  }

  /** The client hung up while its join was waiting. If that was its first join, it may never learn its id: forget it. */
  abandon(ticket: Ticket, nowMs: number): void {
    const member = this.#members.all().find((member) => member.awaitingJoin === ticket);
    if (member?.isNew) this.#evict(member, "hung up while joining", nowMs);
    this.#advanceJoinPhase(nowMs);
  }

  sync(request: SyncRequest, ticket: Ticket, nowMs: number): void {
    const refuse = (errorCode: ErrorCode) => {
      this.#effects.push({ kind: "answerSync", ticket, response: syncRefusal(errorCode) });
    };
    const member = this.#validateMember(request, nowMs);
    if (typeof member === "number") return refuse(member);
    if (
      (request.protocolType ?? this.#protocolType) !== this.#protocolType ||
      (request.protocolName ?? this.#protocol) !== this.#protocol
    ) return refuse(ErrorCode.InconsistentGroupProtocol);
    if (this.#state === "PreparingRebalance") return refuse(ErrorCode.RebalanceInProgress);

    this.#answerSync(member, syncRefusal(ErrorCode.RebalanceInProgress), nowMs);
    member.awaitingSync = ticket;
    member.isSyncPending = false;
    if (this.#state === "Stable") this.#answerSync(member, this.#assignmentOf(member), nowMs);
    else if (member.memberId === this.#leaderId && !this.#isStoringAssignment) this.#assign(request.assignments);
  }

  heartbeat(sender: MemberGeneration, nowMs: number): ErrorCode {
    const member = this.#validateMember(sender, nowMs);
    if (typeof member === "number") return member;
    return this.#state === "PreparingRebalance" ? ErrorCode.RebalanceInProgress : ErrorCode.None;
  }

  /** Returns a code for each member that is named. An admin client names a static member by its instance id alone. */
  leave(leaving: readonly MemberIdentity[], nowMs: number): ErrorCode[] {
    const codes = leaving.map((identity) => {
      if (this.#members.removePending(identity.memberId)) return ErrorCode.None;
      const member = identity.memberId === ""
        ? this.#members.instance(identity.groupInstanceId) ?? ErrorCode.UnknownMemberId
        : this.#members.identify(identity);
      if (typeof member === "number") return member;
      this.#evict(member, "left", nowMs);
      return ErrorCode.None;
    });
    this.#advanceJoinPhase(nowMs);
    return codes;
  }

  /** Members may still commit while a rebalance is prepared: that is when they hand over their partitions. */
  validateOffsetCommit(sender: MemberGeneration, nowMs: number, isTransactional = false): ErrorCode {
    // A producer that is given only the group's id cannot name a member.
    if (sender.generationId < 0 && (this.#state === "Empty" || (isTransactional && !sender.memberId))) {
      return ErrorCode.None;
    }
    const member = this.#validateMember(sender, nowMs);
    if (typeof member === "number") return member;
    return this.#state === "CompletingRebalance" && !isTransactional ? ErrorCode.RebalanceInProgress : ErrorCode.None;
  }

  /** OffsetFetch names no member under this protocol. */
  validateOffsetFetch(): ErrorCode {
    return ErrorCode.None;
  }

  tick(nowMs: number): void {
    for (const [memberId, deadlineMs] of this.#members.pending) {
      if (deadlineMs <= nowMs) this.#members.removePending(memberId);
    }
    const isSyncOver = this.#state !== "PreparingRebalance" && this.#phaseDeadlineMs <= nowMs;
    if (isSyncOver) this.#phaseDeadlineMs = Infinity;
    for (const member of this.#members.all()) {
      if (sessionDeadlineMs(member) <= nowMs) this.#evict(member, "sent no heartbeat in time", nowMs);
      else if (isSyncOver && member.isSyncPending) this.#evict(member, "did not ask for its assignment in time", nowMs);
    }
    this.#advanceJoinPhase(nowMs);
  }

  /** The members have moved to a consumer group. Those that wait must join that, and no later event has any effect. */
  dissolve(nowMs: number): void {
    for (const member of this.#members.all()) this.#remove(member, ErrorCode.RebalanceInProgress, nowMs);
    this.#state = "Empty";
  }

  members(): Member[] {
    return this.#members.all();
  }

  subscription(): ((topic: string) => boolean) | undefined {
    if (this.#state !== "Empty" && this.#protocolType !== CONSUMER_PROTOCOL_TYPE) return undefined;
    const topics = subscribedTopics(this.#protocolsOfMembers());
    return (topic) => topics?.has(topic) ?? true;
  }

  describe() {
    const protocol = this.#state === "Stable" ? this.#protocol : null;
    return {
      groupState: this.#state,
      protocolType: this.#protocolType,
      protocolData: protocol ?? "",
      members: this.#members.all().map((
        { memberId, groupInstanceId, clientId, clientHost, protocols, assignment },
      ) => ({
        memberId,
        groupInstanceId,
        clientId,
        clientHost,
        memberMetadata: protocol === null ? NO_BYTES : protocols.get(protocol)!,
        memberAssignment: assignment,
      })),
    };
  }

  /** There must always be a protocol that every member supports. */
  #isCompatible(protocolType: string, protocols: Protocols, others: readonly Member[]): boolean {
    if (protocolType === "" || (this.#state !== "Empty" && protocolType !== this.#protocolType)) return false;
    return commonProtocols([protocols, ...others.map((member) => member.protocols)]).length > 0;
  }

  /** Adds a member. A static one that has restarted takes over from its `predecessor`, which is fenced. */
  #addMember(
    predecessor: Member | undefined,
    request: JoinRequest,
    protocols: Protocols,
    ticket: Ticket,
    nowMs: number,
  ): void {
    const member: Member = {
      memberId: request.memberId || newMemberId(request, this.#config.uniqueSuffix()),
      groupInstanceId: request.groupInstanceId,
      clientId: request.clientId,
      clientHost: request.clientHost,
      sessionTimeoutMs: request.sessionTimeoutMs,
      rebalanceTimeoutMs: request.rebalanceTimeoutMs,
      protocols,
      assignment: predecessor?.assignment ?? NO_BYTES,
      lastSeenMs: nowMs,
      awaitingJoin: ticket,
      isNew: !predecessor || predecessor.isNew,
    };
    const formerLeaderId = this.#leaderId;
    if (predecessor) this.#remove(predecessor, ErrorCode.FencedInstanceId, nowMs);
    if (predecessor?.memberId === formerLeaderId) this.#leaderId = member.memberId;
    this.#members.add(member);
    this.#protocolType = request.protocolType;

    if (!predecessor || this.#state !== "Stable" || chooseProtocol(this.#protocolsOfMembers()) !== this.#protocol) {
      this.#rebalance(`${quote(member.memberId)} joined`, nowMs);
    }
    if (this.#initialDelayLimitMs !== undefined) {
      this.#phaseDeadlineMs = Math.min(nowMs + this.#config.initialDelayMs, this.#initialDelayLimitMs);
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
    // If the last record lacks the instance, nothing need be written, but only once it is committed: an earlier one may have it.
    if (renamed === this.#committed) return;
    member.isIdUnsaved = true;
    this.#store(renamed, (errorCode, nowMs) => {
      member.isIdUnsaved = false;
      if (errorCode !== ErrorCode.None) this.#answerJoin(member, joinRefusal(errorCode, ""), nowMs);
      else if (this.#state === "Stable") this.#answerJoin(member, responseIfStable(), nowMs);
      this.#advanceJoinPhase(nowMs);
    });
  }

  #rejoin(member: Member, request: JoinRequest, protocols: Protocols, ticket: Ticket, nowMs: number): void {
    this.#answerJoin(member, joinRefusal(ErrorCode.RebalanceInProgress, member.memberId), nowMs);
    member.awaitingJoin = ticket;
    member.hasOnlyChosenProtocol = false;
    // A leader rejoins when it sees a change that is not in any member's metadata, such as added partitions.
    const wantsRebalance = this.#state === "Stable" && member.memberId === this.#leaderId;
    if (this.#state !== "PreparingRebalance" && !wantsRebalance && isSameProtocols(member.protocols, protocols)) {
      return this.#answerJoin(member, this.#generationFor(member), nowMs);
    }
    member.protocols = protocols;
    member.sessionTimeoutMs = request.sessionTimeoutMs;
    member.rebalanceTimeoutMs = request.rebalanceTimeoutMs;
    this.#rebalance(`${quote(member.memberId)} rejoined`, nowMs);
  }

  /** Opens the join phase, unless it is open. Every event that calls this ends with `#advanceJoinPhase`. */
  #rebalance(reason: string, nowMs: number): void {
    if (this.#state === "PreparingRebalance") return;
    for (const member of this.#members.all()) {
      this.#answerSync(member, syncRefusal(ErrorCode.RebalanceInProgress), nowMs);
    }
    this.#phaseDeadlineMs = nowMs + this.#rebalanceTimeoutMs();
    if (this.#state === "Empty") this.#initialDelayLimitMs = this.#phaseDeadlineMs;
    this.#state = "PreparingRebalance";
    this.#isStoringAssignment = false;
    this.#report(`is rebalancing because ${reason}`);
  }

  #advanceJoinPhase(nowMs: number): void {
    if (this.#state !== "PreparingRebalance") return;
    const members = this.#members.all();
    if (members.some((member) => member.isIdUnsaved)) return;
    const joined = members.filter((member) => member.awaitingJoin !== undefined);
    const absent = members.filter((member) => member.awaitingJoin === undefined);
    if (joined.length > 0 && this.#phaseDeadlineMs === Infinity) {
      this.#phaseDeadlineMs = nowMs + this.#rebalanceTimeoutMs();
    }
    const expectsMore = absent.length > 0 || this.#members.pending.size > 0 || this.#initialDelayLimitMs !== undefined;
    if (members.length > 0 && expectsMore && nowMs < this.#phaseDeadlineMs) return;

    this.#phaseDeadlineMs = Infinity;
    this.#initialDelayLimitMs = undefined;
    for (const member of absent) {
      if (member.groupInstanceId === null) this.#evict(member, "did not rejoin in time", nowMs);
    }
    const leader = joined.find((member) => member.memberId === this.#leaderId) ?? joined.at(0);
    if (leader) this.#startGeneration(leader, nowMs);
    else if (this.#members.size === 0) this.#becomeEmpty();
    // Otherwise only absent static members remain. The phase starts over when one returns.
  }

  #startGeneration(leader: Member, nowMs: number): void {
    this.#state = "CompletingRebalance";
    this.#generation++;
    this.#leaderId = leader.memberId;
    this.#protocol = chooseProtocol(this.#protocolsOfMembers());
    this.#phaseDeadlineMs = nowMs + this.#rebalanceTimeoutMs();
    for (const member of this.#members.all()) {
      member.isNew = false;
      member.isSyncPending = true;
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
    for (const member of this.#members.all()) member.assignment = byMember.get(member.memberId) ?? NO_BYTES;
    const generation = this.#generation;
    this.#isStoringAssignment = true;
    this.#store(this.#snapshot(), (errorCode, nowMs) => {
      if (this.#state !== "CompletingRebalance" || this.#generation !== generation) return;
      const isStored = errorCode === ErrorCode.None;
      for (const member of this.#members.all()) {
        this.#answerSync(member, isStored ? this.#assignmentOf(member) : syncRefusal(errorCode), nowMs);
      }
      if (!isStored) return this.#rebalance("its assignment could not be stored", nowMs);
      this.#state = "Stable";
      this.#report(`is stable in generation ${generation} with ${this.#members.size} member(s)`);
    });
  }

  /** Checks that a request is from a member of the current generation, and if so counts it as a heartbeat. */
  #validateMember(sender: MemberGeneration, nowMs: number): Member | ErrorCode {
    const member = this.#members.identify(sender);
    if (typeof member === "number") return member;
    if (sender.generationId !== this.#generation) return ErrorCode.IllegalGeneration;
    member.lastSeenMs = nowMs;
    return member;
  }

  #evict(member: Member, cause: string, nowMs: number): void {
    this.#remove(member, ErrorCode.UnknownMemberId, nowMs);
    this.#report(`lost ${quote(member.memberId)}, which ${cause}`);
    this.#rebalance("it lost a member", nowMs);
  }

  #remove(member: Member, errorCode: ErrorCode, nowMs: number): void {
    this.#answerJoin(member, joinRefusal(errorCode, member.memberId), nowMs);
    this.#answerSync(member, syncRefusal(errorCode), nowMs);
    this.#members.remove(member);
  }

  /** Answers the member's waiting join, if it has one. */
  #answerJoin(member: Member, response: JoinResponse, nowMs: number): void {
    if (member.awaitingJoin === undefined) return;
    this.#effects.push({ kind: "answerJoin", ticket: member.awaitingJoin, response });
    member.awaitingJoin = undefined;
    member.lastSeenMs = nowMs;
  }

  /** Answers the member's waiting sync, if it has one. */
  #answerSync(member: Member, response: SyncResponse, nowMs: number): void {
    if (member.awaitingSync === undefined) return;
    this.#effects.push({ kind: "answerSync", ticket: member.awaitingSync, response });
    member.awaitingSync = undefined;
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
      members: (memberId === this.#leaderId ? this.#members.all() : []).map((member) => ({
        memberId: member.memberId,
        groupInstanceId: member.groupInstanceId,
        metadata: member.protocols.get(this.#protocol!)!,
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
      members: this.#members.all().map((member) => storeMember(member, this.#protocol!)),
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

  #protocolsOfMembers(): Protocols[] {
    return this.#members.all().map((member) => member.protocols);
  }

  #rebalanceTimeoutMs(): number {
    return this.#members.all().reduce((longest, member) => Math.max(longest, member.rebalanceTimeoutMs), 0);
  }
}
