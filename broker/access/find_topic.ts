import { ErrorCode, isRefusal, KafkaError } from "../../protocol/errors.ts";
import type { Access } from "../security/access.ts";
import type { Metadata } from "../cluster/metadata.ts";
import type { BrokerConfig } from "../config/mod.ts";
import type { TopicIdPartition } from "../metadata/commands.ts";
import type { Replicas } from "../partitions/replicas.ts";
import type { TopicState } from "../metadata/records.ts";
import { checkTopicName, isInternalTopic, unknownTopic } from "../metadata/topic_names.ts";

export interface TopicAccess {
  readonly config: BrokerConfig;
  readonly metadata: Metadata;
  readonly replicas: Replicas;
}

/** Kafka has one code for an unknown topic and an unknown partition. This is for callers that tell them apart. */
export class UnknownPartitionError extends KafkaError {
  constructor(message: string) {
    super(ErrorCode.UnknownTopicOrPartition, message);
  }
}

/** Finds a topic, or creates it with the defaults if `auto.create.topics.enable` allows. */
export async function findOrCreateTopic(
  { config, metadata, replicas }: TopicAccess,
  name: string,
  access: Access,
): Promise<TopicState> {
  const { settings } = config;
  if (!metadata.image.topics.has(name) && settings["auto.create.topics.enable"] && !isInternalTopic(name)) {
    access.requireCreating(name);
    try {
      await metadata.submit({
        kind: "createTopic",
        name,
        partitionCount: settings["num.partitions"],
        replicationFactor: settings["default.replication.factor"],
        overrides: {},
      });
    } catch (error) {
      if (!isRefusal(error, ErrorCode.TopicAlreadyExists)) throw error;
    }
    await replicas.settled([name]);
  }
  return findTopic({ metadata }, name);
}

export function findTopic({ metadata }: { readonly metadata: Metadata }, name: string): TopicState {
  const topic = metadata.image.topics.get(name);
  if (topic) return topic;
  checkTopicName(name);
  throw unknownTopic(name);
}

export function findPartition(node: { readonly metadata: Metadata }, name: string, index: number): TopicIdPartition {
  const topic = findTopic(node, name);
  checkPartition(name, topic.partitions.length, index);
  return { topicId: topic.id, index };
}

export function checkPartition(name: string, partitionCount: number, index: number): void {
  if (index < partitionCount) return;
  throw new UnknownPartitionError(`Topic ${name} has no partition ${index}; its last is ${partitionCount - 1}`);
}

export function partitionsOf({ id, partitions }: TopicState): TopicIdPartition[] {
  return partitions.map((_, index) => ({ topicId: id, index }));
}
