/** The topics and partitions that a command is about. */
import { StartupError } from "../host/mod.ts";
import { type Client, requirePartition, type TopicMetadata } from "../protocol/client/client.ts";
import { positionsAt } from "../protocol/client/offsets.ts";
import { flattened, inOrder, nameOf, type TopicPartition } from "../protocol/client/partitions.ts";
import { accepted } from "../protocol/client/refusals.ts";
import { quote } from "../protocol/errors.ts";
import type { TopicOptions } from "./options.ts";

type PartitionState = TopicMetadata["partitions"][0] & TopicPartition;

export function someTopics({ topic = [] }: TopicOptions): readonly string[] {
  if (topic.length === 0) throw new StartupError("Name a topic, as an argument or with --topic");
  return topic;
}

export function oneTopic(options: TopicOptions): string {
  const [name, other] = someTopics(options);
  if (other !== undefined) {
    throw new StartupError(`Cannot use ${quote(other)} as well as ${quote(name)}; name one topic`);
  }
  return name;
}

/** All of them if none is named. */
export async function topicsNamed(client: Client, names: readonly string[] = []): Promise<TopicMetadata[]> {
  if (names.length > 0) return await Promise.all(names.map((name) => client.retry(() => client.topic(name))));
  const topics = await client.retry(async () => (await client.metadata(null)).topics.map(accepted));
  return topics.sort((a, b) => a.name! < b.name! ? -1 : 1);
}

/** In order. `indexes` are those wanted of each topic. */
export async function partitionsNamed(
  client: Client,
  names: readonly string[] = [],
  indexes?: number | readonly number[],
): Promise<PartitionState[]> {
  if (indexes === undefined) return inOrder(flattened(await topicsNamed(client, names)));
  const topics = await topicsNamed(client, someTopics({ topic: names }));
  const wanted = [...new Set([indexes].flat())];
  return inOrder(
    flattened(topics.map((topic) => ({ ...topic, partitions: wanted.map((index) => requirePartition(topic, index)) }))),
  );
}

/** By name. A report does not wait for partitions that have no leader, and leaves them out. */
export async function offsetsAt(
  client: Client,
  partitions: readonly PartitionState[],
  time: number,
): Promise<Map<string, number>> {
  const positions = await positionsAt(client, partitions.filter(({ leaderId }) => leaderId >= 0), time);
  return new Map(positions.map((position) => [nameOf(position), position.offset]));
}
