import { ErrorCode, errorFields, KafkaError, quote } from "../../../../protocol/errors.ts";
import { groupConfig, type MemberTiming, memberTiming } from "../../../metadata/group_config.ts";
import { JOIN_EPOCH, LEAVE_EPOCH } from "../consumer/current_assignment.ts";
import { byTopic, isSameSet, partitionKeysOf } from "../consumer/partition_keys.ts";
import type { GroupDependencies, GroupManager, GroupRegistry, MemberIdentity } from "../group.ts";
import { describedMember, type ShareHeartbeat, type ShareHeartbeatResponse } from "./heartbeat.ts";
import type { ShareMember, ShareRecord } from "./records.ts";
import { bytesOfMember, isSameSubscription, ShareGroup } from "./share_group.ts";
import { check, shareGroupIn, ShareStates } from "./states.ts";

/** How soon a member that has missed its deadline is removed again, if the log refused. */
const REMOVAL_RETRY_MS = 1000;

/** Connects the share groups of one shard to its log. Their members are handled here, and their progress in `states`. */
export class ShareGroupManager implements GroupManager<ShareGroup, ShareRecord> {
  readonly states: ShareStates;
  /** All of which the log has any record. */
  readonly #groups = new Map<string, ShareGroup>();
  #changeCount = 0;

  constructor(
    private readonly registry: GroupRegistry<ShareGroup, ShareRecord>,
    private readonly dependencies: GroupDependencies,
  ) {
    this.states = new ShareStates(registry, this.#groups, dependencies.metadata);
  }

  get(groupId: string): ShareGroup | undefined {
    return this.registry.get(groupId);
  }

  replay(record: ShareRecord): void {
    // The shard keeps a group for a while after its last record has gone.
    const group = this.#groups.getOrInsertComputed(
      record.key.group,
      (id) => this.get(id) ?? new ShareGroup(id, this.registry.memory),
    );
    if (record.kind === "shareState") this.states.count(record, group.stateOf(record.key) !== undefined);
    group.apply(record);
    if (group.isBlank) this.#groups.delete(group.id);
  }

  onAppended(record: ShareRecord): void {
    this.replay(record);
  }

  restore(nowMs: number): Map<string, ShareGroup> {
    for (const group of this.#groups.values()) {
      const untilMs = nowMs + this.#timingOf(group.id).sessionTimeoutMs;
      for (const memberId of group.membersById.keys()) group.keepAlive(memberId, untilMs);
    }
    return this.#groups;
  }

  /** Even a response that writes nothing may depend on a write in flight, or come from a coordinator that was replaced. */
  async heartbeat(heartbeat: ShareHeartbeat): Promise<ShareHeartbeatResponse> {
    const { log } = this.registry;
    let response: ShareHeartbeatResponse;
    try {
      response = this.#respondTo(heartbeat);
    } catch (error) {
      response = errorFields(error);
    }
    if (this.get(heartbeat.groupId)) this.registry.reschedule(heartbeat.groupId);
    const errorCode = await log.committed() || await log.confirmLeadership();
    return errorCode ? { errorCode } : response;
  }

  /** As in Kafka, LeaveGroup knows no members of share groups. */
  leave(_groupId: string, _group: ShareGroup, leaving: readonly MemberIdentity[]): Promise<ErrorCode[]> {
    return Promise.resolve(leaving.map(() => ErrorCode.UnknownMemberId));
  }

  tick(_groupId: string, group: ShareGroup, nowMs: number): void {
    for (const memberId of group.overdueMembers(nowMs)) {
      const refusal = this.#remove(group, memberId, "its session has timed out");
      if (refusal) group.keepAlive(memberId, nowMs + REMOVAL_RETRY_MS);
    }
  }

  topicsChanged(): void {
    this.#changeCount++;
    this.states.deleteOrphans();
  }

  tombstonesOf(groupId: string, group: ShareGroup): ShareRecord[] {
    return [...this.states.tombstonesOf(group), { kind: "shareGroup", key: { group: groupId }, value: null }];
  }

  #respondTo(heartbeat: ShareHeartbeat): ShareHeartbeatResponse {
    const { groupId, memberId, memberEpoch } = heartbeat;
    const existing = shareGroupIn(this.registry, groupId);
    const known = existing?.membersById.get(memberId);
    if (memberEpoch !== JOIN_EPOCH) {
      // Kafka says of a missing group that it is not found, which is fatal to a member that was merely cut off for long.
      if (!existing || !known) {
        throw new KafkaError(ErrorCode.UnknownMemberId, `Group ${quote(groupId)} has no member ${quote(memberId)}`);
      }
      if (memberEpoch === LEAVE_EPOCH) return { errorCode: this.#remove(existing, memberId), memberId, memberEpoch };
      if (memberEpoch !== known.memberEpoch && memberEpoch !== known.previousEpoch) {
        throw new KafkaError(ErrorCode.FencedMemberEpoch, `The member's epoch is ${known.memberEpoch}; join again`);
      }
    }
    if (!known) this.#checkRoomToJoin(groupId, existing);
    const member = describedMember(heartbeat, known);
    const isNewSubscription = !known || !isSameSubscription(member, known);
    if (
      isNewSubscription || (["rackId", "clientId", "clientHost"] as const).some((key) => member[key] !== known[key])
    ) {
      this.#store(groupId, memberId, member, (existing?.epoch ?? 0) + Number(isNewSubscription));
    }
    const group = this.#groups.get(groupId)!;
    const { sessionTimeoutMs, heartbeatIntervalMs } = this.#timingOf(groupId);
    group.keepAlive(memberId, this.dependencies.host.clock.monotonicMs() + sessionTimeoutMs);
    this.registry.add(groupId, group);
    if (!known) this.#report(group, `gains member ${quote(memberId)}`);

    const assigned = this.#reconcile(group, heartbeat, member);
    const mayLackAssignment = assigned.assignment !== member.assignment || memberEpoch !== member.memberEpoch ||
      heartbeat.subscribedTopicNames !== null;
    return {
      errorCode: ErrorCode.None,
      memberId,
      memberEpoch: assigned.memberEpoch,
      heartbeatIntervalMs,
      assignment: mayLackAssignment ? { topicPartitions: assigned.assignment } : null,
    };
  }

  #checkRoomToJoin(groupId: string, group: ShareGroup | undefined): void {
    const noRoom = this.registry.refusalOf(groupId);
    if (noRoom) throw new KafkaError(ErrorCode.PolicyViolation, noRoom);
    const maxSize = this.dependencies.config.settings["group.share.max.size"];
    if ((group?.membersById.size ?? 0) < maxSize) return;
    const message = `Group ${quote(groupId)} has ${maxSize} members; raise group.share.max.size for more`;
    throw new KafkaError(ErrorCode.GroupMaxSizeReached, message);
  }

  /** Brings a member to its target. A new assignment always comes with a new epoch, which tells if a response was lost. */
  #reconcile(group: ShareGroup, { memberId, memberEpoch: previousEpoch }: ShareHeartbeat, member: ShareMember) {
    const target = group.targetOf(memberId, this.dependencies.metadata.image.topics, this.#changeCount);
    const isOnTarget = isSameSet(new Set(target), partitionKeysOf(member.assignment));
    const hasGroupEpoch = member.memberEpoch === group.epoch;
    if (isOnTarget && hasGroupEpoch) return member;
    const memberEpoch = group.epoch + Number(hasGroupEpoch);
    const next = {
      ...member,
      memberEpoch,
      previousEpoch,
      assignment: isOnTarget ? member.assignment : byTopic(target),
    };
    this.#store(group.id, memberId, next, memberEpoch);
    return next;
  }

  #store(groupId: string, memberId: string, member: ShareMember, epoch: number): void {
    const known = this.get(groupId)?.membersById.get(memberId);
    this.registry.memory.requireRoom(
      groupId,
      "active",
      bytesOfMember(memberId, member) - bytesOfMember(memberId, known),
    );
    check(this.#append(groupId, memberId, member, epoch));
  }

  #remove(group: ShareGroup, memberId: string, reason = "it has left"): ErrorCode {
    const refusal = this.#append(group.id, memberId, null, group.epoch + 1);
    if (!refusal) this.#report(group, `loses member ${quote(memberId)}: ${reason}`);
    return refusal;
  }

  #append(group: string, memberId: string, value: ShareMember | null, epoch: number): ErrorCode {
    return this.registry.log.append([
      { kind: "shareGroup", key: { group }, value: { epoch } },
      { kind: "shareMember", key: { group, memberId }, value },
    ]);
  }

  #timingOf(groupId: string): MemberTiming {
    const { config, metadata } = this.dependencies;
    return memberTiming(groupConfig(config, metadata.image, groupId), "share");
  }

  #report({ id }: ShareGroup, message: string): void {
    this.dependencies.host.logger.info(`Share group ${quote(id)} ${message}`);
  }
}
