/**
 * Lets a group change protocol while it has members. The first member with `group.protocol=consumer` upgrades a classic
 * group, whose members stay on as classic members of a consumer group. Once only those are left, it is downgraded.
 * Either change is one batch in the log, so the next coordinator finds the group whole under one protocol or the other.
 */
import { ErrorCode, errorFields, KafkaError, quote } from "../../../protocol/errors.ts";
import { requireVersion } from "../../metadata/image.ts";
import { OFFSETS_TOPIC } from "../../metadata/topic_names.ts";
import type { ShardLog } from "../runtime/shard_log.ts";
import type { ClassicGroup } from "./classic/classic_group.ts";
import {
  joinRefusal,
  type JoinRequest,
  type JoinResponse,
  type SyncRequest,
  type SyncResponse,
} from "./classic/events.ts";
import { JOIN_EPOCH } from "./consumer/current_assignment.ts";
import { ConsumerGroupMetadata } from "./consumer/group_metadata.ts";
import type { Heartbeat, HeartbeatResponse } from "./consumer/heartbeat.ts";
import { cannotUpgrade, downgradedGroup, upgradeRecords } from "./conversions.ts";
import type { Group, GroupDependencies, MemberGeneration } from "./group.ts";
import type { GroupManagers } from "./group_types.ts";
import type { ShardMemory } from "./memory.ts";
import type { GroupRecord } from "./records.ts";

export interface MigratingShard {
  readonly managers: GroupManagers;
  readonly log: Pick<ShardLog<GroupRecord>, "append">;
  readonly memory: ShardMemory;
  warn(message: string): void;
  /** Puts `successor` in the place of the group with that id. The log must have been told already. */
  replace(groupId: string, successor: Group): void;
}

/** Takes the requests of both protocols, and hands each to the manager of the group that it names. */
export class Migration {
  constructor(private readonly shard: MigratingShard, private readonly dependencies: GroupDependencies) {}

  async join(request: JoinRequest, hungUp: AbortSignal): Promise<JoinResponse> {
    const { classic, consumer } = this.shard.managers;
    const group = consumer.get(request.groupId);
    if (!group || group.hasNoMembers) return await classic.join(request, hungUp);
    try {
      // Kafka refuses one that is a member already too, which would stop a consumer that is at work.
      if (!group.metadata.members.get(request.memberId)?.classic) this.#requireMixing("disabled");
    } catch (error) {
      const { errorMessage } = errorFields(error);
      this.shard.warn(`Group ${quote(group.id)} refuses a member with group.protocol=classic: ${errorMessage}`);
      return joinRefusal(ErrorCode.InconsistentGroupProtocol, request.memberId);
    }
    return await consumer.joinClassic(group, request);
  }

  sync(request: SyncRequest, hungUp: AbortSignal): Promise<SyncResponse> {
    const { classic, consumer } = this.shard.managers;
    const group = consumer.get(request.groupId);
    return group ? consumer.syncClassic(group, request) : classic.sync(request, hungUp);
  }

  classicHeartbeat(groupId: string, sender: MemberGeneration): ErrorCode {
    const { classic, consumer } = this.shard.managers;
    const group = consumer.get(groupId);
    return group ? consumer.heartbeatClassic(group, sender) : classic.heartbeat(groupId, sender);
  }

  async consumerHeartbeat(heartbeat: Heartbeat): Promise<HeartbeatResponse> {
    const { groupId, memberEpoch } = heartbeat;
    const { classic, consumer } = this.shard.managers;
    const group = classic.get(groupId);
    try {
      const errorCode = group && group.state !== "Empty" && memberEpoch === JOIN_EPOCH && this.#upgrade(groupId, group);
      if (errorCode) return { errorCode };
    } catch (error) {
      const { errorCode, errorMessage: reason } = errorFields(error);
      const errorMessage = `Group ${quote(groupId)} has members that use the classic protocol, ` +
        `and cannot take one with group.protocol=consumer: ${reason}`;
      this.shard.warn(errorMessage);
      // Clients retry this code, so the member gets in once all nodes are upgraded, or the last classic member has left.
      if (errorCode === ErrorCode.UnsupportedVersion) {
        return { errorCode: ErrorCode.CoordinatorLoadInProgress, errorMessage };
      }
      return {
        errorCode: errorCode === ErrorCode.PolicyViolation ? errorCode : ErrorCode.GroupIdNotFound,
        errorMessage,
      };
    }
    return await consumer.heartbeat(heartbeat);
  }

  /** Call after any event of a group. Should the log refuse, the group works on as it is, and its next event tries again. */
  downgradeIfDue(groupId: string): void {
    const { classic, consumer } = this.shard.managers;
    const { config: { settings }, metadata, host } = this.dependencies;
    const group = consumer.get(groupId);
    if (!group || !["bidirectional", "downgrade"].includes(settings["group.consumer.migration.policy"])) return;
    const stored = downgradedGroup(group.metadata, metadata.image.topics);
    if (!stored || stored.members.length > settings["group.max.size"]) return;
    const refusal = this.shard.log.append([
      ...group.memberTombstones(),
      ...consumer.tombstonesOf(groupId),
      classic.recordOf(groupId, stored),
    ]);
    if (refusal) return;
    host.logger.info(`Group ${quote(groupId)} has only classic members left, and returns to the classic protocol`);
    this.shard.replace(groupId, classic.adopt(groupId, stored));
  }

  /** Throws `KafkaError` with the reason why the group cannot change, and returns any refusal of the log. */
  #upgrade(groupId: string, group: ClassicGroup): ErrorCode {
    const { managers: { classic, consumer }, log, memory } = this.shard;
    const { config: { settings }, metadata: { image }, host } = this.dependencies;
    this.#requireMixing("disabled", "downgrade");
    if (group.members().length > settings["group.consumer.max.size"]) {
      throw cannotUpgrade("it is larger than group.consumer.max.size");
    }
    const records = upgradeRecords(groupId, group, image.topics);
    const metadata = new ConsumerGroupMetadata();
    for (const record of records) metadata.apply(record);
    memory.requireRoom(groupId, "active", metadata.heldBytes - group.heldBytes);
    const refusal = log.append([...classic.tombstonesOf(groupId, group), ...records]);
    if (refusal === ErrorCode.MessageTooLarge) {
      throw cannotUpgrade(`it does not fit one batch; raise max.message.bytes of ${OFFSETS_TOPIC}`);
    }
    if (refusal) return refusal;
    host.logger.info(`Group ${quote(groupId)} changes to the consumer protocol, and keeps its classic members`);
    classic.dissolve(groupId, group);
    this.shard.replace(groupId, consumer.adopt(groupId, metadata));
    return ErrorCode.None;
  }

  #requireMixing(...forbiddingPolicies: string[]): void {
    const { config, metadata } = this.dependencies;
    const policy = config.settings["group.consumer.migration.policy"];
    if (forbiddingPolicies.includes(policy)) {
      throw new KafkaError(ErrorCode.InconsistentGroupProtocol, `group.consumer.migration.policy is ${policy}`);
    }
    requireVersion(metadata.image, 2, "A group of both protocols");
  }
}
