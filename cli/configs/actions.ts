import { StartupError } from "../../host/mod.ts";
import { accepted } from "../../protocol/client/refusals.ts";
import { withClient } from "../connect.ts";
import type { ConnectionOptions, OutputOptions } from "../options.ts";
import { printRows, report } from "../print.ts";
import { keyAndValue, whole } from "../values.ts";
import {
  alterConfigs,
  brokerResource,
  type Change,
  describeChanges,
  describeConfigs,
  isOwn,
  labelOf,
  type Resource,
  sourceOf,
  topicResource,
} from "./resources.ts";

interface Options extends ConnectionOptions, OutputOptions {
  readonly topic?: string;
  readonly broker?: number;
  readonly brokerDefaults?: boolean;
  readonly entityType?: "topics" | "brokers";
  readonly entityName?: string;
  readonly entityDefault?: boolean;
  readonly all?: boolean;
  readonly addConfig?: readonly string[];
  readonly deleteConfig?: readonly string[];
}

export function describe(options: Options): Promise<void> {
  const resource = resourceOf(options);
  return withClient(options, `describe ${labelOf(resource)}`, async (client) => {
    const rows = accepted((await describeConfigs(client, [resource]))[0]).configs
      .filter((config) => options.all || isOwn(resource, config))
      .map((config) => ({ name: config.name, source: sourceOf(config), value: config.value }))
      .sort((a, b) => a.name < b.name ? -1 : 1);
    printRows(rows, options, `Nothing is set for ${labelOf(resource)}.`);
  });
}

export function alter(options: Options): Promise<void> {
  const { addConfig = [], deleteConfig = [] } = options;
  const resource = resourceOf(options);
  const changes = [
    ...addConfig.flatMap(settingsIn),
    ...deleteConfig.flatMap((keys) => keys.split(",")).map((key): Change => [key.trim(), null]),
  ];
  if (changes.length === 0) throw new StartupError("Say what to change with --add-config or --delete-config");
  return withClient(options, `alter ${labelOf(resource)}`, async (client) => {
    const outcomes = await alterConfigs(client, resource, changes);
    report(options, outcomes, describeChanges(resource, outcomes));
  });
}

/** A comma starts another setting if a key follows, and not within the brackets that Kafka's script puts round a list. */
export function settingsIn(text: string): Change[] {
  return text.split(/,(?=\s*[\w.-]+\s*=)(?![^[]*\])/).map(keyAndValue)
    .map(([key, value]) => [key, value.trim().replace(/^\[(.*)\]$/s, "$1")]);
}

function resourceOf({ topic, broker, brokerDefaults, entityType, entityName, entityDefault }: Options): Resource {
  if (topic !== undefined) return topicResource(topic);
  if (broker !== undefined || brokerDefaults) return brokerResource(broker);
  if (entityType === "brokers" && entityDefault) return brokerResource();
  if (entityType && entityName !== undefined) {
    return entityType === "topics" ? topicResource(entityName) : brokerResource(whole("--entity-name")(entityName));
  }
  throw new StartupError("Say whose settings with --topic, --broker or --broker-defaults");
}
