import type { Marker } from "../../../protocol/marker.ts";
import type { Change } from "../runtime/shard_log.ts";
import type { CommittedOffset, GroupRecord, OffsetKey } from "./records.ts";

export interface OffsetEntry {
  readonly key: OffsetKey;
  readonly value: CommittedOffset;
}

interface Pending extends OffsetEntry {
  readonly producerId: number;
}

/** Offset records and markers, replayed. Of two commits the later in the log wins, as it does in compaction. */
export class OffsetTable {
  readonly #stable = new ByKey<OffsetEntry>();
  /** Offsets in open transactions, in the order of the log. */
  readonly #pending = new ByKey<Pending[]>();
  readonly #keysByProducer = new Map<number, Map<string, OffsetKey>>();

  apply(change: Change<GroupRecord>): void {
    if ("marker" in change) return this.#end(change.marker);
    const { record, producerId } = change;
    if (record.kind !== "offset") return;
    const { key, value } = record;
    if (producerId === undefined || !value) {
      this.#stable.set(key, value ? { key, value } : undefined);
      return this.#pending.set(key, undefined);
    }
    const others = this.#pending.get(key)?.filter((entry) => entry.producerId !== producerId) ?? [];
    this.#pending.set(key, [...others, { key, value, producerId }]);
    const keys = this.#keysByProducer.get(producerId) ?? new Map<string, OffsetKey>();
    this.#keysByProducer.set(producerId, keys.set(`${partitionKeyOf(key)} ${key.group}`, key));
  }

  get(key: OffsetKey): CommittedOffset | undefined {
    return this.#stable.get(key)?.value;
  }

  isPending(key: OffsetKey): boolean {
    return this.#pending.get(key) !== undefined;
  }

  hasGroup(groupId: string): boolean {
    return this.#stable.groups.has(groupId) || this.#pending.groups.has(groupId);
  }

  groupIds(): Iterable<string> {
    return new Set([...this.#stable.groups.keys(), ...this.#pending.groups.keys()]);
  }

  entriesOf(groupId: string): OffsetEntry[] {
    return this.#stable.of(groupId);
  }

  pendingOf(groupId: string): OffsetEntry[] {
    return this.#pending.of(groupId).flat();
  }

  #end({ producerId, isCommit }: Marker): void {
    for (const key of this.#keysByProducer.get(producerId)?.values() ?? []) {
      const entries = this.#pending.get(key) ?? [];
      const at = entries.findIndex((entry) => entry.producerId === producerId);
      if (at < 0) continue;
      if (isCommit) this.#stable.set(key, { key, value: entries[at].value });
      const rest = isCommit ? entries.slice(at + 1) : entries.toSpliced(at, 1);
      this.#pending.set(key, rest.length > 0 ? rest : undefined);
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
