/** Settings as DescribeConfigs and CreateTopics report them. */
import { defaultReplicationFactor, type Image } from "../metadata/image.ts";
import type { Overrides, TopicState } from "../metadata/records.ts";
import {
  brokerLayers,
  clusterLayers,
  ConfigSource,
  type Layer,
  startupLayers,
  topicLayers,
} from "../metadata/config_layers.ts";
import { isDeadLetterTopic } from "../metadata/uplink_scope.ts";
import type { BrokerConfig } from "../config/load.ts";
import {
  BROKER_SETTINGS,
  isAlterable,
  type Setting,
  SETTINGS,
  type Settings,
  TOPIC_SETTINGS,
} from "../config/settings.ts";
import { THROTTLED_RATES, THROTTLED_REPLICAS } from "../config/throttles.ts";
import { ConfigType } from "../config/value_types.ts";
import { formatValue } from "../config/values.ts";
import { defaultMinIsr } from "../config/limits.ts";

/** By which a client can tell that a topic is the downlink's copy. */
export const COPY_SOURCE_CONFIG = "downlink.source.topic.id";
/** And that it is the dead-letter topic of some node, which may be a witness or stopped. */
export const DEAD_LETTERS_CONFIG = "uplink.dead.letters";

export interface ConfigEntry {
  readonly name: string;
  readonly value: string | null;
  readonly readOnly: boolean;
  readonly configSource: ConfigSource;
  readonly isSensitive: boolean;
  /** Every level that gives it a value, strongest first. */
  readonly synonyms: readonly { name: string; value: string | null; source: ConfigSource }[];
  readonly configType: ConfigType;
  readonly documentation: string | null;
}

export function describeTopicConfigs(
  config: BrokerConfig,
  image: Image,
  nodeId: number,
  topic: Pick<TopicState, "name" | "overrides" | "partitions" | "copy">,
): ConfigEntry[] {
  const automatic = { "min.insync.replicas": defaultMinIsr(topic.partitions[0].replicas.length) };
  const entries = [...TOPIC_SETTINGS]
    // These are the configs that Kafka 4 hides or has dropped.
    .filter(([name, setting]) => !setting.isTopicOnly || setting.default !== null || name in topic.overrides)
    .map(([name, setting]) => entry(setting, name, topicLayers(setting, config, image, nodeId, topic), automatic));
  return [
    ...entries,
    ...topic.copy ? [factEntry(COPY_SOURCE_CONFIG, topic.copy.sourceId)] : [],
    ...isDeadLetterTopic(image, topic.name) ? [factEntry(DEAD_LETTERS_CONFIG, "true")] : [],
    ...throttleEntries(THROTTLED_REPLICAS, ConfigType.List, [ConfigSource.Topic, topic.overrides]),
  ];
}

/** Aliases are listed too, since tools ask for them. As in Kafka, they show only what held at start-up. */
export function describeBrokerConfigs(config: BrokerConfig, image: Image, nodeId: number): ConfigEntry[] {
  const replicationFactor = config.settings["default.replication.factor"] ?? defaultReplicationFactor(image);
  const automatic = {
    "node.id": nodeId,
    "default.replication.factor": replicationFactor,
    "min.insync.replicas": defaultMinIsr(replicationFactor),
  };
  const entries = [...BROKER_SETTINGS].map(([name, setting]) => {
    const layers = name === setting.name
      ? brokerLayers(setting, config, image, nodeId)
      : startupLayers(setting, config);
    return entry(setting, name, layers, automatic);
  });
  const own: Level = [ConfigSource.DynamicBroker, image.brokerOverrides.get(nodeId)];
  return [...entries, ...throttleEntries(THROTTLED_RATES, ConfigType.Long, own, clusterLevel(image))];
}

/** Only what has been set for the whole cluster. */
export function describeClusterConfigs(image: Image): ConfigEntry[] {
  const entries = SETTINGS.flatMap((setting) => {
    const layers = clusterLayers(setting, image);
    return layers.length > 0 ? [entry(setting, setting.name, layers, {})] : [];
  });
  return [...entries, ...throttleEntries(THROTTLED_RATES, ConfigType.Long, clusterLevel(image))];
}

const FACTS = {
  [COPY_SOURCE_CONFIG]: "The id of the remote's topic of which this one is a read-only copy.",
  [DEAD_LETTERS_CONFIG]: "This topic holds the records that the uplink's remote has refused.",
};

/** It passes for a default, so that tools which copy a topic's own configs leave it out. */
function factEntry(name: keyof typeof FACTS, value: string): ConfigEntry {
  return {
    name,
    value,
    readOnly: true,
    configSource: ConfigSource.Default,
    isSensitive: false,
    synonyms: [],
    configType: ConfigType.String,
    documentation: FACTS[name],
  };
}

type Level = readonly [ConfigSource, Overrides | undefined];

function clusterLevel(image: Image): Level {
  return [ConfigSource.DynamicCluster, image.brokerOverrides.get(null)];
}

/** Only those that are set. `levels` come strongest first. */
function throttleEntries(names: readonly string[], configType: ConfigType, ...levels: Level[]): ConfigEntry[] {
  return names.flatMap((name) => {
    const synonyms = levels.flatMap(([source, overrides = {}]) =>
      name in overrides ? [{ name, value: overrides[name], source }] : []
    );
    if (synonyms.length === 0) return [];
    const [{ value, source: configSource }] = synonyms;
    const documentation = "Throttles the copying of replicas.";
    return [{ name, value, readOnly: false, configSource, isSensitive: false, synonyms, configType, documentation }];
  });
}

/** `automatic` holds what null defaults come to at present, because tools expect a number there. */
function entry(setting: Setting, name: string, layers: readonly Layer[], automatic: Partial<Settings>): ConfigEntry {
  const text = (name: string, { value }: Layer) =>
    setting.isSecret ? null : formatValue(setting, name, value ?? automatic[setting.name] ?? null);
  return {
    name,
    value: text(name, layers[0]),
    readOnly: !isAlterable(setting) || setting.aliases?.[name] !== undefined,
    configSource: layers[0].source,
    isSensitive: setting.isSecret ?? false,
    synonyms: layers
      .map((layer) => ({ name: layer.name, value: text(layer.name, layer), source: layer.source }))
      .filter(({ value }) => value !== null),
    configType: setting.type.code,
    documentation: setting.hasNoEffect ? `This has no effect. ${setting.description}` : setting.description,
  };
}
