/** What a cluster has, read through the Kafka API alone. Each part is read by itself, as each needs its own permission. */
import { COPY_SOURCE_CONFIG, DEAD_LETTERS_CONFIG } from "../../broker/admin/describe_configs.ts";
import { isThrottle } from "../../broker/config/throttles.ts";
import type { Client } from "../../protocol/client/client.ts";
import { accepted } from "../../protocol/client/refusals.ts";
import { ErrorCode } from "../../protocol/errors.ts";
import { describeUserScramCredentialsApi } from "../../protocol/messages/describe_user_scram_credentials.ts";
import { describeQuotas, type QuotaRow } from "../configs/quotas.ts";
import { brokerResource, describeConfigs, type Described, isOwn, topicResource } from "../configs/resources.ts";

/** Only what was set on the resource itself, without secrets and without the throttles of a move that is under way. */
export type Configs = ReadonlyMap<string, string>;

export interface TopicDescription {
  readonly name: string;
  readonly partitions: number;
  readonly replicationFactor: number;
  readonly configs: Configs;
  /** Whether a downlink keeps it. */
  readonly isCopy: boolean;
  readonly holdsDeadLetters: boolean;
}

/** Few enough that a slow disk commits them all within one request's time. */
const ITEMS_PER_REQUEST = 200;

export function inRequests<Item>(items: readonly Item[]): Item[][] {
  return Array.from(
    { length: Math.ceil(items.length / ITEMS_PER_REQUEST) },
    (_, at) => items.slice(at * ITEMS_PER_REQUEST, (at + 1) * ITEMS_PER_REQUEST),
  );
}

/** In the order of their names, and without the internal ones. */
export async function describeTopics(
  client: Client,
  isWanted: (name: string) => boolean = () => true,
): Promise<TopicDescription[]> {
  const topics = (await client.metadata(null)).topics
    .filter(({ name, isInternal }) => !isInternal && isWanted(name!))
    .sort((a, b) => a.name! < b.name! ? -1 : 1);
  const described: TopicDescription[] = [];
  for (const some of inRequests(topics)) {
    const results = await describeConfigs(client, some.map(({ name }) => topicResource(name!)));
    some.forEach(({ name, partitions }, at) => {
      // A partition that is being moved has more replicas for a while.
      const replicationFactor = Math.min(...partitions.map(({ replicaNodes }) => replicaNodes.length));
      const has = (fact: string) => results[at].configs.some(({ name, value }) => name === fact && value);
      const [isCopy, holdsDeadLetters] = [has(COPY_SOURCE_CONFIG), has(DEAD_LETTERS_CONFIG)];
      const configs = ownConfigs(results[at]);
      described.push({
        name: name!,
        partitions: partitions.length,
        replicationFactor,
        configs,
        isCopy,
        holdsDeadLetters,
      });
    });
  }
  return described;
}

/** What has been set for all brokers while they ran. */
export async function describeClusterConfigs(client: Client): Promise<Configs> {
  return ownConfigs((await describeConfigs(client, [brokerResource()]))[0]);
}

/** For each user, the codes of the mechanisms for which it has a password. */
export async function describeUsers(client: Client): Promise<Map<string, number[]>> {
  const { results } = accepted(await (await client.any()).call(describeUserScramCredentialsApi, { users: null }));
  return new Map(
    results.filter(({ errorCode }) => errorCode !== ErrorCode.ResourceNotFound).map(accepted)
      .map(({ user, credentialInfos }) => [user, credentialInfos.map(({ mechanism }) => mechanism)]),
  );
}

/** Without Apache Kafka's quotas by IP address. */
export async function describeClientQuotas(client: Client): Promise<QuotaRow[]> {
  return (await describeQuotas(client, [])).filter(({ user, clientId }) => user !== null || clientId !== null);
}

function ownConfigs(described: Described): Configs {
  return new Map(
    accepted(described).configs.filter((config) => isOwn(described, config) && config.value !== null)
      .filter(({ name }) => !isThrottle(name)).map(({ name, value }) => [name, value!]),
  );
}
