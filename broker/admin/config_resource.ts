/** What the three config APIs are about: a topic, a group, this broker, or the defaults of the whole cluster. */
import { ErrorCode, KafkaError, quote } from "../../protocol/errors.ts";
import { ResourceType } from "../../protocol/messages/describe_configs.ts";
import type { Permit } from "../security/needs.ts";
import type { AlterOverrides } from "../metadata/commands.ts";
import type { Image } from "../metadata/image.ts";
import { checkTopicName, unknownTopic } from "../metadata/topic_names.ts";
import {
  type ConfigEntry,
  describeBrokerConfigs,
  describeClusterConfigs,
  describeTopicConfigs,
} from "./describe_configs.ts";
import { describeGroupConfigs } from "./group_configs.ts";
import { checkGroupOverride } from "../config/group_configs.ts";
import type { BrokerConfig } from "../config/load.ts";
import { checkBrokerOverride, checkTopicOverride } from "../config/overrides.ts";
import { BROKER_SETTINGS, type Setting, TOPIC_SETTINGS } from "../config/settings.ts";

export interface ResourceId {
  readonly resourceType: ResourceType;
  readonly resourceName: string;
}

export interface Resource {
  readonly target: AlterOverrides["target"];
  /** By the names that they have on this kind of resource. */
  readonly settings: ReadonlyMap<string, Setting>;
  describe(): ConfigEntry[];
  /** Returns the text to store, or throws `KafkaError`. */
  check(name: string, text: string): string;
}

const TOPIC = { settings: TOPIC_SETTINGS, check: checkTopicOverride };
const BROKER = { settings: BROKER_SETTINGS, check: checkBrokerOverride };

export function requirePermit(permit: Permit, { resourceType, resourceName }: ResourceId): void {
  if (resourceType === ResourceType.Topic) permit.require("topic", resourceName);
  else if (resourceType === ResourceType.Group) permit.require("group", resourceName);
  else permit.require("cluster");
}

export function findResource(id: ResourceId, config: BrokerConfig, image: Image, nodeId: number): Resource {
  const name = id.resourceName;
  switch (id.resourceType) {
    case ResourceType.Topic: {
      checkTopicName(name);
      const topic = image.topics.get(name);
      if (!topic) throw unknownTopic(name);
      return { ...TOPIC, target: { topic: name }, describe: () => describeTopicConfigs(config, image, nodeId, topic) };
    }
    case ResourceType.Group:
      if (name === "") throw new KafkaError(ErrorCode.InvalidRequest, "Groups have no default configs; name a group");
      return {
        target: { groupId: name },
        settings: new Map(),
        describe: () => describeGroupConfigs(config, image, name),
        check: (name, text) => checkGroupOverride(config.settings, name, text),
      };
    case ResourceType.Broker:
      if (name === "") return { ...BROKER, target: { nodeId: null }, describe: () => describeClusterConfigs(image) };
      if (name === String(nodeId)) {
        return { ...BROKER, target: { nodeId }, describe: () => describeBrokerConfigs(config, image, nodeId) };
      }
      throw new KafkaError(
        ErrorCode.InvalidRequest,
        `This is broker ${nodeId}, not ${quote(name)}; ask that broker, or give no name for the cluster's defaults`,
      );
    default:
      throw new KafkaError(
        ErrorCode.InvalidRequest,
        `Rivulet has configs only for topics, groups, brokers and their loggers, not for resource type ${id.resourceType}`,
      );
  }
}
