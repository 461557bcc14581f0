import type { Marker } from "../../../protocol/marker.ts";
import type { Change } from "../runtime/shard_log.ts";
import type { ShardMemory } from "./memory.ts";
import type { CommittedOffset, GroupRecord, OffsetKey } from "./records.ts";

export interface OffsetEntry {
  readonly key: OffsetKey;
  readonly value: CommittedOffset;
}

/** Where a table keeps the offsets that are not in an open transaction. */
export interface StableOffsets {
  get(key: OffsetKey): CommittedOffset | undefined;
  entriesOf(groupId: string): OffsetEntry[];
  /** Undefined deletes. */
  set(key: OffsetKey, value: CommittedOffset | undefined): void;
}

const PENDING_BYTES = 512;
const METADATA_BYTES = 128;

export function bytesOfMetadata(metadata: string): number {
  return metadata ? METADATA_BYTES + 2 * metadata.length : 0;
}

/** What one table holds for an offset in an open transaction. */
export function bytesOfPending({ key, value }: OffsetEntry): number {
  return PENDING_BYTES + key.group.length + key.topic.length + bytesOfMetadata(value.metadata);
}

interface Pending extends OffsetEntry {
  readonly producerId: number;
}

/** Offset records and markers, replayed. Of two commits the later in the log wins, as it does in compaction. */
export class OffsetTable {
  readonly #stable: StableOffsets;
  /** Offsets in open transactions, in the order of the log. */
  readonly #pending = new ByKey<Pending[]>();
  readonly #keysByProducer = new Map<number, Map<string, OffsetKey>>();

  constructor(stable: StableOffsets, private readonly memory: ShardMemory) {
    this.#stable = stable;
  }

  apply(change: Change<GroupRecord>): void {
    if ("marker" in change) return this.#end(change.marker);
    const { record, producerId } = change;
    if (record.kind !== "offset") return;
    const { key, value } = record;
    if (producerId === undefined || !value) {
      this.#stable.set(key, value ?? undefined);
      return this.#setPending(key, undefined);
    }
    const others = this.#pending.get(key)?.filter((entry) => entry.producerId !== producerId) ?? [];
    this.#setPending(key, [...others, { key, value, producerId }]);
    const keys = this.#keysByProducer.get(producerId) ?? new Map<string, OffsetKey>();
    this.#keysByProducer.set(producerId, keys.set(`${partitionKeyOf(key)} ${key.group}`, key));
  }

  get(key: OffsetKey): CommittedOffset | undefined {
    return this.#stable.get(key);
  }

  isPending(key: OffsetKey): boolean {
    return this.#pending.get(key) !== undefined;
  }

  /** The groups that have offsets in open transactions. */
  get pendingGroups(): ReadonlyMap<string, unknown> {
    return this.#pending.groups;
  }

  entriesOf(groupId: string): OffsetEntry[] {
    return this.#stable.entriesOf(groupId);
  }

  pendingOf(groupId: string): OffsetEntry[] {
    return this.#pending.of(groupId).flat();
  }

  #setPending(key: OffsetKey, entries: Pending[] | undefined): void {
    const before = this.#pending.get(key);
    if (!before && !entries) return;
    const bytesOf = (list: Pending[] = []) => list.reduce((sum, entry) => sum + bytesOfPending(entry), 0);
    this.memory.charge("active", bytesOf(entries) - bytesOf(before));
    this.#pending.set(key, entries);
  }

  #end({ producerId, isCommit }: Marker): void {
    for (const key of this.#keysByProducer.get(producerId)?.values() ?? []) {
      const entries = this.#pending.get(key) ?? [];
      const at = entries.findIndex((entry) => entry.producerId === producerId);
      if (at < 0) continue;
      if (isCommit) this.#stable.set(key, entries[at].value);
      const rest = isCommit ? entries.slice(at + 1) : entries.toSpliced(at, 1);
      this.#setPending(key, rest.length > 0 ? rest : undefined);
    }
    this.#keysByProducer.delete(producerId);
  }
}

/** By group, topic and partition. A joined key would have to be built and hashed for each look-up. */
class ByKey<Value> {
  readonly groups = new Map<string, Map<string, Map<number, Value>>>();

  get({ group, topic, partition }: OffsetKey): Value | undefined {
    return this.groups.get(group)?.get(topic)?.get(partition);
  }

  of(groupId: string): Value[] {
    return [...this.groups.get(groupId)?.values().flatMap((partitions) => partitions.values()) ?? []];
  }

  /** Undefined deletes. */
  set({ group, topic, partition }: OffsetKey, value: Value | undefined): void {
    if (value) {
      this.groups.getOrInsertComputed(group, newMap).getOrInsertComputed(topic, newMap).set(partition, value);
      return;
    }
    const topics = this.groups.get(group);
    const partitions = topics?.get(topic);
    if (partitions?.delete(partition) && partitions.size === 0) topics!.delete(topic);
    if (topics?.size === 0) this.groups.delete(group);
  }
}

function newMap<Key, Value>(): Map<Key, Value> {
  return new Map();
}

/** Tells apart the keys of one group. */
export function partitionKeyOf({ topic, partition }: OffsetKey): string {
  return `${partition}:${topic}`;
}
