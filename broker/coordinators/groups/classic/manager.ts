import { whenAborted } from "../../../../host/async.ts";
import { ErrorCode, quote } from "../../../../protocol/errors.ts";
import { formatUuid } from "../../../../protocol/schema.ts";
import { OFFSETS_TOPIC } from "../../../metadata/topic_names.ts";
import { PendingReplies } from "../../runtime/pending_replies.ts";
import type { GroupDependencies, GroupManager, GroupRegistry, MemberGeneration, MemberIdentity } from "../group.ts";
import { ClassicGroup, type ClassicGroupConfig } from "./classic_group.ts";
import {
  joinRefusal,
  type JoinRequest,
  type JoinResponse,
  type StoreEffect,
  syncRefusal,
  type SyncRequest,
  type SyncResponse,
} from "./events.ts";
import { bytesOf, type Ticket } from "./members.ts";
import { protocolsOf } from "./protocols.ts";
import type { ClassicRecord, StoredGroup } from "./records.ts";

/** The most memory for one member as it joins. */
export const MAX_MEMBER_BYTES = 1024 * 1024;

export function isOversized(request: JoinRequest, warn: (message: string) => void): boolean {
  if (bytesOfJoiner(request) <= MAX_MEMBER_BYTES) return false;
  warn(`Cannot let a member into group ${quote(request.groupId)}: its metadata is over ${MAX_MEMBER_BYTES} bytes`);
  return true;
}

function bytesOfJoiner(request: JoinRequest): number {
  return bytesOf({ ...request, protocols: protocolsOf(request.protocols) });
}

/** Connects the classic groups of one shard to its log, and to the requests that wait for them. */
export class ClassicGroupManager implements GroupManager<ClassicGroup, ClassicRecord> {
  readonly #config: ClassicGroupConfig;
  readonly #joins = new PendingReplies<JoinResponse>();
  readonly #syncs = new PendingReplies<SyncResponse>();
  readonly #replayed = new Map<string, StoredGroup>();
  /** What is charged for each group that has members, as of its last event. */
  readonly #heldBytes = new Map<ClassicGroup, number>();

  constructor(
    private readonly registry: GroupRegistry<ClassicGroup, ClassicRecord>,
    private readonly dependencies: GroupDependencies,
  ) {
    const { host, config: { settings } } = dependencies;
    this.#config = {
      maxSize: settings["group.max.size"],
      initialDelayMs: settings["group.initial.rebalance.delay.ms"],
      uniqueSuffix: () => formatUuid(host.random.bytes(16)),
    };
  }

  newGroup(): ClassicGroup {
    return new ClassicGroup(this.#config);
  }

  get(groupId: string): ClassicGroup | undefined {
    return this.registry.get(groupId);
  }

  replay({ key, value }: ClassicRecord): void {
    if (value) this.#replayed.set(key.group, value);
    else this.#replayed.delete(key.group);
  }

  restore(nowMs: number): Map<string, ClassicGroup> {
    const groups = new Map<string, ClassicGroup>();
    for (const [groupId, stored] of this.#replayed) groups.set(groupId, this.adopt(groupId, stored, nowMs));
    this.#replayed.clear();
    return groups;
  }

  /** Makes a group of what is in the log. */
  adopt(groupId: string, stored: StoredGroup, nowMs = this.#nowMs()): ClassicGroup {
    const group = ClassicGroup.restore(stored, this.#config, nowMs);
    this.#performEffects(groupId, group);
    this.#charge(group, group.heldBytes);
    return group;
  }

  dissolve(groupId: string, group: ClassicGroup): void {
    group.dissolve(this.#nowMs());
    this.#performEffects(groupId, group);
  }

  recordOf(groupId: string, stored: StoredGroup): ClassicRecord {
    const value = { ...stored, currentStateTimestamp: this.dependencies.host.clock.wallMs() };
    return { kind: "group", key: { group: groupId }, value };
  }

  async join(request: JoinRequest, hungUp: AbortSignal): Promise<JoinResponse> {
    const { groupId, memberId } = request;
    if (this.registry.refusalOf(groupId)) return joinRefusal(ErrorCode.PolicyViolation, memberId);
    const group = this.get(groupId) ?? this.newGroup();
    if (isOversized(request, this.registry.warn)) return joinRefusal(ErrorCode.PolicyViolation, memberId);
    const bytes = bytesOfJoiner(request);
    const refusal = this.#checkGrowth(groupId, bytes - group.bytesOf(request)) || this.registry.convert(groupId, group);
    if (refusal) return joinRefusal(refusal, memberId);
    const { ticket, answered } = this.#joins.park();
    group.join(request, ticket, this.#nowMs());
    this.registry.add(groupId, group);
    this.#afterEvent(groupId, group);
    using _ = whenAborted(hungUp, () => this.#abandonJoin(groupId, group, ticket));
    return await answered;
  }

  async sync(request: SyncRequest, hungUp: AbortSignal): Promise<SyncResponse> {
    const { groupId } = request;
    const group = this.get(groupId);
    if (!group) return syncRefusal(ErrorCode.UnknownMemberId);
    const bytes = request.assignments.reduce((sum, { assignment }) => sum + assignment.length, 0);
    const refusal = bytes > 0 && this.#checkGrowth(groupId, bytes - group.assignedBytes);
    if (refusal) return syncRefusal(refusal);
    const { ticket, answered } = this.#syncs.park();
    group.sync(request, ticket, this.#nowMs());
    this.#afterEvent(groupId, group);
    using _ = whenAborted(hungUp, () => this.#syncs.answer(ticket, syncRefusal(ErrorCode.NotCoordinator)));
    return await answered;
  }

  heartbeat(groupId: string, sender: MemberGeneration): ErrorCode {
    return this.get(groupId)?.heartbeat(sender, this.#nowMs()) ?? ErrorCode.UnknownMemberId;
  }

  async leave(groupId: string, group: ClassicGroup, leaving: readonly MemberIdentity[]): Promise<ErrorCode[]> {
    const codes = group.leave(leaving, this.#nowMs());
    this.#afterEvent(groupId, group);
    // So that a restart does not bring back the last member. It has left whether or not the write succeeds.
    if (group.state === "Empty") await this.registry.log.committed();
    return codes;
  }

  tick(groupId: string, group: ClassicGroup, nowMs: number): void {
    group.tick(nowMs);
    this.#performEffects(groupId, group);
  }

  tombstonesOf(groupId: string, group: ClassicGroup): ClassicRecord[] {
    return group.mayBeInLog ? [{ kind: "group", key: { group: groupId }, value: null }] : [];
  }

  /** An empty group may still have pending members. */
  forget(group: ClassicGroup): void {
    this.#charge(group, 0);
  }

  close(): void {
    this.#joins.answerAll(joinRefusal(ErrorCode.NotCoordinator, ""));
    this.#syncs.answerAll(syncRefusal(ErrorCode.NotCoordinator));
  }

  #checkGrowth(groupId: string, bytes: number): ErrorCode {
    return this.registry.memory.refusalOf(groupId, "active", bytes) ? ErrorCode.PolicyViolation : ErrorCode.None;
  }

  #abandonJoin(groupId: string, group: ClassicGroup, ticket: Ticket): void {
    group.abandon(ticket, this.#nowMs());
    this.#afterEvent(groupId, group);
    this.#joins.answer(ticket, joinRefusal(ErrorCode.NotCoordinator, ""));
  }

  #afterEvent(groupId: string, group: ClassicGroup): void {
    this.#performEffects(groupId, group);
    this.registry.reschedule(groupId);
  }

  #performEffects(groupId: string, group: ClassicGroup): void {
    for (const effect of group.takeEffects()) {
      if (effect.kind === "answerJoin") this.#joins.answer(effect.ticket, effect.response);
      else if (effect.kind === "answerSync") this.#syncs.answer(effect.ticket, effect.response);
      else if (effect.kind === "store") this.#store(groupId, group, effect);
      else this.dependencies.host.logger.info(`Group ${quote(groupId)} ${effect.message}`);
    }
    if (this.get(groupId) === group) this.#charge(group, group.heldBytes);
  }

  #charge(group: ClassicGroup, heldBytes: number): void {
    this.registry.memory.charge("active", heldBytes - (this.#heldBytes.get(group) ?? 0));
    if (heldBytes > 0) this.#heldBytes.set(group, heldBytes);
    else this.#heldBytes.delete(group);
  }

  /** The end of the write is another event. */
  async #store(groupId: string, group: ClassicGroup, effect: StoreEffect): Promise<void> {
    const { clock, logger } = this.dependencies.host;
    const { log } = this.registry;
    let refusal = log.append([this.recordOf(groupId, effect.group)]);
    if (!refusal) effect.onAppended();
    if (refusal === ErrorCode.MessageTooLarge) {
      logger.error(
        `Cannot store group ${quote(groupId)}: it is too large; raise max.message.bytes of ${OFFSETS_TOPIC}`,
      );
      refusal = ErrorCode.UnknownServerError;
    }
    effect.onStored(await (refusal || log.committed()), clock.monotonicMs());
    this.#afterEvent(groupId, group);
  }

  #nowMs(): number {
    return this.dependencies.host.clock.monotonicMs();
  }
}
