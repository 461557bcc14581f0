/** What a shard asks of every type of group, and what it gives each in return. */
import type { ErrorCode } from "../../../protocol/errors.ts";
import type { BrokerConfig } from "../../config/mod.ts";
import type { TopicIdPartition } from "../../metadata/commands.ts";
import type { Guard } from "../../security/guard.ts";
import type { ShardDependencies, ShardLog } from "../runtime/shard_log.ts";
import type { ShardMemory } from "./memory.ts";

export const CONSUMER_PROTOCOL_TYPE = "consumer";

export interface GroupDependencies extends ShardDependencies {
  readonly config: BrokerConfig;
  readonly guard: Guard;
}

export interface MemberIdentity {
  readonly memberId: string;
  /** Set by a static member, which keeps its place across its own restarts. */
  readonly groupInstanceId: string | null;
}

/** Which member a request says that it is from, and in which generation. */
export interface MemberGeneration extends MemberIdentity {
  /** Under the consumer protocol, the member's epoch. Negative if the request is not from a member. */
  readonly generationId: number;
  /** The request is too old to be told that an epoch is stale. */
  readonly predatesMemberEpochs?: boolean;
}

export interface MemberSummary {
  readonly memberId: string;
  readonly clientId: string;
  readonly clientHost: string;
}

/** The membership of one group, as a state machine without I/O. Its offsets are kept by the shard. */
export interface Group {
  /** As ListGroups names it, and its key in `GROUP_TYPES`. */
  readonly type: string;
  readonly protocolType: string;
  /** As ListGroups names it. Only a group that is "Empty" can be deleted, or give way to one of any other type. */
  readonly state: string;
  /** Pending members count as members here. Only a group without any can expire. */
  readonly hasNoMembers: boolean;
  /** It holds progress of its own, and never expires. */
  readonly isKeptForGood?: boolean;
  /** When its manager's `tick` is next due. */
  readonly nextDeadlineMs: number;
  members(): readonly MemberSummary[];
  /** Tells which topics the members may be reading. Undefined if they are not consumers, so that we cannot know. */
  subscription(): ((topic: string) => boolean) | undefined;
  validateOffsetCommit(
    sender: MemberGeneration,
    nowMs: number,
    isTransactional: boolean,
    partitions: readonly TopicIdPartition[],
  ): ErrorCode;
  validateOffsetFetch(memberId: string | null, memberEpoch: number): ErrorCode;
}

/** Does the I/O for one shard's groups of one type. The requests that only this type has are further methods of it. */
export interface GroupManager<Own extends Group, OwnRecord> {
  /** Called with each of the type's records while the shard loads. */
  replay(record: OwnRecord): void;
  /** Called with each of the type's records that is appended later. */
  onAppended?(record: OwnRecord): void;
  /** Called once, after the last `replay`. Returns the groups by id. */
  restore(nowMs: number): Map<string, Own> | Promise<Map<string, Own>>;
  /** Removes the members that have missed a deadline. May be called early. */
  tick(groupId: string, group: Own, nowMs: number): void;
  /** For LeaveGroup, by which an admin client also removes members of any type of group. Gives a code for each. */
  leave(groupId: string, group: Own, leaving: readonly MemberIdentity[]): Promise<ErrorCode[]>;
  /** The records that take an empty group out of the log, all but its offsets. */
  tombstonesOf(groupId: string, group: Own): OwnRecord[];
  /** Called after any change of the cluster's metadata. */
  topicsChanged?(): void;
  /** Called when a group has been deleted, or replaced by one of another type. */
  forget?(group: Own): void;
  /** Answers the requests that still wait. */
  close?(): void;
}

/** The shard, as one manager sees it. Groups of all types share one space of ids, and one share of memory. */
export interface GroupRegistry<Own extends Group, OwnRecord> {
  readonly log: Pick<
    ShardLog<OwnRecord>,
    "partition" | "append" | "appendInParts" | "confirmed" | "committed" | "confirmLeadership"
  >;
  readonly memory: ShardMemory;
  /** Logs a warning, at a limited rate. */
  warn(message: string): void;
  /** Undefined also if the id belongs to a group of another type. */
  get(groupId: string): Own | undefined;
  /** Whether a group of any type has the id. */
  has(groupId: string): boolean;
  /** Undefined if the group exists, or there is room for one more. Otherwise warns, and says why not. */
  refusalOf(groupId: string): string | undefined;
  /**
   * If the id belongs to a group of another type, puts `group` in its place and keeps the offsets. Gives
   * INCONSISTENT_GROUP_PROTOCOL unless that group is empty.
   */
  convert(groupId: string, group: Own): ErrorCode;
  /** Call after a join. A new group is kept only if that left a member in it, or it `isKeptForGood`. */
  add(groupId: string, group: Own): void;
  /** Call after every event that may have changed the group's members or brought its deadline forward. */
  reschedule(groupId: string): void;
}
