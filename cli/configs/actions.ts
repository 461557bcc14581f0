import { StartupError } from "../../host/mod.ts";
import { accepted } from "../../protocol/client/refusals.ts";
import { withClient } from "../connect.ts";
import type { ConnectionOptions, OutputOptions } from "../options.ts";
import { printRows, report } from "../print.ts";
import { keyAndValue, whole } from "../values.ts";
import { alterQuotas, describeQuotas, type Entity, labelOfEntity } from "./quotas.ts";
import {
  alterConfigs,
  brokerResource,
  type Change,
  describeChanges,
  describeConfigs,
  groupResource,
  isOwn,
  labelOf,
  loggerResource,
  type Resource,
  sourceOf,
  topicResource,
} from "./resources.ts";

interface Options extends ConnectionOptions, OutputOptions {
  readonly topic?: string;
  readonly group?: string;
  readonly brokerLogger?: number;
  readonly broker?: number;
  readonly brokerDefaults?: boolean;
  readonly forUser?: string;
  readonly userDefaults?: boolean;
  readonly client?: string;
  readonly clientDefaults?: boolean;
  readonly entityType?: readonly ("topics" | "groups" | "brokers" | "broker-loggers" | "users" | "clients")[];
  /** One for each type, with null for `--entity-default`. */
  readonly entityNames?: readonly (string | null)[];
  readonly all?: boolean;
  readonly addConfig?: readonly string[];
  readonly deleteConfig?: readonly string[];
}

export function describe(options: Options): Promise<void> {
  const entity = entityOf(options);
  if (entity) {
    return withClient(options, "describe the quotas", async (client) => {
      printRows(await describeQuotas(client, entity), options, `No quota is set for ${labelOfEntity(entity)}.`);
    });
  }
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
  const entity = entityOf(options);
  const label = entity ? labelOfEntity(entity) : labelOf(resourceOf(options));
  const changes = [
    ...addConfig.flatMap(settingsIn),
    ...deleteConfig.flatMap((keys) => keys.split(",")).map((key): Change => [key.trim(), null]),
  ];
  if (changes.length === 0) throw new StartupError("Say what to change with --add-config or --delete-config");
  return withClient(options, `alter ${label}`, async (client) => {
    const outcomes =
      await (entity ? alterQuotas(client, entity, changes) : alterConfigs(client, resourceOf(options), changes));
    report(options, outcomes, describeChanges(label, outcomes));
  });
}

/** A comma starts another setting if a key follows, and not within the brackets that Kafka's script puts round a list. */
export function settingsIn(text: string): Change[] {
  return text.split(/,(?=\s*[\w.-]+\s*=)(?![^[]*\])/).map(keyAndValue)
    .map(([key, value]) => [key, value.trim().replace(/^\[(.*)\]$/s, "$1")]);
}

/** Undefined unless the options are about quotas. */
function entityOf(options: Options): Entity | undefined {
  const { forUser, userDefaults, client, clientDefaults, entityType: types = [], entityNames = [] } = options;
  const quotaTypes = new Set(types.filter((type) => type === "users" || type === "clients"));
  if (entityNames.length > types.length || (types.length > 1 && quotaTypes.size < types.length)) {
    throw new StartupError("Give one --entity-type for each name; only users and clients go together");
  }
  const entity: Entity = [
    ...forUser !== undefined || userDefaults ? [{ entityType: "user", entityName: forUser ?? null } as const] : [],
    ...client !== undefined || clientDefaults ? [{ entityType: "client-id", entityName: client ?? null } as const] : [],
    ...[...quotaTypes].map((
      type,
      at,
    ) => ({ entityType: type === "users" ? "user" : "client-id", entityName: entityNames[at] } as const)),
  ];
  return entity.length > 0 ? entity : undefined;
}

function resourceOf(
  { topic, group, broker, brokerLogger, brokerDefaults, entityType: [type] = [], entityNames: [name] = [] }: Options,
): Resource {
  if (topic !== undefined) return topicResource(topic);
  if (group !== undefined) return groupResource(group);
  if (brokerLogger !== undefined) return loggerResource(brokerLogger);
  if (broker !== undefined || brokerDefaults) return brokerResource(broker);
  if (type === "brokers" && name === null) return brokerResource();
  if (type && typeof name === "string") {
    if (type === "topics") return topicResource(name);
    if (type === "groups") return groupResource(name);
    return (type === "brokers" ? brokerResource : loggerResource)(whole("--entity-name")(name));
  }
  throw new StartupError(
    "Say whose settings with --topic, --group, --broker or --broker-defaults, or whose quotas with --for-user or --client",
  );
}
