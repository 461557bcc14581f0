export interface TopicPartition {
  readonly topic: string;
  readonly partition: number;
}

/** `offset` is that of the next record to read. */
export interface Position extends TopicPartition {
  readonly offset: number;
}

export function nameOf({ topic, partition }: TopicPartition): string {
  return `${topic}-${partition}`;
}

export function byName<Item extends TopicPartition>(items: readonly Item[]): Map<string, Item> {
  return new Map(items.map((item) => [nameOf(item), item]));
}

export function inOrder<Item extends TopicPartition>(items: Iterable<Item>): Item[] {
  return [...items].sort((a, b) => a.topic === b.topic ? a.partition - b.partition : a.topic < b.topic ? -1 : 1);
}

/** Nests partitions under their topics, as requests have them. */
export function nested<Item extends TopicPartition, Part>(
  items: Iterable<Item>,
  partOf: (item: Item) => Part,
): { name: string; partitions: Part[] }[] {
  return Array.from(Map.groupBy(items, ({ topic }) => topic), ([name, own]) => ({ name, partitions: own.map(partOf) }));
}

/** The reverse of `nested`, for responses. */
export function flattened<Part extends { partitionIndex: number }>(
  topics: readonly { name: string | null; partitions: readonly Part[] }[],
): (Part & TopicPartition)[] {
  return topics.flatMap(({ name, partitions }) =>
    partitions.map((part) => ({ ...part, topic: name!, partition: part.partitionIndex }))
  );
}
