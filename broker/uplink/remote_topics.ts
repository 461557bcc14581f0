import type { Logger } from "../../host/mod.ts";
import type { BrokerConnection } from "../../protocol/client/broker_connection.ts";
import type { Client, TopicMetadata } from "../../protocol/client/client.ts";
import { errorOf } from "../../protocol/client/refusals.ts";
import { ErrorCode, errorFields, isRefusal, isRetriable, KafkaError } from "../../protocol/errors.ts";
import { createTopicsApi } from "../../protocol/messages/create_topics.ts";
import { describeConfigsApi } from "../../protocol/messages/describe_configs.ts";
import { ResourceType } from "../../protocol/messages/describe_configs.ts";

/** A topic that has just been created takes a moment to reach every broker. */
const NEW_TOPIC_TIMEOUT_MS = 5000;
const REFUSALS_OF_WISHES = [ErrorCode.PolicyViolation, ErrorCode.InvalidConfig, ErrorCode.InvalidPartitions];

export interface RemoteTopic {
  readonly name: string;
  readonly id: string;
  /** By partition. It has holes if only some were opened. */
  readonly leaders: readonly BrokerConnection[];
}

type Wish = Partial<Pick<Template, "partitionCount" | "configs">>;

interface Template {
  readonly partitionCount: number;
  /** Those without which the topic is of no use. */
  readonly configs: Readonly<Record<string, string>>;
  /** Each is left out if the remote refuses it. A later one overrides an earlier. */
  readonly wishes?: readonly Wish[];
}

/** Only closed segments are compacted. Kafka 4 takes no less than 1 MiB, and some hosted clusters no less than 50. */
export const SMALL_SEGMENTS: readonly Wish[] = [50, 1].map((mebibytes) => ({
  configs: { "segment.bytes": String(mebibytes * 1024 * 1024) },
}));

/**
 * Connects to a topic's leaders, or to those of the partitions that `choose` returns, having created it if need be.
 * Throws a `KafkaError`.
 */
export async function openRemoteTopic(
  client: Client,
  logger: Logger,
  name: string,
  template: Template,
  choose?: (partitionCount: number) => number[],
): Promise<RemoteTopic> {
  const open = async (topic: TopicMetadata) => {
    const leaders = new Array<BrokerConnection>(topic.partitions.length);
    const indexes = choose?.(leaders.length) ?? [...leaders.keys()];
    await Promise.all(indexes.map(async (index) => leaders[index] = await client.leaderOf(topic, index)));
    return { name, id: topic.topicId, leaders };
  };
  const found = await find(client, name);
  if (found) return await open(found);

  await create(client, logger, name, template);
  return await client.retry(async () => {
    const made = await find(client, name);
    if (made) return await open(made);
    throw new KafkaError(ErrorCode.LeaderNotAvailable, `Topic ${name} has been created, but does not show yet`);
  }, NEW_TOPIC_TIMEOUT_MS);
}

/** Names the setting to change, if the error may be about the topic's name. Returns any other error as it is. */
export function withNameSetting(error: unknown, setting: string): unknown {
  if (!isRefusal(error, ErrorCode.InvalidTopicException, ErrorCode.PolicyViolation)) return error;
  const { errorCode, errorMessage } = errorFields(error);
  return new KafkaError(errorCode, `${errorMessage}; if the remote refuses that name, change ${setting}`);
}

/** Those of the settings that the remote knows. Undefined for a user who may not see them. Throws a `KafkaError`. */
export async function settingsOf(
  { name, leaders }: RemoteTopic,
  configurationKeys: string[],
): Promise<Record<string, string | undefined> | undefined> {
  const resources = [{ resourceType: ResourceType.Topic, resourceName: name, configurationKeys }];
  const [result] = (await leaders.find(Boolean)!.call(describeConfigsApi, { resources })).results;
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

async function create(
  client: Client,
  logger: Logger,
  name: string,
  { wishes = [], ...needed }: Template,
): Promise<void> {
  const { controllerId } = await client.metadata([]);
  const controller = await client.broker(controllerId);
  const ask = async (granted: readonly Wish[], validateOnly: boolean) => {
    const parts = [needed, ...granted];
    const configs = new Map(parts.flatMap(({ configs = {} }) => Object.entries(configs)));
    const topic = {
      name,
      numPartitions: parts.findLast(({ partitionCount }) => partitionCount)!.partitionCount!,
      replicationFactor: -1,
      assignments: [],
      configs: Array.from(configs, ([name, value]) => ({ name, value })),
    };
    return (await controller.call(createTopicsApi, { topics: [topic], timeoutMs: 30_000, validateOnly })).topics[0];
  };
  let outcome = await ask(wishes, false);
  if (wishes.length > 0 && REFUSALS_OF_WISHES.includes(outcome.errorCode)) {
    // Only the text of a refusal says what was wrong, so each wish is tried in turn.
    const granted: Wish[] = [];
    const refused: string[] = [];
    for (const wish of wishes) {
      const trial = await ask([...granted, wish], true);
      if (REFUSALS_OF_WISHES.includes(trial.errorCode)) refused.push(`${describe(wish)} (${errorOf(trial).message})`);
      else granted.push(wish);
    }
    outcome = await ask(granted, false);
    if (outcome.errorCode === ErrorCode.None && refused.length > 0) {
      logger.warn(`The remote's topic ${name} was created without what the remote refuses: ${refused.join(", ")}`);
    }
  }
  if ([ErrorCode.None, ErrorCode.TopicAlreadyExists].includes(outcome.errorCode)) return;
  throw new KafkaError(
    outcome.errorCode,
    `The remote will not create ${name} (${errorOf(outcome).message}); create it there`,
  );
}

function describe({ partitionCount, configs = {} }: Wish): string {
  const settings = Object.entries(configs).map(([name, value]) => `${name}=${value}`);
  return [...partitionCount ? [`${partitionCount} partitions`] : [], ...settings].join(" and ");
}
