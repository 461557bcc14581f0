import { SLOT_BYTES, weightOf } from "./budget.ts";
import { type Holding, NO_HOLDING, restoreHolding } from "./holding.ts";
import type { ConsumerRecord, Member } from "./records.ts";
import { NO_SLOTS, type Slot, slotsOf } from "./slots.ts";

/** One group's records, replayed. Compaction can leave them in any order, so no record relies on another. */
export class Ledger {
  /** Rises whenever the members, or what they read, call for a new target. Zero if the group is not in the log. */
  epoch = 0;
  /** The group epoch for which the targets were made. */
  targetEpoch = 0;
  /** Of the topics that the members read in `epoch`. */
  topicsHash = 0;
  readonly members = new Map<string, Member>();
  readonly #targets = new Map<string, ReadonlySet<Slot>>();
  readonly #holdings = new Map<string, Holding>();
  readonly #holders = new Map<Slot, string>();
  #memberBytes = 0;
  #targetSlots = 0;

  get heldBytes(): number {
    return this.#memberBytes + SLOT_BYTES * (this.#targetSlots + this.#holders.size);
  }

  targetOf(memberId: string): ReadonlySet<Slot> {
    return this.#targets.get(memberId) ?? NO_SLOTS;
  }

  holdingOf(memberId: string): Holding {
    return this.#holdings.get(memberId) ?? NO_HOLDING;
  }

  isFree(slot: Slot): boolean {
    return !this.#holders.has(slot);
  }

  idOfInstance(instanceId: string): string | undefined {
    return this.members.entries().find(([, member]) => member.instanceId === instanceId)?.[0];
  }

  apply({ kind, key, value }: ConsumerRecord): void {
    switch (kind) {
      case "groupEpoch":
        this.epoch = value?.epoch ?? 0;
        this.topicsHash = value?.metadataHash ?? 0;
        return;
      case "targetEpoch":
        this.targetEpoch = value?.assignmentEpoch ?? 0;
        return;
      case "member":
        this.#memberBytes += weightOf(value ?? undefined) - weightOf(this.members.get(key.memberId));
        return put(this.members, key.memberId, value);
      case "target":
        this.#targetSlots -= this.targetOf(key.memberId).size;
        put(this.#targets, key.memberId, value && slotsOf(value.topicPartitions));
        this.#targetSlots += this.targetOf(key.memberId).size;
        return;
      case "holding":
        for (const slot of this.#heldBy(key.memberId)) {
          if (this.#holders.get(slot) === key.memberId) this.#holders.delete(slot);
        }
        put(this.#holdings, key.memberId, value && restoreHolding(value));
        for (const slot of this.#heldBy(key.memberId)) this.#holders.set(slot, key.memberId);
    }
  }

  #heldBy(memberId: string): Slot[] {
    const { assigned, revoking } = this.holdingOf(memberId);
    return [...assigned.keys(), ...revoking.keys()];
  }
}

function put<Value>(map: Map<string, Value>, key: string, value: Value | null): void {
  if (value === null) map.delete(key);
  else map.set(key, value);
}
