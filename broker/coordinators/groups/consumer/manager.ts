import { ErrorCode, errorFields, quote } from "../../../../protocol/errors.ts";
import { formatUuid } from "../../../../protocol/schema.ts";
import { compilePattern } from "../../../base/patterns.ts";
import { groupConfig, memberTiming } from "../../../metadata/group_config.ts";
import { OFFSETS_TOPIC } from "../../../metadata/topic_names.ts";
import { Access } from "../../../security/access.ts";
import {
  joinRefusal,
  type JoinRequest,
  type JoinResponse,
  syncRefusal,
  type SyncRequest,
  type SyncResponse,
} from "../classic/events.ts";
import { isOversized } from "../classic/manager.ts";
import type { GroupDependencies, GroupManager, GroupRegistry, MemberGeneration, MemberIdentity } from "../group.ts";
import { ConsumerGroup, type ConsumerGroupConfig, type Steps } from "./consumer_group.ts";
import { JOIN_EPOCH } from "./current_assignment.ts";
import { ConsumerGroupMetadata } from "./group_metadata.ts";
import type { Heartbeat, HeartbeatResponse } from "./heartbeat.ts";
import type { ConsumerRecord } from "./records.ts";

const TOO_LARGE = `The topics do not fit one batch; name fewer, or raise message.max.bytes for ${OFFSETS_TOPIC}`;

/** Connects the consumer groups of one shard to its log, and to the broker's settings and topics. */
export class ConsumerGroupManager implements GroupManager<ConsumerGroup, ConsumerRecord> {
  readonly #config: ConsumerGroupConfig & { changeCount: number };
  readonly #replayed = new Map<string, ConsumerGroupMetadata>();

  constructor(
    private readonly registry: GroupRegistry<ConsumerGroup, ConsumerRecord>,
    private readonly dependencies: GroupDependencies,
  ) {
    const { config, metadata, guard, host } = dependencies;
    const { settings } = config;
    this.#config = {
      maxSize: settings["group.consumer.max.size"],
      memory: registry.memory,
      timingOf: (groupId) => memberTiming(groupConfig(config, metadata.image, groupId), "consumer"),
      assignors: settings["group.consumer.assignors"],
      changeCount: 0,
      topics: () => metadata.image.topics,
      describableBy({ principal, clientHost }) {
        const access = new Access(guard, principal, clientHost.slice("/".length));
        return (topic) => access.may("Describe", "topic", topic);
      },
      uniqueSuffix: () => formatUuid(host.random.bytes(16)),
      report: (groupId, message) => host.logger.info(`Group ${quote(groupId)} ${message}`),
    };
  }

  get(groupId: string): ConsumerGroup | undefined {
    return this.registry.get(groupId);
  }

  replay(record: ConsumerRecord): void {
    const metadata = this.#replayed.get(record.key.group) ?? new ConsumerGroupMetadata();
    metadata.apply(record);
    if (metadata.isBlank) this.#replayed.delete(record.key.group);
    else this.#replayed.set(record.key.group, metadata);
  }

  async restore(nowMs: number): Promise<Map<string, ConsumerGroup>> {
    const groups = new Map<string, ConsumerGroup>();
    for (const [groupId, metadata] of this.#replayed) {
      if (metadata.epoch === 0) continue;
      const group = this.adopt(groupId, metadata, nowMs);
      const { subscriptions } = group;
      for (const pattern of subscriptions.patterns()) subscriptions.addPattern(pattern, await compilePattern(pattern));
      groups.set(groupId, group);
    }
    this.#replayed.clear();
    return groups;
  }

  /** Makes a group of what is in the log. */
  adopt(groupId: string, metadata: ConsumerGroupMetadata, nowMs = this.#nowMs()): ConsumerGroup {
    return new ConsumerGroup(groupId, metadata, this.#config, nowMs);
  }

  heartbeat(heartbeat: Heartbeat): Promise<HeartbeatResponse> {
    return this.#confirmed(() => this.#respondTo(heartbeat), (errorCode) => ({ errorCode }));
  }

  joinClassic(group: ConsumerGroup, request: JoinRequest): Promise<JoinResponse> {
    const refuse = (errorCode: ErrorCode) => joinRefusal(errorCode, "");
    return this.#confirmed(() => {
      if (isOversized(request, this.registry.warn)) return refuse(ErrorCode.PolicyViolation);
      const outcome = this.#perform(group.joinClassic(request, this.#nowMs()));
      this.registry.reschedule(group.id);
      return "memberId" in outcome ? outcome : refuse(outcome.errorCode);
    }, refuse);
  }

  /** The caller has confirmed the leadership. */
  async syncClassic(group: ConsumerGroup, request: SyncRequest): Promise<SyncResponse> {
    const response = group.syncClassic(request, this.#nowMs());
    this.registry.reschedule(group.id);
    const errorCode = await this.registry.log.committed();
    return errorCode ? syncRefusal(errorCode) : response;
  }

  heartbeatClassic(group: ConsumerGroup, sender: MemberGeneration): ErrorCode {
    const errorCode = group.heartbeatClassic(sender, this.#nowMs());
    if (errorCode === ErrorCode.RebalanceInProgress) this.registry.reschedule(group.id);
    return errorCode;
  }

  async leave(groupId: string, group: ConsumerGroup, leaving: readonly MemberIdentity[]): Promise<ErrorCode[]> {
    const codes = leaving.map((identity) => this.#perform(group.removeMember(identity)).errorCode);
    this.registry.reschedule(groupId);
    const errorCode = await this.registry.log.committed();
    return codes.map((code) => errorCode || code);
  }

  topicsChanged(): void {
    this.#config.changeCount++;
  }

  tick(_groupId: string, group: ConsumerGroup, nowMs: number): void {
    this.#perform(group.tick(nowMs));
  }

  tombstonesOf(groupId: string): ConsumerRecord[] {
    const tombstone = { key: { group: groupId }, value: null };
    return [{ kind: "targetEpoch", ...tombstone }, { kind: "groupEpoch", ...tombstone }];
  }

  forget(group: ConsumerGroup): void {
    group.refundMemory();
  }

  /** Even a response that writes nothing may depend on a write in flight, or come from a coordinator that was replaced. */
  async #confirmed<Response>(respond: () => Response, refuse: (errorCode: ErrorCode) => Response): Promise<Response> {
    const { log } = this.registry;
    const { endOffset } = log.partition.log;
    const response = respond();
    const hasWritten = log.partition.log.endOffset > endOffset;
    const errorCode = await log.committed() || (!hasWritten && await log.confirmLeadership());
    return errorCode ? refuse(errorCode) : response;
  }

  #nowMs(): number {
    return this.dependencies.host.clock.monotonicMs();
  }

  #respondTo(heartbeat: Heartbeat): HeartbeatResponse {
    const { groupId, memberEpoch } = heartbeat;
    const nowMs = this.#nowMs();
    const existing = this.get(groupId);
    // Kafka says that the group is not found, which is fatal to a member that was merely cut off for long.
    if (!existing && memberEpoch !== JOIN_EPOCH) return { errorCode: ErrorCode.UnknownMemberId };
    const noRoom = this.registry.refusalOf(groupId);
    if (noRoom) return { errorCode: ErrorCode.PolicyViolation, errorMessage: noRoom };
    const group = existing ?? new ConsumerGroup(groupId, new ConsumerGroupMetadata(), this.#config, nowMs);
    const refusal = this.registry.convert(groupId, group);
    if (refusal) return { errorCode: refusal };
    const response = this.#perform(group.heartbeat(heartbeat, nowMs));
    this.registry.add(groupId, group);
    this.registry.reschedule(groupId);
    return response;
  }

  /** Runs an event until it ends or the log refuses a step. Its records are appended, but not yet committed. */
  #perform<Result>(steps: Steps<Result>): Result | { errorCode: ErrorCode; errorMessage?: string } {
    try {
      for (let step = steps.next();; step = steps.next()) {
        if (step.done) return step.value;
        const errorCode = this.registry.log.append(step.value);
        if (errorCode === ErrorCode.MessageTooLarge) return { errorCode, errorMessage: TOO_LARGE };
        if (errorCode) return { errorCode };
      }
    } catch (error) {
      return errorFields(error);
    }
  }
}
