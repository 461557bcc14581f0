import { LazyMap } from "../lazy_map.ts";
import { bytesOf, PARTITION_BYTES } from "./budget.ts";
import { type CurrentAssignment, NO_ASSIGNMENT, restoreCurrentAssignment } from "./current_assignment.ts";
import type { ConsumerRecord, Member } from "./records.ts";
import { NO_PARTITIONS, type PartitionKey, partitionKeysOf } from "./partition_keys.ts";

/** One group's records, replayed. Compaction can leave them in any order, so no record relies on another. */
export class ConsumerGroupMetadata {
  /** Rises whenever the members, or what they read, call for a new target assignment. Zero if the group is not in the log. */
  epoch = 0;
  /** The group epoch for which the target assignment was computed. */
  targetEpoch = 0;
  /** A hash of the topics that the members read in `epoch`. */
  topicsHash = 0;
  readonly members = new LazyMap<string, Member>();
  readonly #targets = new LazyMap<string, ReadonlySet<PartitionKey>>();
  readonly #currentAssignments = new LazyMap<string, CurrentAssignment>();
  readonly #owners = new LazyMap<PartitionKey, string>();
  #memberBytes = 0;
  #targetPartitionCount = 0;

  /** Whether it is as if no record had been applied, as after the group's deletion. */
  get isBlank(): boolean {
    const count = this.members.size + this.#targets.size + this.#currentAssignments.size;
    return count === 0 && this.epoch === 0 && this.targetEpoch === 0;
  }

  get heldBytes(): number {
    return this.#memberBytes + PARTITION_BYTES * (this.#targetPartitionCount + this.#owners.size);
  }

  targetAssignmentOf(memberId: string): ReadonlySet<PartitionKey> {
    return this.#targets.get(memberId) ?? NO_PARTITIONS;
  }

  currentAssignmentOf(memberId: string): CurrentAssignment {
    return this.#currentAssignments.get(memberId) ?? NO_ASSIGNMENT;
  }

  isUnowned(partition: PartitionKey): boolean {
    return !this.#owners.has(partition);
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
        this.#memberBytes += bytesOf(value ?? undefined) - bytesOf(this.members.get(key.memberId));
        return put(this.members, key.memberId, value);
      case "targetAssignment":
        this.#targetPartitionCount -= this.targetAssignmentOf(key.memberId).size;
        put(this.#targets, key.memberId, value && partitionKeysOf(value.topicPartitions));
        this.#targetPartitionCount += this.targetAssignmentOf(key.memberId).size;
        return;
      case "currentAssignment":
        for (const partition of this.#ownedBy(key.memberId)) {
          if (this.#owners.get(partition) === key.memberId) this.#owners.delete(partition);
        }
        put(this.#currentAssignments, key.memberId, value && restoreCurrentAssignment(value));
        for (const partition of this.#ownedBy(key.memberId)) this.#owners.set(partition, key.memberId);
    }
  }

  #ownedBy(memberId: string): PartitionKey[] {
    const { assigned, revoking } = this.currentAssignmentOf(memberId);
    return [...assigned.keys(), ...revoking.keys()];
  }
}

function put<Value>(map: LazyMap<string, Value>, key: string, value: Value | null): void {
  if (value === null) map.delete(key);
  else map.set(key, value);
}
