import { compilePattern } from "../../base/patterns.ts";
import { ClassicGroup, type GroupRules } from "./classic_group.ts";
import { ConsumerGroup, type ConsumerRules } from "./consumer/consumer_group.ts";
import { Ledger } from "./consumer/ledger.ts";
import type { GroupRecord, StoredGroup } from "./records.ts";

export type Group = ClassicGroup | ConsumerGroup;

/** Collects the records of a shard as it loads, and makes groups of what is left at the end. */
export class Restorer {
  readonly #classic = new Map<string, StoredGroup>();
  readonly #ledgers = new Map<string, Ledger>();

  apply(record: GroupRecord): void {
    const id = record.key.group;
    if (record.kind === "offset" || record.kind === "instance") return;
    if (record.kind === "group") {
      if (record.value) this.#classic.set(id, record.value);
      else this.#classic.delete(id);
      return;
    }
    const ledger = this.#ledgers.get(id) ?? new Ledger();
    ledger.apply(record);
    this.#ledgers.set(id, ledger);
  }

  async groups(classicRules: GroupRules, consumerRules: ConsumerRules, nowMs: number): Promise<Map<string, Group>> {
    const groups = new Map<string, Group>();
    for (const [id, stored] of this.#classic) groups.set(id, ClassicGroup.restore(stored, classicRules, nowMs));
    for (const [id, ledger] of this.#ledgers) {
      if (ledger.epoch === 0) continue;
      const group = new ConsumerGroup(id, ledger, consumerRules, nowMs);
      const { subscriptions } = group;
      for (const pattern of subscriptions.patterns()) subscriptions.admit(pattern, await compilePattern(pattern));
      groups.set(id, group);
    }
    return groups;
  }
}

/** Takes a group without members out of the log, all but its offsets. */
export function tombstonesOf(id: string, group: Group): GroupRecord[] {
  const tombstone = { key: { group: id }, value: null };
  if (group instanceof ClassicGroup) return group.mayBeInLog ? [{ kind: "group", ...tombstone }] : [];
  return [{ kind: "targetEpoch", ...tombstone }, { kind: "groupEpoch", ...tombstone }];
}
