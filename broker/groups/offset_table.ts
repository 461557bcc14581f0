import type { CommittedOffset, OffsetKey, OffsetRecord } from "./records.ts";

export interface OffsetEntry {
  readonly key: OffsetKey;
  readonly value: CommittedOffset;
}

/** Offset records, replayed. */
export class OffsetTable {
  readonly #groups = new Map<string, Map<string, OffsetEntry>>();

  apply({ key, value }: OffsetRecord): void {
    const entries = this.#groups.get(key.group) ?? new Map<string, OffsetEntry>();
    if (value) entries.set(slotOf(key), { key, value });
    else entries.delete(slotOf(key));
    if (entries.size > 0) this.#groups.set(key.group, entries);
    else this.#groups.delete(key.group);
  }

  get(key: OffsetKey): CommittedOffset | undefined {
    return this.#groups.get(key.group)?.get(slotOf(key))?.value;
  }

  hasGroup(groupId: string): boolean {
    return this.#groups.has(groupId);
  }

  groupIds(): Iterable<string> {
    return this.#groups.keys();
  }

  entriesOf(groupId: string): OffsetEntry[] {
    return [...this.#groups.get(groupId)?.values() ?? []];
  }
}

/** Tells apart the keys of one group. */
export function slotOf({ topic, partition }: OffsetKey): string {
  return `${partition}:${topic}`;
}
