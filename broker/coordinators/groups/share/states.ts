/**
 * Keeps the progress of one shard's share groups, for the partitions' leaders and for admin clients.
 *
 * Only the latest reader of a state may write it. Every read and every reset begins a state epoch, which is the log's end
 * offset at that moment. So an epoch never comes again, even once a state or its group has been deleted and made anew.
 */
import { ErrorCode, errorFields, KafkaError, quote } from "../../../../protocol/errors.ts";
import { NO_BYTES } from "../../../../protocol/schema.ts";
import type { TopicIdPartition } from "../../../metadata/commands.ts";
import type { Image } from "../../../metadata/image.ts";
import { OFFSETS_TOPIC } from "../../../metadata/topic_names.ts";
import { CommitQueue } from "../commit_queue.ts";
import { partitionKey } from "../consumer/partition_keys.ts";
import type { GroupRegistry } from "../group.ts";
import type { ShareRecord, StateRecord, StoredState } from "./records.ts";
import { bytesOfState, type ShareGroup } from "./share_group.ts";
import {
  countSettled,
  isInOrder,
  NO_START_OFFSET,
  packBatches,
  type ShareState,
  type StateRead,
  type StateWrite,
  unpackBatches,
} from "./state.ts";

type Registry = GroupRegistry<ShareGroup, ShareRecord>;

/** Decided only as it is appended, so that nothing can change in between. */
interface Update {
  readonly key: StateRecord["key"];
  /** Gives undefined if there is nothing to write. Throws a `KafkaError`. */
  decide(stored: StoredState | undefined): StoredState | undefined;
  refusal?: KafkaError;
}

export class ShareStates {
  /** How many states there are in each topic, by its id. */
  readonly #countsByTopic = new Map<string, number>();
  /** Rises whenever a state is replaced or deleted behind its leader's back. */
  #resetCount = 0;
  readonly #queue = new CommitQueue<Update>(
    (updates) => this.#append(updates),
    ({ key }) => `${key.topicId}:${key.index}:${key.group}`,
    () => 1,
  );

  constructor(
    private readonly registry: Registry,
    private readonly groups: ReadonlyMap<string, ShareGroup>,
    private readonly metadata: { readonly image: Image },
  ) {}

  get size(): number {
    return this.#countsByTopic.values().reduce((sum, count) => sum + count, 0);
  }

  /** With repeats. */
  partitions(): IteratorObject<TopicIdPartition> {
    return this.groups.values().flatMap((group) => group.partitions());
  }

  /** Where a group has a start offset, in topics that still exist. Empty unless it is a share group. */
  positionsOf(groupId: string) {
    return Array.from(this.groups.get(groupId)?.partitions() ?? []).flatMap(({ topicId, index, state }) => {
      const topic = this.metadata.image.topicsById.get(topicId)?.name;
      if (topic === undefined || state.startOffset === NO_START_OFFSET) return [];
      return [{ topic, topicId, index, offset: state.startOffset, settledCount: countSettled(state) }];
    });
  }

  /** Call with each record that is replayed. */
  count({ key: { topicId }, value }: StateRecord, existed: boolean): void {
    if (value === null) this.#resetCount++;
    const count = (this.#countsByTopic.get(topicId) ?? 0) + Number(value !== null) - Number(existed);
    if (count > 0) this.#countsByTopic.set(topicId, count);
    else this.#countsByTopic.delete(topicId);
  }

  async read(read: StateRead): Promise<ShareState> {
    let state!: StoredState;
    await this.#update(read, (stored, currentLeaderEpoch) => {
      checkLeaderEpoch(read, currentLeaderEpoch);
      const progress = stored ?? { startOffset: NO_START_OFFSET, batches: NO_BYTES };
      return state = { ...progress, ...this.#newEpoch(), leaderEpoch: read.leaderEpoch };
    });
    return { stateEpoch: state.stateEpoch, startOffset: state.startOffset, batches: unpackBatches(state) };
  }

  write(write: StateWrite): Promise<void> {
    const { stateEpoch, sequence, leaderEpoch, startOffset, batches } = write;
    return this.#update(write, (stored) => {
      if (!isInOrder(write)) throw new KafkaError(ErrorCode.InvalidRequest, "The state's batches are out of order");
      if (stored) checkLeaderEpoch(write, stored.leaderEpoch);
      if (stored?.stateEpoch !== stateEpoch) {
        throw new KafkaError(ErrorCode.FencedStateEpoch, "The group's state has been reset, deleted or read again");
      }
      if (sequence <= stored.sequence) return undefined;
      return { stateEpoch, sequence, leaderEpoch, startOffset, batches: packBatches(startOffset, batches) };
    });
  }

  /** Makes the group if there is none. It must have no members. */
  async reset(groupId: string, starts: readonly (TopicIdPartition & { offset: number })[]): Promise<void> {
    const group = shareGroupIn(this.registry, groupId);
    if (group) checkEmpty(group);
    this.#resetCount++;
    await this.#setStarts(groupId, starts);
  }

  /**
   * For workers that are no members: makes the group if there is none. They cannot keep it from being reset or deleted, so
   * they are given a mark, which differs after either.
   */
  async open(groupId: string, topicId: string): Promise<string> {
    const first = { topicId, index: 0 };
    if (!this.metadata.image.partition(first)) {
      throw new KafkaError(ErrorCode.UnknownTopicId, "The topic does not exist");
    }
    // It is a state that keeps a group without members.
    if (!shareGroupIn(this.registry, groupId)?.stateOf(first)) {
      await this.#setStarts(groupId, [{ ...first, offset: NO_START_OFFSET }]);
    }
    return `${this.registry.log.partition.leaderEpoch} ${this.#resetCount}`;
  }

  async #setStarts(groupId: string, starts: readonly (TopicIdPartition & { offset: number })[]): Promise<void> {
    const group = this.registry.get(groupId);
    const noRoom = this.registry.refusalOf(groupId);
    if (noRoom) throw new KafkaError(ErrorCode.PolicyViolation, noRoom);
    const distinct = new Map(starts.map((start) => [partitionKey(start.topicId, start.index), start]));
    const records = [...distinct.values()].map(({ topicId, index, offset }): StateRecord => ({
      kind: "shareState",
      key: { group: groupId, topicId, index },
      value: { ...this.#newEpoch(), leaderEpoch: 0, startOffset: offset, batches: NO_BYTES },
    }));
    const growth = records.reduce((sum, { key, value }) => sum + growthOf(group?.stateOf(key), value), 0);
    this.registry.memory.requireRoom(groupId, group ? "stored" : "newGroup", growth);
    const refusal = this.registry.log.appendInParts(records);
    const made = this.groups.get(groupId);
    if (made) this.registry.add(groupId, made);
    check(refusal || await this.registry.log.confirmed());
  }

  /** The group must have no members. Returns those of the topics in which it had a state. */
  async delete(groupId: string, topicIds: ReadonlySet<string>): Promise<Set<string>> {
    const group = this.#require(groupId);
    checkEmpty(group);
    const tombstones = this.tombstonesOf(group, (topicId) => topicIds.has(topicId));
    check(this.#delete(group, tombstones) || await this.registry.log.confirmed());
    return new Set(tombstones.map(({ key }) => key.topicId));
  }

  /** Deletes the states in topics that are gone. If the log refuses, the next call tries again. */
  deleteOrphans(): void {
    const isGone = (topicId: string) => !this.metadata.image.topicsById.has(topicId);
    if (!this.#countsByTopic.keys().some(isGone)) return;
    for (const group of this.groups.values()) this.#delete(group, this.tombstonesOf(group, isGone));
  }

  tombstonesOf(group: ShareGroup, isWanted = (_topicId: string) => true): StateRecord[] {
    return group.partitions().filter(({ topicId }) => isWanted(topicId)).map(({ topicId, index }): StateRecord => (
      { kind: "shareState", key: { group: group.id, topicId, index }, value: null }
    )).toArray();
  }

  #delete(group: ShareGroup, tombstones: readonly StateRecord[]): ErrorCode {
    const refusal = this.registry.log.appendInParts(tombstones);
    this.registry.reschedule(group.id);
    return refusal;
  }

  #require(groupId: string): ShareGroup {
    const group = shareGroupIn(this.registry, groupId);
    if (!group) throw new KafkaError(ErrorCode.GroupIdNotFound, `Group ${quote(groupId)} does not exist`);
    return group;
  }

  #newEpoch(): Pick<StoredState, "stateEpoch" | "sequence"> {
    return { stateEpoch: this.registry.log.partition.log.endOffset, sequence: 0 };
  }

  async #update(
    { groupId, topicId, index }: StateRead,
    decide: (stored: StoredState | undefined, currentLeaderEpoch: number) => StoredState | undefined,
  ): Promise<void> {
    const update: Update = {
      key: { group: groupId, topicId, index },
      decide: (stored) => {
        const partition = this.metadata.image.partition(update.key);
        if (!partition) throw new KafkaError(ErrorCode.UnknownTopicId, "The partition does not exist");
        return decide(stored, partition.leaderEpoch);
      },
    };
    check(await this.#queue.add(update));
    if (update.refusal) throw update.refusal;
  }

  /** Appends the updates of different states as one batch. Gives for each whether its outcome can be relied on. */
  #append(updates: readonly Update[]): Promise<ErrorCode>[] {
    const { log, memory } = this.registry;
    let growth = 0;
    const records = updates.map((update): StateRecord | undefined => {
      const { key } = update;
      try {
        const stored = this.#require(key.group).stateOf(key);
        const value = update.decide(stored);
        if (!value) return undefined;
        const bytes = growthOf(stored, value);
        if (bytes > 0) {
          memory.requireRoom(key.group, "stored", growth + bytes);
          growth += bytes;
        }
        return { kind: "shareState", key, value };
      } catch (error) {
        const { errorCode, errorMessage } = errorFields(error);
        update.refusal = new KafkaError(errorCode, errorMessage);
      }
    });
    const refusal = log.appendInParts(records.filter((record) => record !== undefined));
    const written = refusal ? Promise.resolve(refusal) : log.committed();
    let confirmed: Promise<ErrorCode> | undefined;
    return records.map((record) => record ? written : confirmed ??= log.confirmed());
  }
}

/** Undefined if the id is free. Throws if a group of another type has it, even an empty one, whose offsets would be lost. */
export function shareGroupIn(registry: Registry, groupId: string): ShareGroup | undefined {
  const group = registry.get(groupId);
  if (group || !registry.has(groupId)) return group;
  throw new KafkaError(
    ErrorCode.GroupIdNotFound,
    `Group ${quote(groupId)} is not a share group; choose another id, or delete that group`,
  );
}

/** Throws what the shard's log has refused. */
export function check(errorCode: ErrorCode): void {
  if (!errorCode) return;
  const cause = errorCode === ErrorCode.MessageTooLarge
    ? `raise max.message.bytes of ${OFFSETS_TOPIC}`
    : "its coordinator is not available";
  throw new KafkaError(errorCode, `Cannot store the share group (${ErrorCode[errorCode]}); ${cause}`);
}

function checkEmpty({ id, hasNoMembers }: ShareGroup): void {
  if (!hasNoMembers) throw new KafkaError(ErrorCode.NonEmptyGroup, `Group ${quote(id)} has members; stop them first`);
}

function checkLeaderEpoch({ leaderEpoch }: StateRead, latest: number): void {
  if (leaderEpoch < latest) throw new KafkaError(ErrorCode.FencedLeaderEpoch, "The partition has a newer leader");
}

function growthOf(stored: StoredState | undefined, next: StoredState | null): number {
  return bytesOfState(next) - bytesOfState(stored);
}
