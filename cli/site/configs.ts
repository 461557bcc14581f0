/** Makes the configs of topics, or those of all brokers, match the file. */
import { checkBrokerOverride, checkTopicOverride } from "../../broker/config/overrides.ts";
import { isThrottle } from "../../broker/config/throttles.ts";
import { showAssignment } from "../../broker/config/values.ts";
import type { Outcome } from "../../protocol/client/refusals.ts";
import { KafkaError } from "../../protocol/errors.ts";
import { ResourceType } from "../../protocol/messages/describe_configs.ts";
import { incrementalAlterConfigsApi } from "../../protocol/messages/incremental_alter_configs.ts";
import { brokerResource, DELETE, labelOf, type Resource, SET } from "../configs/resources.ts";
import { type Configs, describeClusterConfigs } from "./description.ts";
import { type Located, MAX_MISTAKES_SHOWN, type Mistakes, WHOLE_FILE } from "./mistakes.ts";
import { type Change, inOrderOf, type Plan, type Planning, refusedOf, stepFor } from "./plan.ts";
import type { WantedConfigs } from "./site_file.ts";

export interface Comparison {
  readonly resource: Resource;
  readonly wanted: WantedConfigs;
  readonly present: Configs;
}

interface Edits {
  readonly resource: Resource;
  /** A value of null resets. */
  readonly configs: readonly { name: string; value: string | null; old?: string }[];
}

export async function planClusterConfigs(planning: Planning, wanted: WantedConfigs): Promise<Plan> {
  const present = await describeClusterConfigs(planning.client);
  return await planConfigs(planning, [{ resource: brokerResource(), wanted, present }]);
}

export async function planConfigs(
  { client, mistakes, prunes }: Planning,
  comparisons: readonly Comparison[],
): Promise<Plan> {
  const alter = async (some: readonly Edits[], validateOnly = false) => {
    const resources = some.map(({ resource, configs }) => ({
      ...resource,
      configs: configs.map(({ name, value }) => ({ name, value, configOperation: value === null ? DELETE : SET })),
    }));
    const { responses } = await (await client.any()).call(incrementalAlterConfigsApi, { resources, validateOnly });
    return inOrderOf(resources.map(({ resourceName: name }) => ({ name })), responses, (it) => it.resourceName);
  };
  for (const { wanted } of comparisons) refuseThrottles(wanted, mistakes);
  const updates = comparisons.map(({ resource, wanted, present }) => ({
    resource,
    configs: Array.from(wanted, ([name, { line, text }]) => ({ line, name, value: text, old: present.get(name) }))
      .filter(({ name, value, old }) =>
        old === undefined || asStored(resource, name, old) !== asStored(resource, name, value)
      ),
  })).filter(({ configs }) => configs.length > 0);
  const resets = comparisons.map(({ resource, wanted, present }) => ({
    resource,
    configs: Array.from(present, ([name, old]) => ({ name, value: null, old })).filter(({ name }) => !wanted.has(name)),
  })).filter(({ configs }) => configs.length > 0);

  for (
    const { item, outcome } of (await refusedOf(updates, (some) => alter(some, true))).slice(0, MAX_MISTAKES_SHOWN)
  ) {
    const alone = async (config: Edits["configs"][0]) => (await alter([{ ...item, configs: [config] }], true))[0];
    if (!await blameConfigs(item.configs, alone, mistakes)) mistakes.addIfRefused(item.configs[0], outcome);
  }
  for (const { outcome } of await refusedOf(prunes ? resets : [], (some) => alter(some, true))) {
    mistakes.addIfRefused(WHOLE_FILE, outcome);
  }
  return { updates: [stepFor(updates, changesOf, alter)], removals: [stepFor(resets, changesOf, alter)] };
}

/** A broker names only a resource's first bad config, and only in words, so each is tried alone. True if any is bad. */
export async function blameConfigs<Config extends Located>(
  configs: readonly Config[],
  validate: (config: Config) => Promise<Outcome>,
  mistakes: Mistakes,
): Promise<boolean> {
  const outcomes = await Promise.all(configs.map(validate));
  outcomes.forEach((outcome, at) => mistakes.addIfRefused(configs[at], outcome));
  return outcomes.some(({ errorCode }) => errorCode);
}

export function refuseThrottles(wanted: WantedConfigs, mistakes: Mistakes): void {
  for (const [name, value] of wanted) {
    if (isThrottle(name)) mistakes.add(value, `${name} belongs to a move, which removes it; use rivulet configs alter`);
  }
}

/** So that `.50` is `0.5`, and `TRUE` is `true`. What Rivulet does not know may still suit Apache Kafka. */
function asStored({ resourceType }: Resource, name: string, text: string): string {
  try {
    return (resourceType === ResourceType.Topic ? checkTopicOverride : checkBrokerOverride)(name, text);
  } catch (error) {
    if (error instanceof KafkaError) return text;
    throw error;
  }
}

function changesOf({ resource, configs }: Edits): Change[] {
  return configs.map(({ name, value, old }) => ({
    action: value === null ? "remove" : old === undefined ? "add" : "change",
    kind: "config",
    name: `${name} of ${labelOf(resource)}`,
    // Apache Kafka has secrets among these. It never describes one, so no old value is.
    detail: value === null
      ? `was ${old}`
      : showAssignment(name, value).startsWith(name)
      ? `${value}${old === undefined ? "" : `, was ${old}`}`
      : undefined,
  }));
}
