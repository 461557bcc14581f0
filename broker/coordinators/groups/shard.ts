/**
 * Keeps the groups that belong to one partition of `__consumer_offsets`, for one leader epoch. It does what is the same
 * for every type of group: offsets, timers, expiry and deletion. Membership is left to the manager of each type.
 */
import { Alarm } from "../../../host/async.ts";
import { limitLog } from "../../../host/log_limiter.ts";
import { ErrorCode, quote } from "../../../protocol/errors.ts";
import type { Marker } from "../../../protocol/marker.ts";
import type { Partition } from "../../partitions/partition.ts";
import { type Change, ShardLog } from "../runtime/shard_log.ts";
import { CommitQueue } from "./commit_queue.ts";
import type {
  Group,
  GroupDependencies,
  GroupManager,
  GroupRegistry,
  MemberGeneration,
  MemberIdentity,
} from "./group.ts";
import {
  GROUP_TYPES,
  type GroupManagers,
  type GroupType,
  type MembershipRecord,
  TYPE_OF_RECORD,
} from "./group_types.ts";
import { type GroupMemory, ShardMemory } from "./memory.ts";
import { Migration } from "./migration.ts";
import type { OffsetEntry } from "./offset_table.ts";
import { Offsets } from "./offsets.ts";
import { HttpReaders } from "./http_readers.ts";
import { decodeRecord, encodeRecords, type GroupRecord, type OffsetKey } from "./records.ts";
import { SHARE_TYPE } from "./share/share_group.ts";

/** How long a group with neither members nor offsets stays. Kafka sweeps such groups away every ten minutes. */
export const UNUSED_GROUP_LIFETIME_MS = 600_000;
/**
 * After a restart only the log tells when a group was last in use. So a commit that changes nothing is still written once
 * the last write is older than this share of the retention, and a loaded group gets that much more time before it expires.
 */
const REFRESH_SHARE = 1 / 8;
/** For a group of either type with neither members nor offsets, apart from its id. */
const GROUP_BYTES = 704;
/** Expiry and the deletion of topics pause while this many offsets are in flight, each of which takes far more than a stored one. */
const MAX_DELETIONS_IN_FLIGHT = 5000;
const DELETION_PAUSE_MS = 100;

type Producer = Pick<Marker, "producerId" | "producerEpoch">;

export interface Commit {
  readonly groupId: string;
  readonly sender: MemberGeneration;
  readonly offsets: readonly OffsetEntry[];
}

interface Entry {
  readonly id: string;
  /** Replaced when the group changes its type. */
  group: Group;
  /** For the deadlines of its members. Idle groups share one alarm, as a timer takes more memory than a group. */
  alarm: Alarm | undefined;
  /** Set while the group has no members: when it last had a member, a commit or an HTTP reader. */
  idleSinceMs: number | undefined;
  /** When a commit last reached the log. */
  writtenMs: number;
}

export class GroupShard {
  readonly offsets: Offsets;
  readonly readers: HttpReaders;
  readonly log: ShardLog<GroupRecord>;
  readonly memory: ShardMemory;
  /** By type of group. A request that only one type has goes straight to its manager. */
  readonly managers: GroupManagers;
  /** For the requests of classic and consumer members, which can be in a group of the other type. */
  readonly migration: Migration;
  readonly #dependencies: GroupDependencies;
  readonly #warn: (message: string) => void;
  readonly #entries = new Map<string, Entry>();
  readonly #commitQueue = new CommitQueue<Commit>(
    (commits) => this.#commit(commits),
    ({ groupId }) => groupId,
    ({ offsets }) => offsets.length,
  );
  readonly #nodeMemory: GroupMemory;
  readonly #expiryAlarm: Alarm;
  readonly #orphanAlarm: Alarm;
  /** The groups that have yet to be searched for offsets of deleted topics. */
  #unswept: Iterator<Entry, undefined> | undefined;

  constructor(partition: Partition, dependencies: GroupDependencies, nodeMemory: GroupMemory) {
    const { host, metadata } = dependencies;
    this.#dependencies = dependencies;
    this.#warn = limitLog(host.clock, 20, (message) => host.logger.warn(message));
    this.#nodeMemory = nodeMemory;
    this.#expiryAlarm = new Alarm(host.clock, () => this.#expireGroups());
    this.#orphanAlarm = new Alarm(host.clock, () => this.#deleteOrphans());
    this.memory = new ShardMemory(nodeMemory, this.#warn);
    this.offsets = new Offsets(metadata, this.memory);
    this.readers = new HttpReaders(this, host.clock, metadata);
    this.log = new ShardLog(partition, dependencies, { encodeRecords, decodeRecord }, {
      onAppended: (change) => this.#onAppended(change),
      onCommitted: (change) => this.offsets.committed.apply(change),
    });
    this.managers = Object.fromEntries(
      Object.entries(GROUP_TYPES).map((
        [type, { Manager }],
      ) => [type, new Manager(this.#registryFor<never>(type), dependencies)]),
    ) as GroupManagers;
    const { managers, log, memory } = this;
    const replace = (id: string, successor: Group) => this.#replace(this.#entries.get(id)!, successor);
    this.migration = new Migration({ managers, log, memory, warn: this.#warn, replace }, dependencies);
  }

  get isLeading(): boolean {
    return this.log.isLeading;
  }

  /** Call first. Nothing else but `close` may be called until this resolves. */
  async load(): Promise<void> {
    const lastOffsets = new Map<string, number>();
    await this.log.load((change) => {
      this.#apply(change);
      this.offsets.committed.apply(change);
      if ("marker" in change) return;
      const { record, offset } = change;
      if (record.value) lastOffsets.set(record.key.group, offset);
      else if (!this.offsets.hasGroup(record.key.group)) lastOffsets.delete(record.key.group);
      if (record.kind === "offset" || record.kind === "instance") return;
      this.#managerOf(TYPE_OF_RECORD[record.kind]).replay(record);
    });
    const agesMs = new Map<string, number>();
    for (const id of this.offsets.groupIds()) agesMs.set(id, await this.log.ageMs(lastOffsets.get(id)!));
    if (!this.isLeading) return;
    const groups = new Map<string, Group>();
    for (const manager of Object.values(this.managers)) {
      for (const [id, group] of await manager.restore(this.#nowMs())) groups.set(id, group);
    }
    if (!this.isLeading) return;
    for (const id of agesMs.keys()) this.#keep(this.#newEntry(id, groups.get(id)));
    for (const [id, group] of groups) if (!agesMs.has(id)) this.#keep(this.#newEntry(id, group));
    this.#nodeMemory.renewOverdraft();
    for (const entry of this.#entries.values()) {
      entry.writtenMs = this.#nowMs() - (agesMs.get(entry.id) ?? 0);
      if (agesMs.has(entry.id)) entry.idleSinceMs = entry.writtenMs + REFRESH_SHARE * this.#retentionMs;
      this.#schedule(entry);
    }
    this.followTopics();
  }

  close(): void {
    this.log.close();
    this.readers.close();
    this.memory.close();
    this.#expiryAlarm[Symbol.dispose]();
    this.#orphanAlarm[Symbol.dispose]();
    for (const { alarm } of this.#entries.values()) alarm?.[Symbol.dispose]();
    this.#entries.clear();
    for (const type of Object.keys(this.managers)) this.#managerOf(type).close?.();
  }

  group(groupId: string): Group | undefined {
    return this.#entries.get(groupId)?.group;
  }

  groupIds(): string[] {
    return [...this.#entries.keys()];
  }

  list() {
    return [...this.#entries.values()].map(({ id, group }) => ({
      groupId: id,
      protocolType: group.protocolType,
      groupState: group.state,
      groupType: group.type,
    }));
  }

  async leave(groupId: string, leaving: readonly MemberIdentity[]): Promise<ErrorCode[]> {
    const group = this.group(groupId);
    if (!group) return leaving.map(() => ErrorCode.UnknownMemberId);
    return await this.#managerOf(group.type).leave(groupId, group, leaving);
  }

  /**
   * Appends before it returns. With a `producer`, the offsets are part of its transaction, which `Participant.admit`
   * must have just checked.
   */
  commitOffsets(
    groupId: string,
    sender: MemberGeneration,
    offsets: readonly OffsetEntry[],
    producer?: Producer,
  ): Promise<ErrorCode> {
    return this.#commit([{ groupId, sender, offsets }], producer)[0];
  }

  /** Like `commitOffsets`, but appends a moment later, in one batch with the commits of other groups. */
  queueCommit(commit: Commit): Promise<ErrorCode> {
    return this.#commitQueue.add(commit);
  }

  /** HTTP readers are not members, and commit nothing while their topics are quiet. Reading keeps their offsets. */
  keepOffsets(groupId: string): void {
    const entry = this.#entries.get(groupId);
    if (!entry?.group.hasNoMembers || !this.offsets.hasGroup(groupId)) return;
    entry.idleSinceMs = this.#nowMs();
    if (!this.#isRefreshDue(entry, entry.idleSinceMs)) return;
    const refusal = this.log.append(this.offsets.planRefresh(groupId));
    if (!refusal) entry.writtenMs = this.#nowMs();
  }

  /** Keeps the offsets of topics that members subscribe to. `isSubscribed` in the result tells which those are. */
  async deleteOffsets(groupId: string, keys: readonly OffsetKey[]) {
    const entry = this.#entries.get(groupId);
    if (!entry || entry.group.type === SHARE_TYPE) return { errorCode: await this.#notFound() };
    const isSubscribed = entry.group.subscription();
    if (!isSubscribed) return { errorCode: ErrorCode.NonEmptyGroup };
    const refusal = this.log.appendInParts(this.offsets.planDeletion(keys.filter((key) => !isSubscribed(key.topic))));
    this.#schedule(entry);
    return { errorCode: refusal || await this.log.confirmed(), isSubscribed };
  }

  async deleteGroup(groupId: string): Promise<ErrorCode> {
    while (this.#mustPauseDeletions) {
      const errorCode = await this.log.committed();
      if (errorCode) return errorCode;
    }
    const entry = this.#entries.get(groupId);
    if (!entry) return await this.#notFound();
    if (entry.group.state !== "Empty") return ErrorCode.NonEmptyGroup;
    return this.#delete(entry) || await this.log.confirmed();
  }

  /** Call after any change of metadata. Deletes the offsets of deleted topics; if the log refuses, the next call tries again. */
  followTopics(): void {
    for (const type of Object.keys(this.managers)) this.#managerOf(type).topicsChanged?.();
    this.#unswept = this.offsets.hasOrphans ? this.#entries.values() : undefined;
    this.#deleteOrphans();
  }

  #deleteOrphans(): void {
    while (this.#unswept) {
      if (this.#mustPauseDeletions) return this.#orphanAlarm.ringWithin(DELETION_PAUSE_MS);
      const entry = this.#unswept.next().value;
      if (!entry) break;
      const tombstones = this.offsets.planOrphanDeletion(entry.id);
      if (tombstones.length === 0) continue;
      this.log.appendInParts(tombstones);
      this.#schedule(entry);
    }
    this.#unswept = undefined;
  }

  get #mustPauseDeletions(): boolean {
    return this.offsets.inFlightCount >= MAX_DELETIONS_IN_FLIGHT;
  }

  /** Appends the commits of different groups as one batch, and gives the outcome of each. */
  #commit(commits: readonly Commit[], producer?: Producer): Promise<ErrorCode>[] {
    const oneByOne = () => commits.flatMap((commit) => this.#commit([commit], producer));
    // Each new group must be counted before the next is let in.
    if (commits.length > 1 && commits.some(({ groupId }) => !this.#entries.has(groupId))) return oneByOne();
    const nowMs = this.#nowMs();
    const plans = commits.map((commit) => this.#planCommit(commit, nowMs, producer !== undefined));
    const changes: GroupRecord[] = [];
    for (const plan of plans) {
      if (typeof plan !== "object") continue;
      for (const change of plan.changes) changes.push(change);
    }
    const refusal = this.log.append(changes, producer);
    if (refusal === ErrorCode.MessageTooLarge && commits.length > 1) return oneByOne();

    let committed: Promise<ErrorCode> | undefined;
    let confirmed: Promise<ErrorCode> | undefined;
    return plans.map((plan) => {
      if (typeof plan !== "object") return Promise.resolve(plan);
      const isChange = plan.changes.length > 0;
      if (isChange && refusal) {
        return Promise.resolve(refusal === ErrorCode.MessageTooLarge ? ErrorCode.InvalidCommitOffsetSize : refusal);
      }
      this.#noteCommit(plan.entry, nowMs, isChange);
      // Even with nothing to write: the same offsets may still be on their way to the disk.
      return isChange ? committed ??= this.log.committed() : confirmed ??= this.log.confirmed();
    });
  }

  /** The records that a commit takes, or why it is refused. */
  #planCommit({ groupId, sender, offsets }: Commit, nowMs: number, isTransactional: boolean) {
    if (!this.isLeading) return ErrorCode.NotCoordinator;
    const known = this.#entries.get(groupId);
    if (!known && sender.generationId >= 0) return ErrorCode.GroupIdNotFound;
    const entry = known ?? this.#newEntry(groupId);
    const changes = this.offsets.planCommit(offsets, {
      evenIfSame: this.#isRefreshDue(entry, nowMs) || isTransactional,
    });
    const partitions = offsets.map(({ key, value }) => ({ topicId: value.topicId, index: key.partition }));
    const objection = entry.group.validateOffsetCommit(sender, nowMs, isTransactional, partitions);
    if (objection) return objection;
    const { storedBytes, pendingBytes } = this.offsets.growthOf(changes, isTransactional);
    const refusal = known
      ? this.memory.refusalOf(groupId, "stored", storedBytes) ?? this.memory.refusalOf(groupId, "active", pendingBytes)
      : this.memory.refusalOf(groupId, "newGroup", bytesOfGroup(groupId) + storedBytes + pendingBytes);
    return refusal ? ErrorCode.PolicyViolation : { entry, changes };
  }

  #noteCommit(entry: Entry, nowMs: number, wasWritten: boolean): void {
    if (wasWritten) entry.writtenMs = nowMs;
    if (!entry.group.hasNoMembers || !this.offsets.hasGroup(entry.id)) return;
    entry.idleSinceMs = nowMs;
    this.#keep(entry);
    this.#schedule(entry, nowMs);
  }

  #onAppended(change: Change<GroupRecord>): void {
    this.#apply(change);
    if ("marker" in change || change.record.kind === "offset" || change.record.kind === "instance") return;
    this.#managerOf(TYPE_OF_RECORD[change.record.kind]).onAppended?.(change.record);
  }

  #apply(change: Change<GroupRecord>): void {
    this.offsets.appended.apply(change);
    if ("record" in change && change.record.kind === "instance") this.readers.apply(change.record);
  }

  /** A group may be missing because of a deletion that a power cut could still take back. */
  async #notFound(): Promise<ErrorCode> {
    return await this.log.confirmed() || ErrorCode.GroupIdNotFound;
  }

  #managerOf(type: string): GroupManager<Group, MembershipRecord> {
    return this.managers[type as GroupType];
  }

  #registryFor<Own extends Group>(type: string): GroupRegistry<Own, MembershipRecord> {
    const isOwn = (group: Group): group is Own => group.type === type;
    return {
      log: this.log,
      memory: this.memory,
      warn: this.#warn,
      get: (id) => {
        const group = this.group(id);
        return group && isOwn(group) ? group : undefined;
      },
      has: (id) => this.#entries.has(id),
      refusalOf: (id) => this.#entries.has(id) ? undefined : this.memory.refusalOf(id, "newGroup", bytesOfGroup(id)),
      convert: (id, group) => this.#convert(id, group),
      add: (id, group) => {
        if ((!group.hasNoMembers || group.isKeptForGood) && !this.#entries.has(id)) {
          this.#keep(this.#newEntry(id, group));
        }
      },
      reschedule: (id) => {
        const entry = this.#entries.get(id);
        if (entry) this.#afterEvent(entry);
      },
    };
  }

  #keep(entry: Entry): void {
    if (this.#entries.has(entry.id)) return;
    this.#entries.set(entry.id, entry);
    this.memory.charge("stored", bytesOfGroup(entry.id));
  }

  /** As in Kafka, a group that has only ever had offsets is an empty classic group. */
  #newEntry(id: string, group: Group = this.managers.classic.newGroup()): Entry {
    return { id, group, writtenMs: this.#nowMs(), alarm: undefined, idleSinceMs: undefined };
  }

  #convert(id: string, group: Group): ErrorCode {
    const entry = this.#entries.get(id);
    if (!entry || entry.group === group) return ErrorCode.None;
    if (entry.group.type === SHARE_TYPE) {
      this.#warn(
        `Group ${quote(id)} is a share group, and refuses a member of another kind; give that another group.id`,
      );
      return group.type === "classic" ? ErrorCode.InconsistentGroupProtocol : ErrorCode.GroupIdNotFound;
    }
    if (entry.group.state !== "Empty") {
      this.#warn(
        `Group ${quote(id)} refuses a member with another group.protocol; stop all its members to change that`,
      );
      return ErrorCode.InconsistentGroupProtocol;
    }
    const refusal = this.log.append(this.#tombstonesOf(entry));
    if (refusal) return refusal;
    this.#replace(entry, group);
    return ErrorCode.None;
  }

  #replace(entry: Entry, successor: Group): void {
    this.#managerOf(entry.group.type).forget?.(entry.group);
    entry.group = successor;
  }

  #afterEvent(entry: Entry): void {
    this.migration.downgradeIfDue(entry.id);
    this.#schedule(entry);
  }

  #tombstonesOf({ id, group }: Entry): MembershipRecord[] {
    return this.#managerOf(group.type).tombstonesOf(id, group);
  }

  #delete(entry: Entry): ErrorCode {
    const { id, alarm } = entry;
    const refusal = this.log.appendInParts([...this.offsets.planGroupDeletion(id), ...this.#tombstonesOf(entry)]);
    if (refusal) return refusal;
    alarm?.[Symbol.dispose]();
    this.#entries.delete(id);
    this.#managerOf(entry.group.type).forget?.(entry.group);
    this.memory.charge("stored", -bytesOfGroup(id));
    return ErrorCode.None;
  }

  /** Heartbeats do not postpone the alarm. It rings early, finds nothing due, and is set again. */
  #schedule(entry: Entry, nowMs = this.#nowMs()): void {
    entry.idleSinceMs = entry.group.hasNoMembers ? entry.idleSinceMs ?? nowMs : undefined;
    if (entry.group.hasNoMembers) this.#expiryAlarm.ringWithin(Math.max(0, this.#expiryMs(entry) - nowMs));
    const { nextDeadlineMs } = entry.group;
    if (nextDeadlineMs < Infinity) {
      entry.alarm ??= new Alarm(this.#dependencies.host.clock, () => this.#tick(entry));
      entry.alarm.ringWithin(Math.max(0, nextDeadlineMs - nowMs));
    } else {
      entry.alarm?.[Symbol.dispose]();
      entry.alarm = undefined;
    }
  }

  #expiryMs({ id, group, idleSinceMs = Infinity }: Entry): number {
    if (group.isKeptForGood) return Infinity;
    return idleSinceMs + (this.offsets.hasGroup(id) ? this.#retentionMs : UNUSED_GROUP_LIFETIME_MS);
  }

  #isRefreshDue({ group, writtenMs }: Entry, nowMs: number): boolean {
    return group.hasNoMembers && nowMs - writtenMs >= REFRESH_SHARE * this.#retentionMs;
  }

  get #retentionMs(): number {
    return this.#dependencies.config.settings["offsets.retention.minutes"] * 60_000;
  }

  #tick(entry: Entry): void {
    this.#managerOf(entry.group.type).tick(entry.id, entry.group, this.#nowMs());
    if (this.#entries.has(entry.id)) this.#afterEvent(entry);
  }

  #expireGroups(): void {
    const nowMs = this.#nowMs();
    let nextMs = Infinity;
    for (const entry of this.#entries.values()) {
      if (nowMs >= this.#expiryMs(entry) && !this.#mustPauseDeletions) this.#expire(entry, nowMs);
      if (this.#entries.has(entry.id)) nextMs = Math.min(nextMs, this.#expiryMs(entry));
    }
    if (nextMs < Infinity) this.#expiryAlarm.ringWithin(Math.max(DELETION_PAUSE_MS, nextMs - nowMs));
  }

  #expire(entry: Entry, nowMs: number): void {
    if (this.readers.countIn(entry.id) > 0) this.keepOffsets(entry.id);
    if (nowMs < this.#expiryMs(entry)) return;
    entry.idleSinceMs = nowMs; // Should the log refuse, the group gets another lifetime.
    if (this.offsets.hasGroup(entry.id)) {
      this.#dependencies.host.logger.info(
        `Group ${quote(entry.id)} has been idle for offsets.retention.minutes, and expires`,
      );
    }
    this.#delete(entry);
  }

  #nowMs(): number {
    return this.#dependencies.host.clock.monotonicMs();
  }
}

function bytesOfGroup(id: string): number {
  return GROUP_BYTES + 2 * id.length;
}
