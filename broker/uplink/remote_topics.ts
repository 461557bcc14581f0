import type { BrokerConnection } from "../../protocol/client/broker_connection.ts";
import type { Client, TopicMetadata } from "../../protocol/client/client.ts";
import { errorOf } from "../../protocol/client/refusals.ts";
import { ErrorCode, errorFields, isRetriable, KafkaError } from "../../protocol/errors.ts";
import { createTopicsApi } from "../../protocol/messages/create_topics.ts";
import { describeConfigsApi } from "../../protocol/messages/describe_configs.ts";
import { ResourceType } from "../../protocol/messages/describe_configs.ts";

/** A topic that has just been created takes a moment to reach every broker. */
const NEW_TOPIC_TIMEOUT_MS = 5000;

export interface RemoteTopic {
  readonly name: string;
  readonly id: string;
  /** By partition. */
  readonly leaders: readonly BrokerConnection[];
}

interface Template {
  readonly partitionCount: number;
  readonly configs: Readonly<Record<string, string>>;
}

/** Connects to all of a topic's leaders, having created it if need be. Throws a `KafkaError`. */
export async function openRemoteTopic(client: Client, name: string, template: Template): Promise<RemoteTopic> {
  const open = async (topic: TopicMetadata) => {
    const leaders = await Promise.all(topic.partitions.map((_, index) => client.leaderOf(topic, index)));
    return { name, id: topic.topicId, leaders };
  };
  const found = await find(client, name);
  if (found) return await open(found);

  await create(client, name, template);
  return await client.retry(async () => {
    const made = await find(client, name);
    if (made) return await open(made);
    throw new KafkaError(ErrorCode.LeaderNotAvailable, `Topic ${name} has been created, but does not show yet`);
  }, NEW_TOPIC_TIMEOUT_MS);
}

/** Those of the settings that the remote knows. Undefined for a user who may not see them. Throws a `KafkaError`. */
export async function settingsOf(
  { name, leaders: [broker] }: RemoteTopic,
  configurationKeys: string[],
): Promise<Record<string, string | undefined> | undefined> {
  const resources = [{ resourceType: ResourceType.Topic, resourceName: name, configurationKeys }];
  const [result] = (await broker.call(describeConfigsApi, { resources })).results;
  const { errorCode, configs } = result;
  // A guess must not take the place of settings that the next attempt would get.
  if (errorCode === ErrorCode.UnknownTopicOrPartition || isRetriable(errorOf(result))) throw errorOf(result);
  return errorCode ? undefined : Object.fromEntries(configs.map(({ name, value }) => [name, value ?? undefined]));
}

function find(client: Client, name: string): Promise<TopicMetadata | undefined> {
  return client.topic(name).catch((error) => {
    if (errorFields(error).errorCode !== ErrorCode.UnknownTopicOrPartition) throw error;
    return undefined;
  });
}

async function create(client: Client, name: string, { partitionCount, configs }: Template): Promise<void> {
  const topic = {
    name,
    numPartitions: partitionCount,
    replicationFactor: -1,
    assignments: [],
    configs: Object.entries(configs).map(([name, value]) => ({ name, value })),
  };
  const { controllerId } = await client.metadata([]);
  const { topics: [outcome] } = await (await client.broker(controllerId)).call(createTopicsApi, {
    topics: [topic],
    timeoutMs: 30_000,
  });
  if ([ErrorCode.None, ErrorCode.TopicAlreadyExists].includes(outcome.errorCode)) return;
  throw new KafkaError(
    outcome.errorCode,
    `The remote will not create ${name} (${errorOf(outcome).message}); create it there`,
  );
}
