/**
 * Keeps the groups that belong to one partition of `__consumer_offsets`, for one leader epoch: routes requests and time
 * to them, bounds them and expires them. A new epoch gets a new shard, loaded from the log.
 */
import { Alarm, whenAborted } from "../../../host/async.ts";
import { ErrorCode, quote } from "../../../protocol/errors.ts";
import type { Marker } from "../../../protocol/marker.ts";
import type { Dependencies } from "../runtime/coordinator.ts";
import { type Change, ShardLog } from "../runtime/shard_log.ts";
import type { Partition } from "../../partitions/partition.ts";
import { limitLog } from "../../../host/log_limiter.ts";
import { ClassicDriver } from "./classic_driver.ts";
import { ClassicGroup } from "./classic_group.ts";
import { ConsumerGroup } from "./consumer/consumer_group.ts";
import { ConsumerDriver } from "./consumer/driver.ts";
import type { Heartbeat, HeartbeatResponse } from "./consumer/heartbeat.ts";
import { JOIN_EPOCH } from "./consumer/holding.ts";
import { Ledger } from "./consumer/ledger.ts";
import {
  type Claim,
  joinRefusal,
  type JoinRequest,
  type JoinResponse,
  syncRefusal,
  type SyncRequest,
  type SyncResponse,
} from "./events.ts";
import type { OffsetEntry } from "./offset_table.ts";
import { Offsets } from "./offsets.ts";
import { offerOf } from "./protocols.ts";
import { Readers } from "./readers.ts";
import { decodeRecord, encodeRecord, type GroupRecord, type OffsetKey } from "./records.ts";
import { type Group, Restorer, tombstonesOf } from "./restore.ts";
import { type Identity, type Ticket, weightOf } from "./roster.ts";

/** How long a group with neither members nor offsets stays. Kafka sweeps such groups away every ten minutes. */
export const UNUSED_GROUP_LIFETIME_MS = 600_000;
/**
 * After a restart only the log tells when a group was last in use. So a commit that changes nothing is written after all
 * once the last is this share of the retention old, and a group is loaded as that much younger.
 */
const REFRESH_SHARE = 1 / 8;
export const MAX_GROUPS_PER_SHARD = 10_000;
/** What the members of classic groups may have us keep: each as it joins, and all of a shard with their assignments. */
export const MAX_MEMBER_BYTES = 1024 * 1024;
export const MAX_SHARD_BYTES = 32 * 1024 * 1024;

interface Entry {
  readonly id: string;
  /** Replaced when a group without members changes protocol. */
  group: Group;
  readonly alarm: Alarm;
  /** Set while the group has no members: since when it has had neither those, nor a commit, nor an HTTP reader. */
  idleSinceMs?: number;
  /** When a commit last reached the log. */
  writtenMs: number;
  /** For the members of a classic group, as of its last event. */
  heldBytes?: number;
}

export class Shard {
  readonly offsets: Offsets;
  readonly readers: Readers;
  readonly log: ShardLog<GroupRecord>;
  readonly #services: Dependencies;
  readonly #warn: (message: string) => void;
  readonly #classic: ClassicDriver;
  readonly #consumers: ConsumerDriver;
  readonly #entries = new Map<string, Entry>();

  constructor(partition: Partition, services: Dependencies) {
    const { host, metadata } = services;
    this.#services = services;
    this.#warn = limitLog(host.clock, 20, (message) => host.logger.warn(message));
    this.offsets = new Offsets(metadata);
    this.readers = new Readers(this, host.clock, metadata);
    this.log = new ShardLog(partition, services, { encodeRecord, decodeRecord }, {
      onAppended: (change) => this.#apply(change),
      onCommitted: (change) => this.offsets.committed.apply(change),
    });
    this.#classic = new ClassicDriver(this.log, services);
    this.#consumers = new ConsumerDriver(this.log, services);
  }

  get isLeading(): boolean {
    return this.log.isLeading;
  }

  /** Call first. Nothing else but `close` may be called until this resolves. */
  async load(): Promise<void> {
    const restorer = new Restorer();
    const lastOffsets = new Map<string, number>();
    await this.log.load((change) => {
      this.#apply(change);
      this.offsets.committed.apply(change);
      if ("marker" in change) return;
      const { record, offset } = change;
      if (record.value) lastOffsets.set(record.key.group, offset);
      restorer.apply(record);
    });
    const agesMs = new Map<string, number>();
    for (const id of this.offsets.appended.groupIds()) agesMs.set(id, await this.log.ageMs(lastOffsets.get(id)!));
    const groups = await restorer.groups(this.#classic.rules, this.#consumers.rules, this.#nowMs());
    if (!this.isLeading) return;
    for (const id of this.offsets.appended.groupIds()) this.#entries.set(id, this.#newEntry(id));
    for (const [id, group] of groups) this.#entries.set(id, this.#newEntry(id, group));
    for (const entry of this.#entries.values()) {
      entry.writtenMs = this.#nowMs() - (agesMs.get(entry.id) ?? 0);
      if (agesMs.has(entry.id)) entry.idleSinceMs = entry.writtenMs + REFRESH_SHARE * this.#retentionMs;
      this.#drive(entry);
    }
    this.followTopics();
  }

  close(): void {
    this.log.close();
    this.readers.close();
    for (const { alarm } of this.#entries.values()) alarm[Symbol.dispose]();
    this.#entries.clear();
    this.#classic.close();
  }

  group(groupId: string): Group | undefined {
    return this.#entries.get(groupId)?.group;
  }

  list() {
    return [...this.#entries.values()].map(({ id, group }) => ({
      groupId: id,
      protocolType: group.protocolType,
      groupState: group.state,
      groupType: group instanceof ClassicGroup ? "classic" : "consumer",
    }));
  }

  async join(request: JoinRequest, hungUp: AbortSignal): Promise<JoinResponse> {
    const entry = this.#entryOrBlank(request.groupId);
    if (!entry) return joinRefusal(ErrorCode.PolicyViolation, request.memberId);
    const group = entry.group instanceof ClassicGroup ? entry.group : new ClassicGroup(this.#classic.rules);
    const bytes = weightOf({ ...request, offer: offerOf(request.protocols) });
    if (bytes > MAX_MEMBER_BYTES) {
      this.#warn(`Cannot let a member into group ${quote(entry.id)}: its metadata is over ${MAX_MEMBER_BYTES} bytes`);
      return joinRefusal(ErrorCode.PolicyViolation, request.memberId);
    }
    const refusal = this.#refuseGrowth(entry, bytes - group.weightOf(request)) || this.#adopt(entry, group);
    if (refusal) return joinRefusal(refusal, request.memberId);
    const { ticket, answered } = this.#classic.joins.park();
    group.join(request, ticket, this.#nowMs());
    if (!entry.group.isVacant) this.#entries.set(entry.id, entry);
    this.#drive(entry);
    using _ = whenAborted(hungUp, () => this.#abandonJoin(entry, group, ticket));
    return await answered;
  }

  async sync(request: SyncRequest, hungUp: AbortSignal): Promise<SyncResponse> {
    const entry = this.#entries.get(request.groupId);
    if (!(entry?.group instanceof ClassicGroup)) return syncRefusal(ErrorCode.UnknownMemberId);
    const bytes = request.assignments.reduce((sum, { assignment }) => sum + assignment.length, 0);
    const refusal = bytes > 0 && this.#refuseGrowth(entry, bytes - entry.group.assignedBytes);
    if (refusal) return syncRefusal(refusal);
    const { ticket, answered } = this.#classic.syncs.park();
    entry.group.sync(request, ticket, this.#nowMs());
    this.#drive(entry);
    using _ = whenAborted(hungUp, () => this.#classic.syncs.answer(ticket, syncRefusal(ErrorCode.NotCoordinator)));
    return await answered;
  }

  heartbeat(groupId: string, claim: Claim): ErrorCode {
    const group = this.group(groupId);
    return group instanceof ClassicGroup ? group.heartbeat(claim, this.#nowMs()) : ErrorCode.UnknownMemberId;
  }

  consumerHeartbeat(heartbeat: Heartbeat): Promise<HeartbeatResponse> {
    return this.#consumers.answerOnceSafe(() => this.#hearConsumer(heartbeat));
  }

  async leave(groupId: string, leavers: readonly Identity[]): Promise<ErrorCode[]> {
    const entry = this.#entries.get(groupId);
    if (!entry) return leavers.map(() => ErrorCode.UnknownMemberId);
    const { group } = entry;
    if (group instanceof ConsumerGroup) {
      const codes = leavers.map((leaver) => this.#consumers.perform(group.dismiss(leaver)).errorCode);
      this.#drive(entry);
      const errorCode = await this.log.committed();
      return codes.map((code) => errorCode || code);
    }
    const codes = group.leave(leavers, this.#nowMs());
    this.#drive(entry);
    // So that a restart does not bring back the last member. It has left whether or not the write succeeds.
    if (group.state === "Empty") await this.log.committed();
    return codes;
  }

  /** With a `producer`, the offsets are part of its transaction, which must have been let into this partition just now. */
  async commitOffsets(
    groupId: string,
    claim: Claim,
    offsets: readonly OffsetEntry[],
    producer?: Pick<Marker, "producerId" | "producerEpoch">,
  ): Promise<ErrorCode> {
    if (claim.generationId >= 0 && !this.#entries.has(groupId)) return ErrorCode.GroupIdNotFound;
    const entry = this.#entryOrBlank(groupId);
    if (!entry) return ErrorCode.PolicyViolation;
    const nowMs = this.#nowMs();
    const changes = this.offsets.planCommit(offsets, {
      evenIfSame: this.#isRefreshDue(entry) || producer !== undefined,
    });
    const objection = entry.group instanceof ClassicGroup
      ? entry.group.admitCommit(claim, nowMs, producer !== undefined)
      : entry.group.admitCommit(claim, offsets, producer !== undefined);
    const refusal = objection || this.log.append(changes, producer);
    if (refusal) return refusal === ErrorCode.MessageTooLarge ? ErrorCode.InvalidCommitOffsetSize : refusal;
    if (changes.length > 0) entry.writtenMs = nowMs;
    if (entry.group.isVacant && this.offsets.appended.hasGroup(groupId)) {
      entry.idleSinceMs = nowMs;
      this.#entries.set(groupId, entry);
      this.#drive(entry);
    }
    // Even with nothing to write: the same offsets may still be on their way to the disk.
    return await this.log.committed() || (changes.length > 0 ? ErrorCode.None : await this.log.confirmLeadership());
  }

  /** HTTP readers are not members, and commit nothing while their topics are quiet. Reading keeps their offsets. */
  keepOffsets(groupId: string): void {
    const entry = this.#entries.get(groupId);
    if (!entry?.group.isVacant || !this.offsets.appended.hasGroup(groupId)) return;
    entry.idleSinceMs = this.#nowMs();
    if (!this.#isRefreshDue(entry)) return;
    const refusal = this.log.append(this.offsets.planRefresh(groupId));
    if (!refusal) entry.writtenMs = this.#nowMs();
  }

  /** Spares the offsets of the topics that `isSubscribed` in the result is true of. */
  async deleteOffsets(groupId: string, keys: readonly OffsetKey[]) {
    const entry = this.#entries.get(groupId);
    if (!entry) return { errorCode: await this.#notFound() };
    const isSubscribed = entry.group.subscription();
    if (!isSubscribed) return { errorCode: ErrorCode.NonEmptyGroup };
    const refusal = this.log.appendInParts(this.offsets.planDeletion(keys.filter((key) => !isSubscribed(key.topic))));
    this.#drive(entry);
    return { errorCode: refusal || await this.log.confirmed(), isSubscribed };
  }

  async deleteGroup(groupId: string): Promise<ErrorCode> {
    const entry = this.#entries.get(groupId);
    if (!entry) return await this.#notFound();
    if (entry.group.state !== "Empty") return ErrorCode.NonEmptyGroup;
    return this.#erase(entry) || await this.log.confirmed();
  }

  /** Call when topics may have come or gone. An orphaned offset that the log will not delete now stays hidden until next time. */
  followTopics(): void {
    for (const entry of this.#entries.values()) {
      if (entry.group instanceof ConsumerGroup) entry.group.subscriptions.topicsChanged();
      const tombstones = this.offsets.planOrphanDeletion(entry.id);
      if (tombstones.length === 0) continue;
      this.log.appendInParts(tombstones);
      this.#drive(entry);
    }
  }

  #apply(change: Change<GroupRecord>): void {
    this.offsets.appended.apply(change);
    if ("record" in change && change.record.kind === "instance") this.readers.apply(change.record);
  }

  /** A group may be missing because of a deletion that a power cut could still take back. */
  async #notFound(): Promise<ErrorCode> {
    return await this.log.confirmed() || ErrorCode.GroupIdNotFound;
  }

  /** A blank entry is kept only if the request leaves something in it. Undefined if there is no room for one. */
  #entryOrBlank(id: string): Entry | undefined {
    const entry = this.#entries.get(id);
    if (entry || this.#entries.size < MAX_GROUPS_PER_SHARD) return entry ?? this.#newEntry(id);
    this.#warn(
      `Cannot create group ${quote(id)}: its coordinator partition has ${MAX_GROUPS_PER_SHARD} groups; delete some`,
    );
  }

  #refuseGrowth({ id }: Entry, bytes: number): ErrorCode {
    if (bytes <= 0) return ErrorCode.None;
    const total = this.#entries.values().reduce((sum, { heldBytes = 0 }) => sum + heldBytes, bytes);
    if (total <= MAX_SHARD_BYTES) return ErrorCode.None;
    this.#warn(
      `Group ${quote(id)} cannot grow: its coordinator partition would hold over ${MAX_SHARD_BYTES} bytes for members`,
    );
    return ErrorCode.PolicyViolation;
  }

  #newEntry(id: string, group: Group = new ClassicGroup(this.#classic.rules)): Entry {
    const entry: Entry = {
      id,
      group,
      writtenMs: this.#nowMs(),
      alarm: new Alarm(this.#services.host.clock, () => this.#wake(entry)),
    };
    return entry;
  }

  /** Puts `group` in the place of one of the other protocol, if that has no members. The offsets stay. */
  #adopt(entry: Entry, group: Group): ErrorCode {
    if (entry.group === group) return ErrorCode.None;
    if (entry.group.state !== "Empty") {
      this.#warn(
        `Group ${quote(entry.id)} refuses a member with another group.protocol; stop all its members to change that`,
      );
      return ErrorCode.InconsistentGroupProtocol;
    }
    const refusal = this.log.append(tombstonesOf(entry.id, entry.group));
    if (!refusal) entry.group = group;
    return refusal;
  }

  #hearConsumer(heartbeat: Heartbeat): HeartbeatResponse {
    const { groupId, memberEpoch } = heartbeat;
    const known = this.group(groupId);
    // Kafka says that the group is not found, which is fatal to a member that was merely cut off for long.
    if (!(known instanceof ConsumerGroup) && memberEpoch !== JOIN_EPOCH) {
      return { errorCode: ErrorCode.UnknownMemberId };
    }
    const entry = this.#entryOrBlank(groupId);
    if (!entry) return { errorCode: ErrorCode.PolicyViolation, errorMessage: "There are too many groups; delete some" };
    const group = known instanceof ConsumerGroup
      ? known
      : new ConsumerGroup(groupId, new Ledger(), this.#consumers.rules, this.#nowMs());
    const refusal = this.#adopt(entry, group);
    if (refusal === ErrorCode.InconsistentGroupProtocol) {
      const errorMessage = `Group ${quote(groupId)} has members that use the classic protocol; ` +
        "stop them all to change it";
      // Clients try again on this one, so that a rolling change of protocol ends well once the last old member has left.
      return { errorCode: ErrorCode.CoordinatorLoadInProgress, errorMessage };
    }
    if (refusal) return { errorCode: refusal };
    const response = this.#consumers.perform(group.heartbeat(heartbeat, this.#nowMs()));
    if (!group.isVacant) this.#entries.set(groupId, entry);
    this.#drive(entry);
    return response;
  }

  #abandonJoin(entry: Entry, group: ClassicGroup, ticket: Ticket): void {
    group.abandon(ticket, this.#nowMs());
    this.#drive(entry);
    this.#classic.joins.answer(ticket, joinRefusal(ErrorCode.NotCoordinator, ""));
  }

  #erase({ id, group, alarm }: Entry): ErrorCode {
    const refusal = this.log.appendInParts([...this.offsets.planGroupDeletion(id), ...tombstonesOf(id, group)]);
    if (refusal) return refusal;
    alarm[Symbol.dispose]();
    this.#entries.delete(id);
    return ErrorCode.None;
  }

  /** Follows every event: performs the group's effects and sets its alarm. */
  #drive(entry: Entry): void {
    const { id, group } = entry;
    if (group instanceof ClassicGroup) this.#classic.perform(id, group, () => this.#drive(entry));
    entry.heldBytes = group instanceof ClassicGroup ? group.heldBytes : 0;
    if (this.#entries.get(id) === entry) this.#schedule(entry);
  }

  /** Heartbeats do not put the alarm off. It rings early, finds nothing due, and is set again. */
  #schedule(entry: Entry): void {
    const nowMs = this.#nowMs();
    entry.idleSinceMs = entry.group.isVacant ? entry.idleSinceMs ?? nowMs : undefined;
    entry.alarm.ringWithin(Math.max(0, Math.min(this.#expiryMs(entry), entry.group.nextDeadlineMs) - nowMs));
  }

  #expiryMs({ id, idleSinceMs = Infinity }: Entry): number {
    return idleSinceMs + (this.offsets.appended.hasGroup(id) ? this.#retentionMs : UNUSED_GROUP_LIFETIME_MS);
  }

  #isRefreshDue({ group, writtenMs }: Entry): boolean {
    return group.isVacant && this.#nowMs() - writtenMs >= REFRESH_SHARE * this.#retentionMs;
  }

  get #retentionMs(): number {
    return this.#services.config.settings["offsets.retention.minutes"] * 60_000;
  }

  #wake(entry: Entry): void {
    const nowMs = this.#nowMs();
    if (entry.group instanceof ClassicGroup) entry.group.tick(nowMs);
    else this.#consumers.perform(entry.group.tick(nowMs));
    if (this.readers.countIn(entry.id) > 0) this.keepOffsets(entry.id);
    if (nowMs >= this.#expiryMs(entry)) {
      entry.idleSinceMs = undefined; // Should the log refuse, the group gets another lifetime.
      if (this.offsets.appended.hasGroup(entry.id)) {
        this.#services.host.logger.info(
          `Group ${quote(entry.id)} has been idle for offsets.retention.minutes, and expires`,
        );
      }
      this.#erase(entry);
    }
    this.#drive(entry);
  }

  #nowMs(): number {
    return this.#services.host.clock.monotonicMs();
  }
}
