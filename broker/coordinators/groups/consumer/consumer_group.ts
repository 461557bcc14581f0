/**
 * A group under the consumer protocol of KIP-848, as a state machine without I/O. A change of members or topics raises
 * the group's epoch, the next heartbeat makes targets for that epoch, and each member's own heartbeats take it there.
 *
 * Events are generators of `Steps`. All but the deadlines changes only by replaying what the log has taken, and the
 * group is sound after every step, so another coordinator can carry on from any of them.
 */
import { ErrorCode, KafkaError, quote } from "../../../../protocol/errors.ts";
import type { Claim } from "../events.ts";
import type { OffsetEntry } from "../offset_table.ts";
import { CONSUMER_PROTOCOL_TYPE } from "../protocols.ts";
import type { Identity } from "../roster.ts";
import { type AssignorName, ASSIGNORS } from "./assignors.ts";
import { type Budget, SLOT_BYTES, weightOf } from "./budget.ts";
import {
  describedMember,
  type Heartbeat,
  type HeartbeatResponse,
  isSameMember,
  isSameSubscription,
} from "./heartbeat.ts";
import {
  AWAY_EPOCH,
  awayHolding,
  gainedIn,
  type Holding,
  isCredible,
  JOIN_EPOCH,
  LEAVE_EPOCH,
  Progress,
  reconcile,
  type Report,
  storeHolding,
} from "./holding.ts";
import type { Ledger } from "./ledger.ts";
import type { ConsumerRecord, Member } from "./records.ts";
import { byTopic, isSameSet, type Slot, slotAt, slotsOf } from "./slots.ts";
import { type Catalogue, Subscriptions } from "./subscriptions.ts";

/** How soon a member that waits for another's partitions asks again. */
export const EAGER_INTERVAL_MS = 100;
/** How soon an expulsion that the log refused is tried again. */
const EXPULSION_RETRY_MS = 1000;

/** As in Kafka, a group has this epoch before its first member comes. */
const UNJOINED_EPOCH = 1;

/** The driver appends each list of records as one batch and resumes, or abandons the event if the log refuses. */
export type Steps<Result = void> = Generator<readonly ConsumerRecord[], Result, void>;

export interface ConsumerRules extends Catalogue {
  readonly maxSize: number;
  readonly budget: Budget;
  readonly sessionTimeoutMs: number;
  readonly heartbeatIntervalMs: number;
  /** The first serves groups whose members name none. */
  readonly assignors: readonly AssignorName[];
  /** For the operator's log. `message` continues a sentence that starts with the group's name. */
  report(groupId: string, message: string): void;
}

export class ConsumerGroup {
  readonly protocolType = CONSUMER_PROTOCOL_TYPE;
  readonly subscriptions: Subscriptions;
  /** By member id: when it must be heard from, and by when it must have given up what it is revoking. */
  readonly #deadlines = new Map<string, { sessionMs: number; revocationMs: number }>();
  /** Zero without members, so nothing is owed when the group is deleted or changes protocol. */
  #chargedBytes = 0;

  /** Members that are in the `ledger` already start a fresh session. */
  constructor(readonly id: string, readonly ledger: Ledger, private readonly rules: ConsumerRules, nowMs: number) {
    this.subscriptions = new Subscriptions(ledger.members, rules);
    for (const memberId of ledger.members.keys()) this.#restartDeadlines(memberId, nowMs);
    this.#charge();
  }

  get state(): "Empty" | "Assigning" | "Reconciling" | "Stable" {
    const { ledger } = this;
    if (this.isVacant) return "Empty";
    if (ledger.targetEpoch < ledger.epoch) return "Assigning";
    const isThere = ({ epoch, progress }: Holding) => epoch === ledger.epoch && progress === Progress.Stable;
    return ledger.members.keys().every((memberId) => isThere(ledger.holdingOf(memberId))) ? "Stable" : "Reconciling";
  }

  get isVacant(): boolean {
    return this.ledger.members.size === 0;
  }

  /** The one that most members ask for. */
  get assignor(): AssignorName {
    const votes = Map.groupBy(this.ledger.members.values(), (member) => member.serverAssignor);
    const votesFor = (name: string) => votes.get(name)?.length ?? 0;
    return this.rules.assignors.toSorted((a, b) => votesFor(b) - votesFor(a)).at(0) ?? "uniform";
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
    const incumbentId = this.#identify(heartbeat);
    if (epoch < JOIN_EPOCH) return yield* this.#leave(heartbeat, nowMs);

    const report = { epoch, owned: topicPartitions ? slotsOf(topicPartitions) : undefined };
    const before = this.ledger.holdingOf(memberId);
    if (!isCredible(report, before)) {
      throw new KafkaError(
        ErrorCode.FencedMemberEpoch,
        `The member's epoch is ${before.epoch}, not ${epoch}; it must give up its partitions and rejoin`,
      );
    }
    yield* this.#enrol(heartbeat, incumbentId);
    if (this.#deadlines.has(memberId)) this.#deadlines.get(memberId)!.sessionMs = nowMs + this.rules.sessionTimeoutMs;
    else this.#restartDeadlines(memberId, nowMs);
    yield* this.#retarget();
    yield* this.#reconcile(memberId, report, nowMs);

    const after = this.ledger.holdingOf(memberId);
    // A client that may have missed a reply sends every field.
    const mayBeUnaware = !isSameSet(after.assigned, before.assigned) || epoch !== before.epoch ||
      heartbeat.rebalanceTimeoutMs !== -1;
    const { heartbeatIntervalMs } = this.rules;
    return {
      errorCode: ErrorCode.None,
      memberId,
      memberEpoch: after.epoch,
      heartbeatIntervalMs: after.progress === Progress.AwaitingRelease
        ? Math.min(EAGER_INTERVAL_MS, heartbeatIntervalMs)
        : heartbeatIntervalMs,
      assignment: mayBeUnaware ? { topicPartitions: byTopic(after.assigned.keys()) } : null,
    };
  }

  /** For an admin client, which names a static member by its instance id alone. */
  *dismiss({ memberId, groupInstanceId }: Identity): Steps<{ errorCode: ErrorCode }> {
    const id = groupInstanceId === null ? memberId : this.ledger.idOfInstance(groupInstanceId);
    if (id === undefined || !this.ledger.members.has(id)) return { errorCode: ErrorCode.UnknownMemberId };
    if (memberId !== "" && memberId !== id) return { errorCode: ErrorCode.FencedInstanceId };
    yield* this.#expel(id, "was removed");
    return { errorCode: ErrorCode.None };
  }

  *tick(nowMs: number): Steps {
    const overdue: [memberId: string, cause: string][] = [];
    for (const [memberId, due] of this.#deadlines) {
      const missed = due.sessionMs <= nowMs ? "sessionMs" : due.revocationMs <= nowMs ? "revocationMs" : undefined;
      if (!missed) continue;
      overdue.push([
        memberId,
        missed === "sessionMs" ? "sent no heartbeat in time" : "did not give up partitions in time",
      ]);
      due[missed] = nowMs + EXPULSION_RETRY_MS;
    }
    for (const [memberId, cause] of overdue) yield* this.#expel(memberId, cause);
  }

  /**
   * A commit can cross a heartbeat that raises the member's epoch, and a transaction would abort over the refusal. So an
   * older epoch will do for partitions that the member has held ever since.
   */
  admitCommit(claim: Claim, offsets: readonly OffsetEntry[], isTransactional: boolean): ErrorCode {
    const { memberId, generationId: epoch } = claim;
    // A producer that is given only the group's id cannot name a member.
    if (epoch < 0 && (this.isVacant || (isTransactional && !memberId))) return ErrorCode.None;
    if (!this.ledger.members.has(memberId)) return ErrorCode.UnknownMemberId;
    if (claim.predatesMemberEpochs) return ErrorCode.UnsupportedVersion;
    const holding = this.ledger.holdingOf(memberId);
    const isHeldSince = ({ key, value }: OffsetEntry) =>
      (gainedIn(holding, slotAt(value.topicId, key.partition)) ?? Infinity) <= epoch;
    const isValid = epoch === holding.epoch || (epoch < holding.epoch && offsets.every(isHeldSince));
    return isValid ? ErrorCode.None : ErrorCode.StaleMemberEpoch;
  }

  admitFetch(memberId: string | null, epoch: number): ErrorCode {
    if (!memberId && epoch < 0) return ErrorCode.None;
    if (!memberId || !this.ledger.members.has(memberId)) return ErrorCode.UnknownMemberId;
    return epoch === this.ledger.holdingOf(memberId).epoch ? ErrorCode.None : ErrorCode.StaleMemberEpoch;
  }

  /** Tells which topics the members read. */
  subscription(): (topic: string) => boolean {
    const names = new Set(this.ledger.members.values().flatMap((member) => this.subscriptions.namesOf(member)));
    return (topic) => names.has(topic);
  }

  /** Checks who is speaking. Gives the id under which its place is kept, or undefined for a newcomer. */
  #identify({ memberId, memberEpoch, instanceId }: Heartbeat): string | undefined {
    const { ledger, rules } = this;
    const member = ledger.members.get(memberId);
    const isJoining = memberEpoch === JOIN_EPOCH;
    if (member && (member.instanceId === instanceId || (instanceId === null && !isJoining))) return memberId;

    const incumbentId = instanceId === null ? undefined : ledger.idOfInstance(instanceId);
    if (incumbentId !== undefined) {
      if (isJoining && !member && ledger.holdingOf(incumbentId).epoch === AWAY_EPOCH) return incumbentId;
      throw new KafkaError(
        isJoining ? ErrorCode.UnreleasedInstanceId : ErrorCode.FencedInstanceId,
        `Instance ${quote(instanceId!)} belongs to member ${quote(incumbentId)} until that leaves or times out`,
      );
    }
    if (member) throw new KafkaError(ErrorCode.InvalidRequest, "A member cannot change its instance id");
    if (!isJoining) throw new KafkaError(ErrorCode.UnknownMemberId, `The group has no member ${quote(memberId)}`);
    if (ledger.members.size >= rules.maxSize) {
      throw new KafkaError(
        ErrorCode.GroupMaxSizeReached,
        `The group has reached group.consumer.max.size, which is ${rules.maxSize}`,
      );
    }
  }

  /** Adds or updates a member. A static one that returns takes over from its predecessor, and disturbs nobody. */
  *#enrol(heartbeat: Heartbeat, incumbentId: string | undefined): Steps {
    const { memberId, subscribedTopicRegex, matcher } = heartbeat;
    const known = this.ledger.members.get(incumbentId ?? memberId);
    const member = describedMember(heartbeat, known);
    if (known && incumbentId === memberId && isSameMember(known, member)) return;
    if (subscribedTopicRegex) this.subscriptions.admit(subscribedTopicRegex, matcher!, known);
    try {
      this.rules.budget.requireRoom(this.id, this.#costOf(member) - this.#costOf(known));
    } catch (error) {
      this.subscriptions.dropUnusedPatterns();
      throw error;
    }

    const records = [this.#memberRecord(memberId, member)];
    const isSuccessor = incumbentId !== undefined && incumbentId !== memberId;
    if (isSuccessor) {
      records.push(
        ...this.#removal(incumbentId),
        this.#targetRecord(memberId, this.ledger.targetOf(incumbentId)),
        this.#holdingRecord(memberId, this.ledger.holdingOf(incumbentId)),
      );
    }
    if (!known || !isSameSubscription(known, member)) records.push(this.#nextEpoch());
    yield* this.#write(records);
    if (isSuccessor) this.#deadlines.delete(incumbentId);
    if (incumbentId !== memberId) this.rules.report(this.id, `gained ${quote(memberId)}`);
  }

  /** With the partitions that it would bring into the group. */
  #costOf(member: Member | undefined): number {
    let newSlots = 0;
    for (const [topicId, count] of member ? this.subscriptions.resolve(member) : []) {
      for (let index = 0; index < count; index++) if (this.ledger.isFree(slotAt(topicId, index))) newSlots++;
    }
    return weightOf(member) + 2 * SLOT_BYTES * newSlots;
  }

  *#leave({ memberId, memberEpoch }: Heartbeat, nowMs: number): Steps<HeartbeatResponse> {
    const { ledger } = this;
    if (memberEpoch === LEAVE_EPOCH) {
      yield* this.#expel(memberId, "left");
    } else {
      yield* this.#write([
        this.#holdingRecord(memberId, awayHolding(ledger.holdingOf(memberId), ledger.targetOf(memberId))),
      ]);
      this.#restartDeadlines(memberId, nowMs);
    }
    return { errorCode: ErrorCode.None, memberId, memberEpoch };
  }

  *#expel(memberId: string, cause: string): Steps {
    yield* this.#write([...this.#removal(memberId), this.#nextEpoch()]);
    this.#deadlines.delete(memberId);
    this.rules.report(this.id, `lost ${quote(memberId)}, which ${cause}`);
  }

  /** All targets may not fit one batch. No member moves towards them until the last step has given them an epoch. */
  *#retarget(): Steps {
    const { ledger, subscriptions } = this;
    const { hash } = subscriptions;
    if (hash !== ledger.topicsHash) {
      yield* this.#write([this.#epochRecord(Math.max(ledger.epoch, ledger.targetEpoch + 1), hash)]);
    }
    if (ledger.targetEpoch === ledger.epoch) return;

    const members = [...ledger.members];
    const shares = ASSIGNORS[this.assignor](members.map(([memberId, member]) => ({
      name: member.instanceId ?? memberId,
      topics: subscriptions.resolve(member),
      previous: byTopic(ledger.targetOf(memberId)),
    })));
    for (const [at, [memberId]] of members.entries()) {
      const [target, holding] = [slotsOf(shares[at]), ledger.holdingOf(memberId)];
      if (isSameSet(target, ledger.targetOf(memberId))) continue;
      const release = holding.epoch === AWAY_EPOCH ? [this.#holdingRecord(memberId, awayHolding(holding, target))] : [];
      yield* this.#write([this.#targetRecord(memberId, target), ...release]);
    }
    yield* this.#write([{ kind: "targetEpoch", key: { group: this.id }, value: { assignmentEpoch: ledger.epoch } }]);
  }

  *#reconcile(memberId: string, report: Report, nowMs: number): Steps {
    const { ledger } = this;
    const holding = ledger.holdingOf(memberId);
    let topics: ReadonlyMap<string, number> | undefined;
    const next = reconcile(holding, report, {
      epoch: ledger.targetEpoch,
      slots: ledger.targetOf(memberId),
      isFree: (slot) => ledger.isFree(slot),
      isSubscribed: (topicId) => (topics ??= this.subscriptions.resolve(ledger.members.get(memberId)!)).has(topicId),
    });
    if (next === holding) return;
    yield* this.#write([this.#holdingRecord(memberId, next)]);
    this.#restartDeadlines(memberId, nowMs);
  }

  #restartDeadlines(memberId: string, nowMs: number): void {
    const isRevoking = this.ledger.holdingOf(memberId).progress === Progress.Revoking;
    this.#deadlines.set(memberId, {
      sessionMs: nowMs + this.rules.sessionTimeoutMs,
      revocationMs: isRevoking ? nowMs + this.ledger.members.get(memberId)!.rebalanceTimeoutMs : Infinity,
    });
  }

  *#write(records: readonly ConsumerRecord[]): Steps {
    yield records;
    for (const record of records) this.ledger.apply(record);
    if (records.some(({ kind }) => kind === "member")) this.subscriptions.membersChanged();
    this.#charge();
  }

  #charge(): void {
    const bytes = this.ledger.heldBytes + this.subscriptions.heldBytes;
    this.rules.budget.charge(bytes - this.#chargedBytes);
    this.#chargedBytes = bytes;
  }

  #nextEpoch(): ConsumerRecord {
    return this.#epochRecord(Math.max(this.ledger.epoch, UNJOINED_EPOCH) + 1, this.ledger.topicsHash);
  }

  #epochRecord(epoch: number, metadataHash: number): ConsumerRecord {
    return { kind: "groupEpoch", key: { group: this.id }, value: { epoch, metadataHash } };
  }

  #memberRecord(memberId: string, value: Member): ConsumerRecord {
    return { kind: "member", key: { group: this.id, memberId }, value };
  }

  #targetRecord(memberId: string, slots: ReadonlySet<Slot>): ConsumerRecord {
    return { kind: "target", key: { group: this.id, memberId }, value: { topicPartitions: byTopic(slots) } };
  }

  #holdingRecord(memberId: string, holding: Holding): ConsumerRecord {
    return { kind: "holding", key: { group: this.id, memberId }, value: storeHolding(holding) };
  }

  #removal(memberId: string): ConsumerRecord[] {
    return (["holding", "target", "member"] as const).map((kind) => ({
      kind,
      key: { group: this.id, memberId },
      value: null,
    }));
  }
}
