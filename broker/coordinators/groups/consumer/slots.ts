/** A topic's id and a partition's index in one string, so that sets of partitions are plain sets. */
export type Slot = `${string}:${number}`;

export interface TopicPartitions {
  readonly topicId: string;
  readonly partitions: readonly number[];
}

export const NO_SLOTS: ReadonlySet<Slot> = new Set();

export function slotAt(topicId: string, partition: number): Slot {
  return `${topicId}:${partition}`;
}

export function slotsOf(topics: readonly TopicPartitions[]): Set<Slot> {
  return new Set(topics.flatMap(({ topicId, partitions }) => partitions.map((index) => slotAt(topicId, index))));
}

export function byTopic(slots: Iterable<Slot>): TopicPartitions[] {
  const pairs = Array.from(slots, (slot) => slot.split(":"));
  return Array.from(Map.groupBy(pairs, ([topicId]) => topicId), ([topicId, ofTopic]) => ({
    topicId,
    partitions: ofTopic.map(([, index]) => Number(index)).sort((a, b) => a - b),
  }));
}

export function isSameSet<Item>(a: ReadonlySetLike<Item>, b: ReadonlySetLike<Item>): boolean {
  return a.size === b.size && new Set(Iterator.from(a.keys())).isSubsetOf(b);
}
