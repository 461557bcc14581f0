import { StartupError } from "../../host/mod.ts";
import { accepted } from "../../protocol/client/refusals.ts";
import { ErrorCode, quote } from "../../protocol/errors.ts";
import { createPartitionsApi } from "../../protocol/messages/create_partitions.ts";
import { createTopicsApi } from "../../protocol/messages/create_topics.ts";
import { deleteTopicsApi } from "../../protocol/messages/delete_topics.ts";
import { alterConfigs, type Change, describeChanges, labelOf, topicResource } from "../configs/resources.ts";
import { ADMIN_TIMEOUT_MS, withClient } from "../connect.ts";
import { requireConsent } from "../consent.ts";
import type { ConnectionOptions, OutputOptions, TopicOptions } from "../options.ts";
import { report } from "../print.ts";
import { oneTopic, someTopics, topicsNamed } from "../selection.ts";
import { keyAndValue } from "../values.ts";
import { count, named } from "../wording.ts";

interface Options extends ConnectionOptions, OutputOptions, TopicOptions {
  readonly partitions?: number;
  readonly replicationFactor?: number;
  readonly replicaAssignment?: readonly number[][];
  readonly config?: readonly string[];
  readonly deleteConfig?: readonly string[];
  readonly ifNotExists?: boolean;
  readonly ifExists?: boolean;
  readonly yes?: boolean;
}

export function create(options: Options): Promise<void> {
  const { partitions = -1, replicationFactor = -1, replicaAssignment = [], config = [] } = options;
  const names = someTopics(options);
  const topics = names.map((name) => ({
    name,
    numPartitions: partitions,
    replicationFactor,
    assignments: replicaAssignment.map((brokerIds, partitionIndex) => ({ partitionIndex, brokerIds })),
    configs: config.map(keyAndValue).map(([name, value]) => ({ name, value })),
  }));
  return withClient(options, `create ${named("topic", names)}`, async (client) => {
    const attempt = async (validateOnly: boolean) =>
      (await (await client.any()).call(createTopicsApi, { topics, timeoutMs: ADMIN_TIMEOUT_MS, validateOnly })).topics
        .map((result) =>
          options.ifNotExists && result.errorCode === ErrorCode.TopicAlreadyExists ? result : accepted(result)
        );
    if (topics.length > 1) await attempt(true); // So that one bad name leaves none made.
    const rows = (await attempt(false)).map(({ name, errorCode, numPartitions, replicationFactor }) =>
      errorCode
        ? { topic: name, created: false }
        : { topic: name, created: true, partitions: numPartitions, replicationFactor }
    );
    const lines = rows.map(({ topic, partitions, replicationFactor }) =>
      partitions === undefined
        ? `Topic ${topic} exists already.`
        : `Created topic ${topic} with ${count(partitions, "partition")} ` +
          `and ${count(replicationFactor, "replica")} of each.`
    );
    report(options, rows, lines);
  });
}

export function alter(options: Options): Promise<void> {
  const { partitions, config = [], deleteConfig = [] } = options;
  const name = oneTopic(options);
  const changes: Change[] = [...config.map(keyAndValue), ...deleteConfig.map((key): Change => [key, null])];
  if (partitions === undefined && changes.length === 0) {
    throw new StartupError("Say what to change with --partitions, --config or --delete-config");
  }
  return withClient(options, `alter topic ${quote(name)}`, async (client) => {
    const [topic] = await topicsNamed(client, [name]);
    const grow = async (validateOnly: boolean) => {
      if (partitions === undefined || partitions === topic.partitions.length) return;
      const request = {
        topics: [{ name, count: partitions, assignments: null }],
        timeoutMs: ADMIN_TIMEOUT_MS,
        validateOnly,
      };
      accepted((await (await client.any()).call(createPartitionsApi, request)).results[0]);
    };
    if (changes.length > 0) await grow(true); // So that a refusal of either leaves both as they were.
    const outcomes = changes.length > 0 ? await alterConfigs(client, topicResource(name), changes) : [];
    await grow(false);
    report(options, {
      topic: name,
      partitions: partitions ?? topic.partitions.length,
      configs: Object.fromEntries(changes),
    }, [
      ...partitions === undefined ? [] : [`Topic ${name} has ${count(partitions, "partition")}.`],
      ...describeChanges(labelOf(topicResource(name)), outcomes),
    ]);
  });
}

export function remove(options: Options): Promise<void> {
  const wanted = someTopics(options);
  return withClient(options, `delete ${named("topic", wanted)}`, async (client) => {
    const found = options.ifExists ? (await client.metadata(wanted)).topics : await topicsNamed(client, wanted);
    const names = found.filter(({ errorCode }) => errorCode !== ErrorCode.UnknownTopicOrPartition).map(({ name }) =>
      name!
    );
    if (names.length > 0) {
      requireConsent(`Delete ${named("topic", names)}, with all records?`, options);
      const request = { topicNames: names, timeoutMs: ADMIN_TIMEOUT_MS };
      (await (await client.any()).call(deleteTopicsApi, request, { maxVersion: 5 })).responses.forEach(accepted);
    }
    const rows = wanted.map((topic) => ({ topic, deleted: names.includes(topic) }));
    report(
      options,
      rows,
      rows.map(({ topic, deleted }) => deleted ? `Deleted topic ${topic}.` : `There is no topic ${topic}.`),
    );
  });
}
