import type { Image } from "../metadata/image.ts";
import type { TopicState } from "../metadata/records.ts";

export interface SelectedPartitions {
  readonly name: string;
  /** Undefined if there is no such topic. */
  readonly topic: TopicState | undefined;
  /** The indexes that the request named, so some may not exist. */
  readonly indexes: readonly number[];
}

/** The partitions that an admin request names, each once. Null names them all. */
export function selectPartitions(
  image: Image,
  named: readonly (readonly [topic: string, indexes: readonly number[]])[] | null,
): SelectedPartitions[] {
  if (!named) {
    return Array.from(image.topics, ([name, topic]) => ({ name, topic, indexes: [...topic.partitions.keys()] }));
  }
  return Array.from(Map.groupBy(named, ([name]) => name), ([name, entries]) => ({
    name,
    topic: image.topics.get(name),
    indexes: [...new Set(entries.flatMap(([, indexes]) => indexes))],
  }));
}
