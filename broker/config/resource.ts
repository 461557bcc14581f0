/** What the three config APIs are about: a topic, this broker, or the defaults of the whole cluster. */
import { ErrorCode, KafkaError, quote } from "../../protocol/errors.ts";
import type { Image } from "../metadata/image.ts";
import { checkTopicName } from "../metadata/topic_names.ts";
import { type ConfigEntry, describeBrokerConfigs, describeClusterConfigs, describeTopicConfigs } from "./describe.ts";
import type { BrokerConfig } from "./load.ts";
import { checkBrokerOverride, checkTopicOverride } from "./overrides.ts";

export enum ResourceType {
  Topic = 2,
  Broker = 4,
}

export interface ResourceId {
  readonly resourceType: ResourceType;
  readonly resourceName: string;
}

export interface Resource {
  readonly target: { topic: string } | { nodeId: number | null };
  describe(): ConfigEntry[];
  /** Returns the text to store, or throws `KafkaError`. */
  check(name: string, text: string): string;
}

export function findResource(
  { resourceType, resourceName }: ResourceId,
  config: BrokerConfig,
  image: Image,
  nodeId: number,
): Resource {
  if (resourceType === ResourceType.Topic) {
    checkTopicName(resourceName);
    const topic = image.topics.get(resourceName);
    if (!topic) throw new KafkaError(ErrorCode.UnknownTopicOrPartition, `There is no topic ${quote(resourceName)}`);
    const describe = () => describeTopicConfigs(config, image, nodeId, topic);
    return { target: { topic: topic.name }, describe, check: checkTopicOverride };
  }
  if (resourceType !== ResourceType.Broker) {
    throw new KafkaError(
      ErrorCode.InvalidRequest,
      `Only topics and brokers have configs, not resource type ${resourceType}`,
    );
  }
  if (resourceName === "") {
    return { target: { nodeId: null }, describe: () => describeClusterConfigs(image), check: checkBrokerOverride };
  }
  if (resourceName !== String(nodeId)) {
    throw new KafkaError(
      ErrorCode.InvalidRequest,
      `This is broker ${nodeId}, not ${
        quote(resourceName)
      }; ask that broker, or give no name for the cluster's defaults`,
    );
  }
  return {
    target: { nodeId },
    describe: () => describeBrokerConfigs(config, image, nodeId),
    check: checkBrokerOverride,
  };
}
