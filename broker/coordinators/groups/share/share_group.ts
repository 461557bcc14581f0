/**
 * One share group: its members, and its state in each partition. It changes only by `apply`, and does no I/O.
 *
 * No partition is anyone's alone, so a member gets its new assignment at its next heartbeat, and waits for nobody. The
 * target assignment is not stored, as a new coordinator makes one from what the members hold.
 */
import { ErrorCode } from "../../../../protocol/errors.ts";
import { NO_BYTES } from "../../../../protocol/schema.ts";
import type { TopicIdPartition } from "../../../metadata/commands.ts";
import { type PartitionKey, partitionKey, partitionKeysOf } from "../consumer/partition_keys.ts";
import type { Topics } from "../consumer/subscriptions.ts";
import type { Group, MemberSummary } from "../group.ts";
import { LazyMap } from "../lazy_map.ts";
import type { ShardMemory } from "../memory.ts";
import { assign, type Assignments } from "./assignor.ts";
import type { ShareMember, ShareRecord, StateRecord, StoredState } from "./records.ts";

export const SHARE_TYPE = "share";

const MEMBER_BYTES = 1024;
const NAME_BYTES = 96;
/** For a partition in a member's assignment, and in the target. */
const ASSIGNED_BYTES = 96;
/** Covers `FREE_BATCH_BYTES` too, so that a group which acknowledges roughly in order is never refused a write. */
const STATE_BYTES = 640;
const FREE_BATCH_BYTES = 64;

export interface PartitionState extends TopicIdPartition {
  readonly state: StoredState;
}

export class ShareGroup implements Group {
  readonly type = SHARE_TYPE;
  readonly protocolType = SHARE_TYPE;
  /** 0 while the log has no record of the group itself. */
  #epoch = 0;
  readonly #members = new LazyMap<string, ShareMember>();
  readonly #deadlinesMs = new LazyMap<string, number>();
  readonly #partitions = new LazyMap<PartitionKey, PartitionState>();
  /** `shape` stands for the topics that it was made for. It is unset once the subscriptions have changed. */
  #target: { assignments: Assignments; shape?: string; changeCount?: number } | undefined;

  constructor(readonly id: string, private readonly memory: ShardMemory) {}

  get epoch(): number {
    return this.#epoch;
  }

  get state(): string {
    return this.hasNoMembers ? "Empty" : "Stable";
  }

  get hasNoMembers(): boolean {
    return this.#members.size === 0;
  }

  get isKeptForGood(): boolean {
    return this.#partitions.size > 0;
  }

  get isBlank(): boolean {
    return this.#epoch === 0 && this.hasNoMembers && !this.isKeptForGood;
  }

  get nextDeadlineMs(): number {
    return this.#deadlinesMs.values().reduce((a, b) => Math.min(a, b), Infinity);
  }

  get membersById(): ReadonlyMap<string, ShareMember> {
    return this.#members;
  }

  members(): MemberSummary[] {
    return Array.from(this.#members, ([memberId, { clientId, clientHost }]) => ({ memberId, clientId, clientHost }));
  }

  partitions(): IteratorObject<PartitionState> {
    return this.#partitions.values();
  }

  stateOf({ topicId, index }: TopicIdPartition): StoredState | undefined {
    return this.#partitions.get(partitionKey(topicId, index))?.state;
  }

  subscription(): undefined {}

  validateOffsetCommit(): ErrorCode {
    return ErrorCode.GroupIdNotFound;
  }

  validateOffsetFetch(): ErrorCode {
    return ErrorCode.None;
  }

  apply(record: ShareRecord): void {
    if (record.kind === "shareGroup") this.#epoch = record.value?.epoch ?? 0;
    else if (record.kind === "shareMember") this.#applyMember(record.key.memberId, record.value);
    else this.#applyState(record);
  }

  keepAlive(memberId: string, untilMs: number): void {
    this.#deadlinesMs.set(memberId, untilMs);
  }

  overdueMembers(nowMs: number): string[] {
    return [...this.#deadlinesMs].filter(([, deadlineMs]) => deadlineMs <= nowMs).map(([memberId]) => memberId);
  }

  /** What the member should hold. `changeCount` differs whenever `topics` may have changed. */
  targetOf(memberId: string, topics: Topics, changeCount: number): readonly PartitionKey[] {
    const target = this.#target ??= {
      assignments: new Map(Array.from(this.#members, ([id, { assignment }]) => [id, [...partitionKeysOf(assignment)]])),
    };
    if (target.shape === undefined || target.changeCount !== changeCount) {
      const subscribed = this.#subscribedTopics(topics);
      const shape = subscribed.map(({ id, partitionCount }) => partitionKey(id, partitionCount)).join();
      if (shape !== target.shape) target.assignments = assign(subscribed, target.assignments);
      Object.assign(target, { shape, changeCount });
    }
    return target.assignments.get(memberId) ?? [];
  }

  #subscribedTopics(topics: Topics) {
    const subscribers = new Map<string, string[]>();
    for (const [memberId, { subscribedTopicNames }] of this.#members) {
      for (const name of subscribedTopicNames) if (topics.has(name)) subscribers.getOrInsert(name, []).push(memberId);
    }
    return Array.from(subscribers, ([name, memberIds]) => {
      const { id, partitions } = topics.get(name)!;
      return { id, partitionCount: partitions.length, memberIds };
    });
  }

  #applyMember(memberId: string, member: ShareMember | null): void {
    const known = this.#members.get(memberId);
    this.memory.charge("active", bytesOfMember(memberId, member) - bytesOfMember(memberId, known));
    if (this.#target && !(member && known && isSameSubscription(member, known))) this.#target.shape = undefined;
    if (member) return this.#members.set(memberId, member);
    this.#members.delete(memberId);
    this.#deadlinesMs.delete(memberId);
    if (this.hasNoMembers) this.#target = undefined;
  }

  #applyState({ key: { topicId, index }, value }: StateRecord): void {
    const key = partitionKey(topicId, index);
    this.memory.charge("stored", bytesOfState(value) - bytesOfState(this.#partitions.get(key)?.state));
    if (!value) return void this.#partitions.delete(key);
    // A load decodes from a buffer that it uses again.
    const batches = value.batches.length > 0 ? value.batches.slice() : NO_BYTES;
    this.#partitions.set(key, { topicId, index, state: { ...value, batches } });
  }
}

export function isSameSubscription({ subscribedTopicNames: names }: ShareMember, other: ShareMember): boolean {
  const others = other.subscribedTopicNames;
  return names === others || names.length === others.length && names.every((name, at) => name === others[at]);
}

export function bytesOfMember(memberId: string, member: ShareMember | null | undefined): number {
  if (!member) return 0;
  const texts = [memberId, member.clientId, member.rackId ?? "", ...member.subscribedTopicNames];
  return texts.reduce((sum, text) => sum + NAME_BYTES + 2 * text.length, MEMBER_BYTES) +
    member.assignment.reduce((sum, { partitions }) => sum + NAME_BYTES + ASSIGNED_BYTES * partitions.length, 0);
}

export function bytesOfState(state: StoredState | null | undefined): number {
  return state ? STATE_BYTES + Math.max(0, state.batches.length - FREE_BATCH_BYTES) : 0;
}
