/** Gives every partition to someone, and every member something. With more members than partitions, they share. */
import { type PartitionKey, partitionKey } from "../consumer/partition_keys.ts";

export const ASSIGNOR_NAME = "simple";

export interface SubscribedTopic {
  readonly id: string;
  readonly partitionCount: number;
  readonly memberIds: readonly string[];
}

export type Assignments = ReadonlyMap<string, readonly PartitionKey[]>;

/** Members keep what they had in `earlier`, as far as the balance allows. */
export function assign(topics: readonly SubscribedTopic[], earlier: Assignments): Assignments {
  const assignments = new Map<string, PartitionKey[]>();
  // Topics with the same subscribers are balanced as one.
  for (const pool of Map.groupBy(topics, ({ memberIds }) => JSON.stringify(memberIds)).values()) {
    const partitions = pool.flatMap(({ id, partitionCount }) =>
      Array.from({ length: partitionCount }, (_, index) => partitionKey(id, index))
    );
    for (const [memberId, held] of spread(partitions, pool[0].memberIds, earlier)) {
      const all = assignments.getOrInsert(memberId, []);
      for (const key of held) all.push(key);
    }
  }
  return assignments;
}

/** Each partition has the same number of places, and no member takes two more of them than another. */
function spread(partitions: readonly PartitionKey[], memberIds: readonly string[], earlier: Assignments) {
  const placesEach = Math.ceil(memberIds.length / partitions.length);
  const freePlaces = new Map(partitions.map((key) => [key, placesEach]));
  const quota = Math.floor(placesEach * partitions.length / memberIds.length);
  let extraCount = placesEach * partitions.length % memberIds.length;
  const holdings = new Map(memberIds.map((memberId) => [memberId, new Set<PartitionKey>()]));

  function take(held: Set<PartitionKey>, wanted: Iterable<PartitionKey>, upTo: number): void {
    for (const key of wanted) {
      if (held.size >= upTo) return;
      const free = freePlaces.get(key);
      if (!free || held.has(key)) continue;
      held.add(key);
      if (held.size > quota) extraCount--;
      if (free > 1) freePlaces.set(key, free - 1);
      else freePlaces.delete(key);
    }
  }

  for (const [memberId, held] of holdings) take(held, earlier.get(memberId) ?? [], quota);
  for (const [memberId, held] of holdings) if (extraCount > 0) take(held, earlier.get(memberId) ?? [], quota + 1);
  for (const held of holdings.values()) take(held, freePlaces.keys(), quota);
  for (const held of holdings.values()) take(held, freePlaces.keys(), quota + 1);
  return holdings;
}
