/** A topic's id and a partition's index in one string, so that sets of partitions are plain sets. */
export type PartitionKey = `${string}:${number}`;

export interface TopicPartitions {
  readonly topicId: string;
  readonly partitions: readonly number[];
}

export const NO_PARTITIONS: ReadonlySet<PartitionKey> = new Set();

export function partitionKey(topicId: string, index: number): PartitionKey {
  return `${topicId}:${index}`;
}

export function partitionKeysOf(topics: readonly TopicPartitions[]): Set<PartitionKey> {
  return new Set(topics.flatMap(({ topicId, partitions }) => partitions.map((index) => partitionKey(topicId, index))));
}

export function byTopic(keys: Iterable<PartitionKey>): TopicPartitions[] {
  const pairs = Array.from(keys, (key) => key.split(":"));
  return Array.from(Map.groupBy(pairs, ([topicId]) => topicId), ([topicId, ofTopic]) => ({
    topicId,
    partitions: ofTopic.map(([, index]) => Number(index)).sort((a, b) => a - b),
  }));
}

export function isSameSet<Item>(a: ReadonlySetLike<Item>, b: ReadonlySetLike<Item>): boolean {
  return a.size === b.size && new Set(Iterator.from(a.keys())).isSubsetOf(b);
}
