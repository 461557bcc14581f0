/**
 * Joins the subjects in `settings/` into one table. Validation, DescribeConfigs and the tables in docs/configuration.md all
 * come from it, in this order.
 */
import { CLUSTER_SETTINGS } from "./settings/cluster.ts";
import { COORDINATOR_SETTINGS } from "./settings/coordinator.ts";
import type { Definition, Definitions } from "./settings/definition.ts";
import { INERT_SETTINGS } from "./settings/inert.ts";
import { NETWORK_SETTINGS } from "./settings/network.ts";
import { NODE_SETTINGS } from "./settings/node.ts";
import { PER_TOPIC_SETTINGS } from "./settings/per_topic.ts";
import { SECURITY_SETTINGS } from "./settings/security.ts";
import { SITE_SETTINGS } from "./settings/site.ts";
import { STORAGE_SETTINGS } from "./settings/storage.ts";
import type { ValueType } from "./value_types.ts";

const TABLE = {
  ...NODE_SETTINGS,
  ...NETWORK_SETTINGS,
  ...SECURITY_SETTINGS,
  ...CLUSTER_SETTINGS,
  ...STORAGE_SETTINGS,
  ...COORDINATOR_SETTINGS,
  ...SITE_SETTINGS,
  ...PER_TOPIC_SETTINGS,
  ...INERT_SETTINGS,
} as const satisfies Definitions;

type Table = typeof TABLE;
type ValueOf<D extends Definition> =
  | (D["type"] extends ValueType<infer Value> ? Value : never)
  | Extract<D["default"], null>;

export type SettingName = keyof Table;

/** Values by broker-level name. */
export type Settings = { readonly [Name in SettingName]: ValueOf<Table[Name]> };

/** Values by topic-level name, of the settings that have an effect. */
export type TopicConfig = {
  readonly [
    Name in Exclude<SettingName, keyof typeof INERT_SETTINGS> as Table[Name] extends { topic: infer T extends string }
      ? T
      : never
  ]: Settings[Name];
};

export type Setting = Definition & { readonly name: SettingName };

export const SETTINGS: readonly Setting[] = Object.entries(TABLE)
  .map(([name, definition]) => ({ name: name as SettingName, ...definition }));

/** By topic-level name. */
export const TOPIC_SETTINGS: ReadonlyMap<string, Setting> = new Map(
  SETTINGS.flatMap((setting) => setting.topic ? [[setting.topic, setting]] : []),
);

/** By broker-level name and by alias. */
export const BROKER_SETTINGS: ReadonlyMap<string, Setting> = new Map(
  SETTINGS.filter(({ isTopicOnly }) => !isTopicOnly).flatMap((setting) =>
    namesOf(setting).map((name) => [name, setting])
  ),
);

/**
 * Kafka allows a SASL mechanism's name after the listener's. The pattern keeps it from being read as part of the
 * listener's name.
 */
const LISTENER_KEY = /^listener\.name\.([\w.-]+)(?<!\.plain|\.scram.sha.\d+)\.((?:ssl|sasl|connections)\..+)$/;

/** What a key sets, and for which listener if only for one. */
export function findSetting(key: string): { setting: Setting; listener?: string } | undefined {
  if (BROKER_SETTINGS.has(key)) return { setting: BROKER_SETTINGS.get(key)! };
  const [, listener, name] = LISTENER_KEY.exec(key) ?? [];
  const setting = BROKER_SETTINGS.get(name);
  return setting?.isPerListener ? { setting, listener } : undefined;
}

export function isAlterable({ topic, isDynamic = false }: Setting): boolean {
  return topic !== undefined || isDynamic;
}

/** Strongest first. */
export function namesOf({ name, aliases }: Setting): string[] {
  return [name, ...Object.keys(aliases ?? {})];
}
