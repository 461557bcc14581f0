/** The offsets of one shard's groups: what may be read, and which records a change takes. No I/O. */
import type { TopicIdPartition } from "../../metadata/commands.ts";
import type { Image } from "../../metadata/image.ts";
import { CommittedView } from "./committed_view.ts";
import type { ShardMemory } from "./memory.ts";
import { bytesOfPending, type OffsetEntry, OffsetTable, partitionKeyOf } from "./offset_table.ts";
import { type OffsetVisitor, PackedOffsets } from "./packed_offsets.ts";
import type { CommittedOffset, OffsetKey, OffsetRecord } from "./records.ts";

export class Offsets {
  /** Replays the log up to its end. Writes are planned against this, since they land behind all that is in flight. */
  readonly appended: OffsetTable;
  /** Replays the log up to the high watermark. Clients see only this. */
  readonly committed: OffsetTable;
  readonly #metadata: { readonly image: Image };
  readonly #packed: PackedOffsets;
  readonly #committedView: CommittedView;

  constructor(metadata: { readonly image: Image }, memory: ShardMemory) {
    this.#metadata = metadata;
    const packed = this.#packed = new PackedOffsets(memory);
    const view = this.#committedView = new CommittedView(packed);
    this.appended = new OffsetTable({
      get: (key) => packed.get(key),
      entriesOf: (groupId) => packed.entriesOf(groupId),
      set: (key, value) => view.noteAppended(key, packed.set(key, value)),
    }, memory);
    this.committed = new OffsetTable(view, memory);
  }

  /** As of the log's end. */
  get count(): number {
    return this.#packed.count;
  }

  /** How many offsets have been written or deleted past the high watermark. */
  get inFlightCount(): number {
    return this.#committedView.inFlightCount;
  }

  /** Whether any offset is in a topic that is gone. */
  get hasOrphans(): boolean {
    return this.#packed.topics().some(({ name, id }) => !this.#exists(name, id));
  }

  /** Those in which any group has an offset, of topics that still exist. */
  partitions(): TopicIdPartition[] {
    return this.#packed.topics().filter(({ name, id }) => this.#exists(name, id))
      .flatMap(({ id, slots }) => slots.keys().map((index) => ({ topicId: id, index }))).toArray();
  }

  /** As of the log's end, and counting open transactions. */
  hasGroup(groupId: string): boolean {
    return this.#packed.hasGroup(groupId) || this.appended.pendingGroups.has(groupId);
  }

  groupIds(): Iterable<string> {
    return new Set([...this.#packed.groupIds(), ...this.appended.pendingGroups.keys()]);
  }

  /** The bytes that these commits add for good, and those that they add while they are in an open transaction. */
  growthOf(commits: readonly OffsetRecord[], isTransactional: boolean) {
    let storedBytes = 0;
    let pendingBytes = 0;
    for (const { key, value } of commits) {
      if (!value) continue;
      storedBytes += this.#packed.growthOf(key, value);
      if (isTransactional) pendingBytes += 2 * bytesOfPending({ key, value });
    }
    return { storedBytes, pendingBytes };
  }

  read(key: OffsetKey): CommittedOffset | undefined {
    const value = this.committed.get(key);
    return value && this.#hasTopic({ key, value }) ? value : undefined;
  }

  /** Whether a transaction may yet change the offset. A write that is still on its way to the replicas counts. */
  isUnstable(key: OffsetKey): boolean {
    return this.appended.isPending(key) || this.committed.isPending(key);
  }

  /** The offsets in open transactions, for partitions that have no committed offset yet. */
  readPendingOnly(groupId: string): OffsetEntry[] {
    const pending = lastOfEachKey([...this.committed.pendingOf(groupId), ...this.appended.pendingOf(groupId)]);
    return pending.filter((entry) => this.#hasTopic(entry) && !this.read(entry.key));
  }

  readAll(groupId: string): OffsetEntry[] {
    return this.committed.entriesOf(groupId).filter((entry) => this.#hasTopic(entry)).sort(byPartition);
  }

  /** Far cheaper than `readAll`, for a walk over all groups. It includes offsets of deleted topics, and has no order. */
  forEachCommitted(groupId: string, visit: OffsetVisitor): void {
    if (!this.#committedView.hasInFlight(groupId)) return this.#packed.forEachOf(groupId, visit);
    for (const { key, value } of this.committed.entriesOf(groupId)) {
      visit({ name: key.topic, id: value.topicId }, key.partition, value.offset);
    }
  }

  /** Leaves out what the log says already. Idle consumers repeat their commit every few seconds, and flash wears. */
  planCommit(entries: readonly OffsetEntry[], { evenIfSame } = { evenIfSame: false }): OffsetRecord[] {
    return lastOfEachKey(entries)
      .filter(({ key, value }) =>
        evenIfSame || this.appended.isPending(key) || !isSamePosition(this.appended.get(key), value)
      )
      .map(({ key, value }) => ({ kind: "offset", key, value }));
  }

  /** Repeats one offset, to show that the group is in use. It skips any that an open transaction would change, which it would undo. */
  planRefresh(groupId: string): OffsetRecord[] {
    const entry = this.appended.entriesOf(groupId).find(({ key }) => !this.appended.isPending(key));
    return entry ? [{ kind: "offset", ...entry }] : [];
  }

  planDeletion(keys: readonly OffsetKey[]): OffsetRecord[] {
    return lastOfEachKey(keys.map((key) => ({ key }))).filter(({ key }) =>
      this.appended.get(key) || this.appended.isPending(key)
    ).map(tombstone);
  }

  planGroupDeletion(groupId: string): OffsetRecord[] {
    return lastOfEachKey([...this.appended.entriesOf(groupId), ...this.appended.pendingOf(groupId)]).map(tombstone);
  }

  /** Deletes the group's offsets in topics that are gone. Reads hide those even before this is committed. */
  planOrphanDeletion(groupId: string): OffsetRecord[] {
    const keys: OffsetKey[] = [];
    this.#packed.forEachOf(groupId, ({ name, id }, partition) => {
      if (!this.#exists(name, id)) keys.push({ group: groupId, topic: name, partition });
    });
    return keys.filter((key) => !this.appended.isPending(key)).map((key) => tombstone({ key }));
  }

  #hasTopic({ key, value }: OffsetEntry): boolean {
    return this.#exists(key.topic, value.topicId);
  }

  /** The id tells a topic from a deleted one of the same name. */
  #exists(topic: string, topicId: string): boolean {
    return this.#metadata.image.topics.get(topic)?.id === topicId;
  }
}

function byPartition({ key: a }: { key: OffsetKey }, { key: b }: { key: OffsetKey }): number {
  return a.topic === b.topic ? a.partition - b.partition : a.topic < b.topic ? -1 : 1;
}

function tombstone({ key }: { key: OffsetKey }): OffsetRecord {
  return { kind: "offset", key, value: null };
}

function lastOfEachKey<Item extends { key: OffsetKey }>(items: readonly Item[]): readonly Item[] {
  // Most clients send their partitions in order, which shows without a map that none is repeated.
  if (items.every((item, at) => at === 0 || byPartition(items[at - 1], item) < 0)) return items;
  return [...new Map(items.map((item) => [partitionKeyOf(item.key), item])).values()];
}

function isSamePosition(a: CommittedOffset | undefined, b: CommittedOffset): boolean {
  return a?.offset === b.offset && a.leaderEpoch === b.leaderEpoch && a.metadata === b.metadata &&
    a.topicId === b.topicId;
}
