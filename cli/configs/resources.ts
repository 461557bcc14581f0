/** Reads and changes the settings of a topic, a group, a broker, its logger, or all brokers. */
import type { ResponseOf } from "../../protocol/api.ts";
import type { BrokerConnection } from "../../protocol/client/broker_connection.ts";
import type { Client } from "../../protocol/client/client.ts";
import { accepted } from "../../protocol/client/refusals.ts";
import { ErrorCode } from "../../protocol/errors.ts";
import { describeConfigsApi, ResourceType } from "../../protocol/messages/describe_configs.ts";
import { incrementalAlterConfigsApi } from "../../protocol/messages/incremental_alter_configs.ts";

export const [SET, DELETE] = [0, 1];
/** By Kafka's numbers. */
const SOURCES = ["unknown", "topic", "broker", "cluster", "start-up", "default", "logger", "unknown", "group"];

export interface Resource {
  readonly resourceType: number;
  readonly resourceName: string;
}

/** Null puts a setting back to its default. */
export type Change = readonly [name: string, value: string | null];

/** Without the value, which may be secret. */
export interface Outcome {
  readonly name: string;
  readonly change: "set" | "reset" | "none";
}

export type Described = ResponseOf<typeof describeConfigsApi>["results"][0];

export function topicResource(name: string): Resource {
  return { resourceType: ResourceType.Topic, resourceName: name };
}

export function groupResource(id: string): Resource {
  return { resourceType: ResourceType.Group, resourceName: id };
}

export function loggerResource(brokerId: number): Resource {
  return { resourceType: ResourceType.BrokerLogger, resourceName: `${brokerId}` };
}

/** Without an id, all brokers. */
export function brokerResource(id?: number): Resource {
  return { resourceType: ResourceType.Broker, resourceName: `${id ?? ""}` };
}

export function labelOf(resource: Resource): string {
  if (levelOf(resource) === "logger") return `the logger of broker ${resource.resourceName}`;
  return levelOf(resource) === "cluster" ? "all brokers" : `${levelOf(resource)} ${resource.resourceName}`;
}

export function sourceOf({ configSource }: { configSource: number }): string {
  return SOURCES[configSource] ?? SOURCES[0];
}

/** Whether a setting was made for this very resource. */
export function isOwn(resource: Resource, config: { configSource: number }): boolean {
  return sourceOf(config) === levelOf(resource);
}

/** For topics, or one other resource. The results are in the same order, and each may have an error. */
export async function describeConfigs(
  client: Client,
  resources: readonly Resource[],
  names: readonly string[] | null = null,
): Promise<Described[]> {
  if (resources.length === 0) return [];
  const request = { resources: resources.map((resource) => ({ ...resource, configurationKeys: names })) };
  const { results } = await (await brokerFor(client, resources[0])).call(describeConfigsApi, request);
  const byName = new Map(results.map((result) => [result.resourceName, result]));
  return resources.map(({ resourceName }) => byName.get(resourceName)!);
}

export async function alterConfigs(client: Client, resource: Resource, changes: readonly Change[]): Promise<Outcome[]> {
  // A broker resets any name without complaint, also a misspelt one.
  const [before] = changes.some(([, value]) => value === null) ? await describeConfigs(client, [resource]) : [];
  const wasSet = (name: string) =>
    before.errorCode !== ErrorCode.None ||
    before.configs.some((config) => config.name === name && isOwn(resource, config));
  const configs = changes.map(([name, value]) => ({ name, value, configOperation: value === null ? DELETE : SET }));
  const request = { resources: [{ ...resource, configs }], validateOnly: false };
  accepted((await (await brokerFor(client, resource)).call(incrementalAlterConfigsApi, request)).responses[0]);
  return changes.map(([name, value]) => ({ name, change: value !== null ? "set" : wasSet(name) ? "reset" : "none" }));
}

export function describeChanges(label: string, outcomes: readonly Outcome[]): string[] {
  const start = { set: "Set", reset: "Reset", none: "There was no" };
  return outcomes.map(({ name, change }) =>
    `${start[change]} ${name} ${change === "none" ? "to reset " : ""}for ${label}.`
  );
}

function levelOf({ resourceType, resourceName }: Resource): string {
  if (resourceType === ResourceType.Group) return "group";
  if (resourceType === ResourceType.BrokerLogger) return "logger";
  return resourceType === ResourceType.Topic ? "topic" : resourceName ? "broker" : "cluster";
}

function brokerFor(client: Client, resource: Resource): Promise<BrokerConnection> {
  return ["broker", "logger"].includes(levelOf(resource)) ? client.broker(Number(resource.resourceName)) : client.any();
}
