import type { Client, TopicMetadata } from "../../protocol/client/client.ts";
import { EARLIEST, LATEST } from "../../protocol/client/offsets.ts";
import { flattened, inOrder, nameOf } from "../../protocol/client/partitions.ts";
import { ErrorCode } from "../../protocol/errors.ts";
import { describeConfigs, isOwn, topicResource } from "../configs/resources.ts";
import { withClient } from "../connect.ts";
import type { ConnectionOptions, OutputOptions, TopicOptions } from "../options.ts";
import { printNames, printRows, report, rowsAsTable } from "../print.ts";
import { offsetsAt, partitionsNamed, topicsNamed } from "../selection.ts";
import { count } from "../wording.ts";

interface Options extends ConnectionOptions, OutputOptions, TopicOptions {
  readonly names?: boolean;
  readonly internal?: boolean;
  readonly underReplicatedPartitions?: boolean;
  readonly unavailablePartitions?: boolean;
  readonly partition?: readonly number[];
  readonly time?: number;
}

const NO_TOPICS = "There are no topics.";

export function list(options: Options): Promise<void> {
  return withClient(options, "list the topics", async (client) => {
    const rows = (await shownTopics(client, options)).map((topic) => (
      { topic: topic.name, partitions: topic.partitions.length, replicationFactor: factorOf(topic) }
    ));
    if (options.names) printNames(rows.map(({ topic }) => topic!));
    else printRows(rows, options, NO_TOPICS);
  });
}

export function describe(options: Options): Promise<void> {
  const { underReplicatedPartitions, unavailablePartitions } = options;
  const isFiltered = underReplicatedPartitions || unavailablePartitions;
  return withClient(options, "describe the topics", async (client) => {
    const topics = await shownTopics(client, { ...options, internal: options.internal || isFiltered });
    const results = await describeConfigs(client, topics.map(({ name }) => topicResource(name!)));
    const described = topics.map((topic, at) => ({
      topic: topic.name,
      id: topic.topicId,
      partitionCount: topic.partitions.length,
      replicationFactor: factorOf(topic),
      // Whoever may describe a topic may not always see its settings.
      configs: results[at].errorCode !== ErrorCode.None ? null : Object.fromEntries(
        results[at].configs.filter((config) => isOwn(results[at], config)).map(({ name, value }) => [name, value]),
      ),
      partitions: inOrder(flattened([topic])).map(({ partition, leaderId, replicaNodes, isrNodes }) => (
        { partition, leader: leaderId < 0 ? null : leaderId, replicas: replicaNodes, inSync: isrNodes }
      )).filter(({ leader, replicas, inSync }) =>
        !isFiltered || (unavailablePartitions && leader === null) ||
        (underReplicatedPartitions && inSync.length < replicas.length)
      ),
    })).filter(({ partitions }) => partitions.length > 0);
    const lines = described.flatMap(({ topic, id, partitionCount, replicationFactor, configs, partitions }) => [
      "",
      `Topic ${topic} (id ${id}) has ${count(partitionCount, "partition")} ` +
      `and ${count(replicationFactor, "replica")} of each.`,
      ...Object.entries(configs ?? {}).map(([name, value]) => `  ${name}=${value}`),
      ...rowsAsTable(partitions),
    ]);
    report(
      options,
      described,
      lines.length > 0 ? lines.slice(1) : isFiltered ? "There are no such partitions." : NO_TOPICS,
    );
  });
}

export function offsets(options: Options): Promise<void> {
  return withClient(options, "get the offsets", async (client) => {
    const partitions = options.partition
      ? await partitionsNamed(client, options.topic, options.partition)
      : inOrder(flattened(await shownTopics(client, options)));
    const columns = options.time === undefined ? { start: EARLIEST, end: LATEST } : { offset: options.time };
    const found = await Promise.all(Object.values(columns).map((time) => offsetsAt(client, partitions, time)));
    const rows = partitions.map(({ topic, partition }) => ({
      topic,
      partition,
      ...Object.fromEntries(
        Object.keys(columns).map((name, at) => [name, found[at].get(nameOf({ topic, partition })) ?? null]),
      ),
    }));
    printRows(rows, options, NO_TOPICS);
  });
}

async function shownTopics(client: Client, { topic = [], internal }: Options): Promise<TopicMetadata[]> {
  return (await topicsNamed(client, topic)).filter(({ isInternal }) => !isInternal || internal || topic.length > 0);
}

/** A partition that is moving has more for a while. */
function factorOf({ partitions }: TopicMetadata): number {
  return partitions.reduce((least, { replicaNodes }) => Math.min(least, replicaNodes.length), Infinity);
}
