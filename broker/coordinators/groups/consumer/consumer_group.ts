/**
 * A group under the consumer protocol of KIP-848, as a state machine without I/O. A change of members or topics raises
 * the group's epoch, the next heartbeat computes the target assignment for that epoch, and each member is reconciled
 * with it by its own heartbeats.
 *
 * A classic member is reconciled by its joins instead, which say what it owns. Its generation is its epoch, and its
 * heartbeats tell it to join whenever it has a step to take.
 *
 * Events are generators of `Steps`. Apart from the deadlines, state changes only by replaying appended records, and the
 * group is consistent after every step, so another coordinator can carry on from any of them.
 */
import { ErrorCode, KafkaError, quote } from "../../../../protocol/errors.ts";
import type { TopicIdPartition } from "../../../metadata/commands.ts";
import {
  CONSUMER_PROTOCOL_TYPE,
  type Group,
  type MemberGeneration,
  type MemberIdentity,
  type MemberSummary,
} from "../group.ts";
import type { MemberTiming } from "../../../metadata/group_config.ts";
import {
  joinRefusal,
  type JoinRequest,
  type JoinResponse,
  syncRefusal,
  type SyncRequest,
  type SyncResponse,
} from "../classic/events.ts";
import { MAX_PENDING_MEMBERS, newMemberId, OVERHEAD_BYTES } from "../classic/members.ts";
import { commonProtocols, type Protocols, protocolsOf } from "../classic/protocols.ts";
import { LazyMap } from "../lazy_map.ts";
import type { ShardMemory } from "../memory.ts";
import { type AssignorName, ASSIGNORS } from "./assignors.ts";
import { bytesOf, PARTITION_BYTES } from "./budget.ts";
import {
  classicAssignmentOf,
  consumerMemberOf,
  existingPartitions,
  protocolsOfMember,
  subscriptionIn,
} from "./classic_members.ts";
import {
  describedMember,
  type Heartbeat,
  type HeartbeatResponse,
  isSameMember,
  isSameSubscription,
} from "./heartbeat.ts";
import {
  assignmentAfterStaticLeave,
  assignmentEpochOf,
  type CurrentAssignment,
  isEpochValid,
  JOIN_EPOCH,
  LEAVE_EPOCH,
  MemberState,
  reconcile,
  type ReportedAssignment,
  STATIC_LEAVE_EPOCH,
  storeCurrentAssignment,
} from "./current_assignment.ts";
import type { ConsumerGroupMetadata } from "./group_metadata.ts";
import type { ConsumerRecord, Member } from "./records.ts";
import { byTopic, isSameSet, type PartitionKey, partitionKey, partitionKeysOf } from "./partition_keys.ts";
import { type Matcher, Subscriptions, type TopicDescriber } from "./subscriptions.ts";

/** How soon a member that waits for another's partitions asks again. */
export const EAGER_INTERVAL_MS = 100;
/** How soon an eviction that the log refused is tried again. */
const EVICTION_RETRY_MS = 1000;

/** As in Kafka, a group has this epoch before its first member comes. */
const UNJOINED_EPOCH = 1;

/** The manager appends each list of records as one batch and resumes, or abandons the event if the log refuses. */
export type Steps<Result = void> = Generator<readonly ConsumerRecord[], Result, void>;

export interface ConsumerGroupConfig extends TopicDescriber {
  readonly maxSize: number;
  /** Only what a member asks for can be refused. Topics that come or grow may exceed the share. */
  readonly memory: ShardMemory;
  timingOf(groupId: string): MemberTiming;
  /** The first serves groups whose members name none. */
  readonly assignors: readonly AssignorName[];
  /** Returns text that it never returned before, on any broker. */
  uniqueSuffix(): string;
  /** For the operator's log. `message` continues a sentence that starts with the group's name. */
  report(groupId: string, message: string): void;
}

export class ConsumerGroup implements Group {
  readonly type = "consumer";
  readonly protocolType = CONSUMER_PROTOCOL_TYPE;
  readonly subscriptions: Subscriptions;
  /**
   * By member id: when it must be heard from, and by when it must have given up what it is revoking. A classic
   * member has the second deadline also for a join or a sync that it owes.
   */
  readonly #deadlines = new LazyMap<string, { sessionMs: number; revocationMs: number }>();
  /** When each id lapses that a classic member was given, and has yet to join with. */
  readonly #pendingIds = new LazyMap<string, number>();
  /** Zero without members, so nothing need be refunded when the group is deleted or changes protocol. */
  #chargedBytes = 0;

  /** Members that are in the `metadata` already start a fresh session. */
  constructor(
    readonly id: string,
    readonly metadata: ConsumerGroupMetadata,
    private readonly config: ConsumerGroupConfig,
    nowMs: number,
  ) {
    this.subscriptions = new Subscriptions(metadata.members, config);
    for (const memberId of metadata.members.keys()) this.#restartDeadlines(memberId, nowMs);
    this.#charge();
  }

  get state(): "Empty" | "Assigning" | "Reconciling" | "Stable" {
    const { metadata } = this;
    if (this.hasNoMembers) return "Empty";
    if (metadata.targetEpoch < metadata.epoch) return "Assigning";
    const isReconciled = ({ epoch, state }: CurrentAssignment) =>
      epoch === metadata.epoch && state === MemberState.Stable;
    return metadata.members.keys().every((memberId) => isReconciled(metadata.currentAssignmentOf(memberId)))
      ? "Stable"
      : "Reconciling";
  }

  get hasNoMembers(): boolean {
    return this.metadata.members.size === 0;
  }

  /** The one that most members ask for. */
  get assignor(): AssignorName {
    const votes = Map.groupBy(this.metadata.members.values(), (member) => member.serverAssignor);
    const votesFor = (name: string) => votes.get(name)?.length ?? 0;
    return this.config.assignors.toSorted((a, b) => votesFor(b) - votesFor(a)).at(0) ?? "uniform";
  }

  get nextDeadlineMs(): number {
    return this.#deadlines.values().reduce(
      (earliest, due) => Math.min(earliest, due.sessionMs, due.revocationMs),
      Infinity,
    );
  }

  /** Throws `KafkaError`. Neither that nor the response may reach the member before the steps are committed. */
  *heartbeat(heartbeat: Heartbeat, nowMs: number): Steps<HeartbeatResponse> {
    const { memberId, memberEpoch: epoch, topicPartitions } = heartbeat;
    const existingId = this.#identify(heartbeat);
    if (epoch < JOIN_EPOCH) return yield* this.#leave(heartbeat, nowMs);

    const report = { epoch, owned: topicPartitions ? partitionKeysOf(topicPartitions) : undefined };
    const before = this.metadata.currentAssignmentOf(memberId);
    if (!isEpochValid(report, before)) {
      throw new KafkaError(
        ErrorCode.FencedMemberEpoch,
        `The member's epoch is ${before.epoch}, not ${epoch}; it must give up its partitions and rejoin`,
      );
    }
    const member = describedMember(heartbeat, this.metadata.members.get(existingId ?? memberId));
    yield* this.#addMember(memberId, member, existingId, heartbeat.matcher);
    if (this.#deadlines.has(memberId)) {
      this.#deadlines.get(memberId)!.sessionMs = nowMs + this.config.timingOf(this.id).sessionTimeoutMs;
    } else this.#restartDeadlines(memberId, nowMs);
    yield* this.#updateTargetAssignment();
    yield* this.#reconcile(memberId, report, nowMs);

    const after = this.metadata.currentAssignmentOf(memberId);
    // A client that may have missed a reply sends every field.
    const mayBeUnaware = !isSameSet(after.assigned, before.assigned) || epoch !== before.epoch ||
      heartbeat.rebalanceTimeoutMs !== -1;
    const { heartbeatIntervalMs } = this.config.timingOf(this.id);
    return {
      errorCode: ErrorCode.None,
      memberId,
      memberEpoch: after.epoch,
      heartbeatIntervalMs: after.state === MemberState.UnreleasedPartitions
        ? Math.min(EAGER_INTERVAL_MS, heartbeatIntervalMs)
        : heartbeatIntervalMs,
      assignment: mayBeUnaware ? { topicPartitions: byTopic(after.assigned.keys()) } : null,
    };
  }

  /** Throws `KafkaError`. Nobody is told to lead, as the coordinator assigns the partitions. */
  *joinClassic(request: JoinRequest, nowMs: number): Steps<JoinResponse> {
    const { metadata, config } = this;
    const refuse = (errorCode: ErrorCode) => joinRefusal(errorCode, "");
    if (request.protocolType !== this.protocolType) return refuse(ErrorCode.InconsistentGroupProtocol);
    const protocols = protocolsOf(request.protocols);
    const member = consumerMemberOf({ ...request, protocols });
    const existingId = this.#identifyJoiner(request, nowMs);
    if (typeof existingId === "number") return refuse(existingId);
    const mismatch = this.#checkProtocols(protocols, existingId);
    if (mismatch) return refuse(mismatch);
    if (existingId === undefined && metadata.members.size >= config.maxSize) {
      return refuse(ErrorCode.GroupMaxSizeReached);
    }
    const memberId = request.memberId || newMemberId(request, config.uniqueSuffix());
    if (request.memberId === "" && request.groupInstanceId === null && request.canRetryWithId) {
      this.#addPendingId(memberId, nowMs + request.sessionTimeoutMs);
      return joinRefusal(ErrorCode.MemberIdRequired, memberId);
    }

    this.#pendingIds.delete(memberId);
    // As in a classic group, a member that leaves out its instance id keeps it.
    const instanceId = metadata.members.get(memberId)?.instanceId ?? member.instanceId;
    yield* this.#addMember(memberId, { ...member, instanceId }, existingId);
    this.#restartDeadlines(memberId, nowMs);
    yield* this.#updateTargetAssignment();
    // It joins only once its callbacks have returned, so what it says that it owns is all that it owns.
    const owned = existingPartitions(subscriptionIn(protocols).owned, config.topics());
    yield* this.#reconcile(memberId, { epoch: JOIN_EPOCH, owned }, nowMs);
    this.#deadlines.get(memberId)!.revocationMs = nowMs + member.rebalanceTimeoutMs;
    return {
      errorCode: ErrorCode.None,
      generationId: metadata.currentAssignmentOf(memberId).epoch,
      protocolType: this.protocolType,
      protocolName: request.protocols[0].name,
      leader: "",
      memberId,
      members: [],
    };
  }

  syncClassic(request: SyncRequest, nowMs: number): SyncResponse {
    const member = this.#validateClassic(request, nowMs);
    if (typeof member === "number") return syncRefusal(member);
    const { protocolType } = this;
    const protocolName = request.protocolName ?? member.classic!.protocols[0].name;
    if ((request.protocolType ?? protocolType) !== protocolType || !protocolsOfMember(member).has(protocolName)) {
      return syncRefusal(ErrorCode.InconsistentGroupProtocol);
    }
    const { epoch, state, assigned } = this.metadata.currentAssignmentOf(request.memberId);
    // One that is revoking stays in its old epoch, and learns only here what it is to give up.
    if (state !== MemberState.UnrevokedPartitions && epoch < this.metadata.epoch) {
      return syncRefusal(ErrorCode.RebalanceInProgress);
    }
    this.#restartDeadlines(request.memberId, nowMs);
    const assignment = classicAssignmentOf(member, assigned.keys(), this.config.topics());
    return { errorCode: ErrorCode.None, protocolType, protocolName, assignment };
  }

  heartbeatClassic(sender: MemberGeneration, nowMs: number): ErrorCode {
    const member = this.#validateClassic(sender, nowMs);
    if (typeof member === "number") return member;
    if (!this.#mustRejoin(sender.memberId)) return ErrorCode.None;
    const due = this.#deadlines.get(sender.memberId)!;
    due.revocationMs = Math.min(due.revocationMs, nowMs + member.rebalanceTimeoutMs);
    return ErrorCode.RebalanceInProgress;
  }

  /** The records that take every member out of the log. */
  memberTombstones(): ConsumerRecord[] {
    return [...this.metadata.members.keys()].flatMap((memberId) => this.#removal(memberId));
  }

  /** For a group that is replaced while it has members. */
  refundMemory(): void {
    this.#charge(0);
  }

  /** For an admin client, which names a static member by its instance id alone. */
  *removeMember({ memberId, groupInstanceId }: MemberIdentity): Steps<{ errorCode: ErrorCode }> {
    const id = groupInstanceId === null ? memberId : this.metadata.idOfInstance(groupInstanceId);
    if (id === undefined || !this.metadata.members.has(id)) return { errorCode: ErrorCode.UnknownMemberId };
    if (memberId !== "" && memberId !== id) return { errorCode: ErrorCode.FencedInstanceId };
    yield* this.#evict(id, "was removed");
    return { errorCode: ErrorCode.None };
  }

  *tick(nowMs: number): Steps {
    for (const [memberId, deadlineMs] of this.#pendingIds) if (deadlineMs <= nowMs) this.#pendingIds.delete(memberId);
    this.#charge();
    const overdue: [memberId: string, cause: string][] = [];
    for (const [memberId, due] of this.#deadlines) {
      const missed = due.sessionMs <= nowMs ? "sessionMs" : due.revocationMs <= nowMs ? "revocationMs" : undefined;
      if (!missed) continue;
      const duty = this.metadata.members.get(memberId)!.classic ? "rejoin" : "give up partitions";
      overdue.push([memberId, missed === "sessionMs" ? "sent no heartbeat in time" : `did not ${duty} in time`]);
      due[missed] = nowMs + EVICTION_RETRY_MS;
    }
    for (const [memberId, cause] of overdue) yield* this.#evict(memberId, cause);
  }

  /**
   * A commit can cross a heartbeat that raises the member's epoch, and a transaction would abort over the refusal. So an
   * older epoch will do for partitions that the member has held ever since.
   */
  validateOffsetCommit(
    sender: MemberGeneration,
    _nowMs: number,
    isTransactional: boolean,
    partitions: readonly TopicIdPartition[],
  ): ErrorCode {
    const { memberId, generationId: epoch } = sender;
    // A producer that is given only the group's id cannot name a member.
    if (epoch < 0 && (this.hasNoMembers || (isTransactional && !memberId))) return ErrorCode.None;
    const member = this.metadata.members.get(memberId);
    if (!member) return this.#whyUnknown(sender);
    if (sender.predatesMemberEpochs && !member.classic) return ErrorCode.UnsupportedVersion;
    const current = this.metadata.currentAssignmentOf(memberId);
    const isHeldSince = ({ topicId, index }: TopicIdPartition) =>
      (assignmentEpochOf(current, partitionKey(topicId, index)) ?? Infinity) <= epoch;
    const isValid = epoch === current.epoch || (epoch < current.epoch && partitions.every(isHeldSince));
    if (isValid) return ErrorCode.None;
    return member.classic ? ErrorCode.IllegalGeneration : ErrorCode.StaleMemberEpoch;
  }

  validateOffsetFetch(memberId: string | null, epoch: number): ErrorCode {
    if (!memberId && epoch < 0) return ErrorCode.None;
    if (!memberId || !this.metadata.members.has(memberId)) return ErrorCode.UnknownMemberId;
    return epoch === this.metadata.currentAssignmentOf(memberId).epoch ? ErrorCode.None : ErrorCode.StaleMemberEpoch;
  }

  members(): MemberSummary[] {
    return Array.from(
      this.metadata.members,
      ([memberId, { clientId, clientHost }]) => ({ memberId, clientId, clientHost }),
    );
  }

  subscription(): (topic: string) => boolean {
    const names = new Set(this.metadata.members.values().flatMap((member) => this.subscriptions.namesOf(member)));
    return (topic) => names.has(topic);
  }

  /** Gives the id under which the sender is stored: its own, or that of the static member that it replaces. Undefined if new. */
  #identify({ memberId, memberEpoch, instanceId }: Heartbeat): string | undefined {
    const { metadata, config } = this;
    const member = metadata.members.get(memberId);
    const isJoining = memberEpoch === JOIN_EPOCH;
    if (member?.classic) throw new KafkaError(ErrorCode.UnknownMemberId, "That member uses the classic protocol");
    if (member && (member.instanceId === instanceId || (instanceId === null && !isJoining))) return memberId;

    const existingId = instanceId === null ? undefined : metadata.idOfInstance(instanceId);
    if (existingId !== undefined) {
      // A classic member that is static stops without a word.
      const isReleased = metadata.members.get(existingId)!.classic ||
        metadata.currentAssignmentOf(existingId).epoch === STATIC_LEAVE_EPOCH;
      if (isJoining && !member && isReleased) return existingId;
      throw new KafkaError(
        isJoining ? ErrorCode.UnreleasedInstanceId : ErrorCode.FencedInstanceId,
        `Instance ${quote(instanceId!)} belongs to member ${quote(existingId)} until that leaves or times out`,
      );
    }
    if (member) throw new KafkaError(ErrorCode.InvalidRequest, "A member cannot change its instance id");
    if (!isJoining) throw new KafkaError(ErrorCode.UnknownMemberId, `The group has no member ${quote(memberId)}`);
    if (metadata.members.size >= config.maxSize) {
      throw new KafkaError(
        ErrorCode.GroupMaxSizeReached,
        `The group has reached group.consumer.max.size, which is ${config.maxSize}`,
      );
    }
  }

  /** Like `#identify`, for a classic member. One that was evicted must not slip back in, as it would go on committing. */
  #identifyJoiner(joiner: MemberIdentity, nowMs: number): string | undefined | ErrorCode {
    const { memberId, groupInstanceId } = joiner;
    if (memberId === "") return groupInstanceId === null ? undefined : this.metadata.idOfInstance(groupInstanceId);
    if (groupInstanceId === null && (this.#pendingIds.get(memberId) ?? -Infinity) > nowMs) return undefined;
    const member = this.#classicMember(joiner);
    return typeof member === "number" ? member : memberId;
  }

  #classicMember(identity: MemberIdentity): Member | ErrorCode {
    const member = this.metadata.members.get(identity.memberId);
    const isSame = member?.classic && (identity.groupInstanceId ?? member.instanceId) === member.instanceId;
    return isSame ? member : this.#whyUnknown(identity);
  }

  #whyUnknown({ memberId, groupInstanceId }: MemberIdentity): ErrorCode {
    const holderId = groupInstanceId === null ? undefined : this.metadata.idOfInstance(groupInstanceId);
    return (holderId ?? memberId) === memberId ? ErrorCode.UnknownMemberId : ErrorCode.FencedInstanceId;
  }

  /** Checks that a request is from a classic member in its current generation, and if so counts it as a heartbeat. */
  #validateClassic(sender: MemberGeneration, nowMs: number): Member | ErrorCode {
    const member = this.#classicMember(sender);
    if (typeof member === "number") return member;
    if (sender.generationId !== this.metadata.currentAssignmentOf(sender.memberId).epoch) {
      return ErrorCode.IllegalGeneration;
    }
    this.#deadlines.get(sender.memberId)!.sessionMs = nowMs + member.classic!.sessionTimeoutMs;
    return member;
  }

  /** The classic members must always have a protocol in common, for the day that the group is downgraded. */
  #checkProtocols(protocols: Protocols, existingId: string | undefined): ErrorCode {
    const others = [...this.metadata.members].filter(([memberId, { classic }]) => classic && memberId !== existingId);
    if (commonProtocols([protocols, ...others.map(([, member]) => protocolsOfMember(member))]).length > 0) {
      return ErrorCode.None;
    }
    // Clients treat a mismatch as fatal, and one that has not joined since the upgrade may have more protocols than we know.
    const isUncertain = others.some(([memberId]) =>
      this.metadata.currentAssignmentOf(memberId).epoch < this.metadata.epoch
    );
    return isUncertain ? ErrorCode.CoordinatorLoadInProgress : ErrorCode.InconsistentGroupProtocol;
  }

  #addPendingId(memberId: string, deadlineMs: number): void {
    this.config.memory.requireRoom(this.id, "active", OVERHEAD_BYTES);
    this.#pendingIds.set(memberId, deadlineMs);
    if (this.#pendingIds.size > MAX_PENDING_MEMBERS) this.#pendingIds.delete(this.#pendingIds.keys().next().value!);
    this.#charge();
  }

  /** An eager member stops reading to join, so it waits until it can have all the partitions that it lacks. */
  #mustRejoin(memberId: string): boolean {
    const { metadata } = this;
    const { epoch, state, assigned } = metadata.currentAssignmentOf(memberId);
    if (epoch < metadata.epoch || this.subscriptions.hash !== metadata.topicsHash) return true;
    if (state !== MemberState.UnreleasedPartitions) return state === MemberState.UnrevokedPartitions;
    return metadata.targetAssignmentOf(memberId).difference(assigned).values().every((key) => metadata.isUnowned(key));
  }

  /** Adds or updates a member. A static one that returns takes over from its predecessor, and disturbs nobody. */
  *#addMember(memberId: string, member: Member, existingId: string | undefined, matcher?: Matcher): Steps {
    const known = this.metadata.members.get(existingId ?? memberId);
    if (known && existingId === memberId && isSameMember(known, member)) return;
    if (matcher) this.subscriptions.addPattern(member.subscribedTopicRegex!, matcher, known);
    try {
      this.config.memory.requireRoom(this.id, "active", this.#costOf(member) - this.#costOf(known));
    } catch (error) {
      this.subscriptions.dropUnusedPatterns();
      throw error;
    }

    const records = [this.#memberRecord(memberId, member)];
    const isSuccessor = existingId !== undefined && existingId !== memberId;
    if (isSuccessor) {
      records.push(
        ...this.#removal(existingId),
        this.#targetAssignmentRecord(memberId, this.metadata.targetAssignmentOf(existingId)),
        this.#currentAssignmentRecord(memberId, this.metadata.currentAssignmentOf(existingId)),
      );
    }
    if (!known || !isSameSubscription(known, member)) records.push(this.#nextEpoch());
    yield* this.#write(records);
    if (isSuccessor) this.#deadlines.delete(existingId);
    if (existingId !== memberId) this.config.report(this.id, `gained ${quote(memberId)}`);
  }

  /** The bytes for a member, and for the partitions that it would bring into the group. */
  #costOf(member: Member | undefined): number {
    let newPartitions = 0;
    for (const [topicId, count] of member ? this.subscriptions.resolve(member) : []) {
      for (let index = 0; index < count; index++) {
        if (this.metadata.isUnowned(partitionKey(topicId, index))) newPartitions++;
      }
    }
    return bytesOf(member) + 2 * PARTITION_BYTES * newPartitions;
  }

  *#leave({ memberId, memberEpoch }: Heartbeat, nowMs: number): Steps<HeartbeatResponse> {
    const { metadata } = this;
    if (memberEpoch === LEAVE_EPOCH) {
      yield* this.#evict(memberId, "left");
    } else {
      yield* this.#write([
        this.#currentAssignmentRecord(
          memberId,
          assignmentAfterStaticLeave(metadata.currentAssignmentOf(memberId), metadata.targetAssignmentOf(memberId)),
        ),
      ]);
      this.#restartDeadlines(memberId, nowMs);
    }
    return { errorCode: ErrorCode.None, memberId, memberEpoch };
  }

  *#evict(memberId: string, cause: string): Steps {
    yield* this.#write([...this.#removal(memberId), this.#nextEpoch()]);
    this.#deadlines.delete(memberId);
    this.config.report(this.id, `lost ${quote(memberId)}, which ${cause}`);
  }

  /** The target assignment may take several batches. No member is reconciled with it until the last has given it an epoch. */
  *#updateTargetAssignment(): Steps {
    const { metadata, subscriptions } = this;
    const { hash } = subscriptions;
    if (hash !== metadata.topicsHash) {
      yield* this.#write([this.#epochRecord(Math.max(metadata.epoch, metadata.targetEpoch + 1), hash)]);
    }
    if (metadata.targetEpoch === metadata.epoch) return;

    const members = [...metadata.members];
    const assignments = ASSIGNORS[this.assignor](members.map(([memberId, member]) => ({
      name: member.instanceId ?? memberId,
      topics: subscriptions.resolve(member),
      previous: byTopic(metadata.targetAssignmentOf(memberId)),
    })));
    for (const [at, [memberId]] of members.entries()) {
      const [target, current] = [partitionKeysOf(assignments[at]), metadata.currentAssignmentOf(memberId)];
      if (isSameSet(target, metadata.targetAssignmentOf(memberId))) continue;
      const release = current.epoch === STATIC_LEAVE_EPOCH
        ? [this.#currentAssignmentRecord(memberId, assignmentAfterStaticLeave(current, target))]
        : [];
      yield* this.#write([this.#targetAssignmentRecord(memberId, target), ...release]);
    }
    yield* this.#write([{ kind: "targetEpoch", key: { group: this.id }, value: { assignmentEpoch: metadata.epoch } }]);
  }

  *#reconcile(memberId: string, report: ReportedAssignment, nowMs: number): Steps {
    const { metadata } = this;
    const current = metadata.currentAssignmentOf(memberId);
    let topics: ReadonlyMap<string, number> | undefined;
    const next = reconcile(current, report, {
      epoch: metadata.targetEpoch,
      partitions: metadata.targetAssignmentOf(memberId),
      isUnowned: (partition) => metadata.isUnowned(partition),
      isSubscribed: (topicId) => (topics ??= this.subscriptions.resolve(metadata.members.get(memberId)!)).has(topicId),
    });
    if (next === current) return;
    yield* this.#write([this.#currentAssignmentRecord(memberId, next)]);
    this.#restartDeadlines(memberId, nowMs);
  }

  #restartDeadlines(memberId: string, nowMs: number): void {
    const isRevoking = this.metadata.currentAssignmentOf(memberId).state === MemberState.UnrevokedPartitions;
    const { classic, rebalanceTimeoutMs } = this.metadata.members.get(memberId)!;
    this.#deadlines.set(memberId, {
      sessionMs: nowMs + (classic ?? this.config.timingOf(this.id)).sessionTimeoutMs,
      revocationMs: isRevoking ? nowMs + rebalanceTimeoutMs : Infinity,
    });
  }

  *#write(records: readonly ConsumerRecord[]): Steps {
    yield records;
    for (const record of records) this.metadata.apply(record);
    if (records.some(({ kind }) => kind === "member")) this.subscriptions.membersChanged();
    if (this.hasNoMembers) this.#pendingIds.clear();
    this.#charge();
  }

  get #heldBytes(): number {
    return this.metadata.heldBytes + this.subscriptions.heldBytes + OVERHEAD_BYTES * this.#pendingIds.size;
  }

  #charge(bytes = this.#heldBytes): void {
    this.config.memory.charge("active", bytes - this.#chargedBytes);
    this.#chargedBytes = bytes;
  }

  #nextEpoch(): ConsumerRecord {
    return this.#epochRecord(Math.max(this.metadata.epoch, UNJOINED_EPOCH) + 1, this.metadata.topicsHash);
  }

  #epochRecord(epoch: number, metadataHash: number): ConsumerRecord {
    return { kind: "groupEpoch", key: { group: this.id }, value: { epoch, metadataHash } };
  }

  #memberRecord(memberId: string, value: Member): ConsumerRecord {
    return { kind: "member", key: { group: this.id, memberId }, value };
  }

  #targetAssignmentRecord(memberId: string, partitions: ReadonlySet<PartitionKey>): ConsumerRecord {
    return {
      kind: "targetAssignment",
      key: { group: this.id, memberId },
      value: { topicPartitions: byTopic(partitions) },
    };
  }

  #currentAssignmentRecord(memberId: string, current: CurrentAssignment): ConsumerRecord {
    return { kind: "currentAssignment", key: { group: this.id, memberId }, value: storeCurrentAssignment(current) };
  }

  #removal(memberId: string): ConsumerRecord[] {
    return (["currentAssignment", "targetAssignment", "member"] as const).map((kind) => ({
      kind,
      key: { group: this.id, memberId },
      value: null,
    }));
  }
}
