/** A group's own configs, laid over the broker's settings. A group need not exist to have some. */
import { GROUP_CONFIGS, type GroupConfig, type GroupConfigDefinition } from "../config/group_configs.ts";
import type { BrokerConfig } from "../config/load.ts";
import { BROKER_SETTINGS } from "../config/settings.ts";
import { ConfigSource, type Layer, startupLayers } from "./config_layers.ts";
import type { Image } from "./image.ts";
import type { Overrides } from "./records.ts";

export { type GroupConfig, resetDurationMs } from "../config/group_configs.ts";

const NONE: Overrides = {};
const cache = new WeakMap<BrokerConfig, WeakMap<Overrides, GroupConfig>>();

/** Cheap enough for every request. It returns the same object until the group's configs change. */
export function groupConfig(config: BrokerConfig, image: Image, groupId: string): GroupConfig {
  const overrides = image.groupOverrides.get(groupId) ?? NONE;
  const known = cache.get(config) ?? cache.set(config, new WeakMap()).get(config)!;
  if (!known.has(overrides)) {
    const values = GROUP_CONFIGS.keys().map((name) => [name, groupLayers(name, config, overrides)[0].value]);
    known.set(overrides, Object.fromEntries(values));
  }
  return known.get(overrides)!;
}

export interface MemberTiming {
  readonly sessionTimeoutMs: number;
  readonly heartbeatIntervalMs: number;
}

export function memberTiming(config: GroupConfig, type: "consumer" | "share"): MemberTiming {
  const sessionTimeoutMs = config[`${type}.session.timeout.ms`];
  // However the two are set, a member may miss a heartbeat and stay.
  const heartbeatIntervalMs = Math.min(config[`${type}.heartbeat.interval.ms`], Math.ceil(sessionTimeoutMs / 3));
  return { sessionTimeoutMs, heartbeatIntervalMs };
}

/** Strongest first. */
export function groupLayers(name: string, config: BrokerConfig, overrides: Overrides = NONE): Layer[] {
  const definition = GROUP_CONFIGS.get(name)!;
  // Another release may have stored what this one cannot use, which is passed over.
  const own = definition.type.schema.safeParse(overrides[name]);
  return [
    ...own.success ? [{ source: ConfigSource.Group, name, value: withinBounds(definition, config, own.data) }] : [],
    ..."setting" in definition
      ? startupLayers(BROKER_SETTINGS.get(definition.setting)!, config)
      : [{ source: ConfigSource.Default, name, value: definition.default }],
  ];
}

/** The bounds may have been narrowed since the value was stored. */
function withinBounds(definition: GroupConfigDefinition, { settings }: BrokerConfig, value: unknown): unknown {
  if (!("setting" in definition)) return value;
  return Math.min(Math.max(Number(value), settings[definition.min]), settings[definition.max]);
}
