/** A setting can be given at five levels. The most specific one prevails. */
import type { Image } from "./image.ts";
import type { Overrides, TopicState } from "./records.ts";
import { isInternalTopic } from "./topic_names.ts";
import type { BrokerConfig } from "../config/load.ts";
import { isAlterable, type Setting, TOPIC_SETTINGS, type TopicConfig } from "../config/settings.ts";
import { parseValue } from "../config/values.ts";

/** No broker-wide default may make committed offsets expire with their segment, go unsynced, or go back. */
const INTERNAL_OVERRIDES: Overrides = {
  "cleanup.policy": "compact",
  "compression.type": "producer",
  "retention.ms": "-1",
  "retention.bytes": "-1",
  "write.caching": "false",
  "unclean.leader.election.enable": "false",
};

/** With Kafka's numbers. */
export enum ConfigSource {
  Topic = 1,
  DynamicBroker = 2,
  DynamicCluster = 3,
  Static = 4,
  Default = 5,
  Logger = 6,
  Group = 8,
}

export interface Layer {
  readonly source: ConfigSource;
  /** The name or alias by which the setting was given at this level. */
  readonly name: string;
  readonly value: unknown;
}

export function topicConfig(
  config: BrokerConfig,
  image: Image,
  nodeId: number,
  topic: Pick<TopicState, "name" | "overrides">,
): TopicConfig {
  const values = TOPIC_SETTINGS.entries()
    .filter(([, setting]) => !setting.hasNoEffect)
    .map(([name, setting]) => [name, topicLayers(setting, config, image, nodeId, topic)[0].value]);
  return Object.fromEntries(values) as TopicConfig;
}

/** One value of `topicConfig`, for whoever goes through all topics. */
export function topicSetting<Name extends keyof TopicConfig>(
  name: Name,
  config: BrokerConfig,
  image: Image,
  nodeId: number,
  topic: Pick<TopicState, "name" | "overrides">,
): TopicConfig[Name] {
  return topicLayers(TOPIC_SETTINGS.get(name)!, config, image, nodeId, topic)[0].value as TopicConfig[Name];
}

/** Strongest first, like the others below. */
export function topicLayers(
  setting: Setting,
  config: BrokerConfig,
  image: Image,
  nodeId: number,
  topic: Pick<TopicState, "name" | "overrides">,
): Layer[] {
  const overrides = isInternalTopic(topic.name) ? { ...topic.overrides, ...INTERNAL_OVERRIDES } : topic.overrides;
  return [
    ...storedLayer(setting, ConfigSource.Topic, setting.topic!, overrides),
    ...brokerLayers(setting, config, image, nodeId),
  ];
}

export function brokerLayers(setting: Setting, config: BrokerConfig, image: Image, nodeId: number): Layer[] {
  return [
    ...storedLayer(setting, ConfigSource.DynamicBroker, setting.name, image.brokerOverrides.get(nodeId)),
    ...clusterLayers(setting, image),
    ...startupLayers(setting, config),
  ];
}

export function clusterLayers(setting: Setting, image: Image): Layer[] {
  return storedLayer(setting, ConfigSource.DynamicCluster, setting.name, image.brokerOverrides.get(null));
}

export function startupLayers({ name, default: fallback }: Setting, { settings, givenAs }: BrokerConfig): Layer[] {
  const key = givenAs.get(name);
  if (key === undefined) return [{ source: ConfigSource.Default, name, value: settings[name] }];
  return [
    { source: ConfigSource.Static, name: key, value: settings[name] },
    { source: ConfigSource.Default, name, value: fallback },
  ];
}

/** Another release may have stored what this one cannot use. That is passed over, so that the topic stays available. */
function storedLayer(setting: Setting, source: ConfigSource, name: string, overrides: Overrides = {}): Layer[] {
  if (!isAlterable(setting) || !Object.hasOwn(overrides, name)) return [];
  const parsed = parseValue(setting, name, overrides[name]);
  return parsed.problem === undefined ? [{ source, name, value: parsed.value }] : [];
}
