/** Sets and clears the throttle on moves, with the configs that kafka-reassign-partitions uses. */
import { replicasConfig, THROTTLED_RATES, THROTTLED_REPLICAS } from "../../broker/config/throttles.ts";
import type { Client } from "../../protocol/client/client.ts";
import type { TopicPartition } from "../../protocol/client/partitions.ts";
import {
  alterConfigs,
  brokerResource,
  describeConfigs,
  isOwn,
  type Resource,
  topicResource,
} from "../configs/resources.ts";

export interface Move extends TopicPartition {
  readonly from: readonly number[];
  readonly to: readonly number[];
}

/** The rates are set for all brokers, so that they also hold for one that is down now. */
export async function throttleMoves(client: Client, moves: readonly Move[], bytesPerSecond: number): Promise<void> {
  await clear(client, await eachBroker(client), THROTTLED_RATES); // A broker's own would prevail.
  await alterConfigs(client, brokerResource(), THROTTLED_RATES.map((name) => [name, `${bytesPerSecond}`]));
  for (const [topic, own] of Map.groupBy(moves, ({ topic }) => topic)) {
    const list = (idsOf: (move: Move) => readonly number[]) =>
      own.flatMap((move) => idsOf(move).map((id) => `${move.partition}:${id}`)).join();
    await alterConfigs(client, topicResource(topic), [
      [replicasConfig("leader"), list(({ from }) => from)],
      [replicasConfig("follower"), list(({ from, to }) => to.filter((id) => !from.includes(id)))],
    ]);
  }
}

/** Returns whether there was one. */
export async function clearThrottle(client: Client): Promise<boolean> {
  const topics = (await client.metadata(null)).topics.map(({ name }) => topicResource(name!));
  const groups = [topics, [brokerResource()], ...await eachBroker(client)];
  return await clear(client, groups, [...THROTTLED_REPLICAS, ...THROTTLED_RATES]);
}

async function eachBroker(client: Client): Promise<Resource[][]> {
  return (await client.metadata([])).brokers.map(({ nodeId }) => [brokerResource(nodeId)]);
}

/** The resources of a group are described in one request. Returns whether anything was set. */
async function clear(client: Client, groups: readonly Resource[][], names: readonly string[]): Promise<boolean> {
  let wasSet = false;
  for (const resources of groups) {
    for (const [at, { configs }] of (await describeConfigs(client, resources, names)).entries()) {
      const set = configs.filter((config) => isOwn(resources[at], config) && config.value);
      if (set.length > 0) await alterConfigs(client, resources[at], set.map(({ name }) => [name, null]));
      wasSet ||= set.length > 0;
    }
  }
  return wasSet;
}
