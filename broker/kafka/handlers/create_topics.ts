import type { RequestOf } from "../../../protocol/api.ts";
import { ErrorCode, KafkaError } from "../../../protocol/errors.ts";
import { createTopicsApi } from "../../../protocol/messages/create_topics.ts";
import { type BrokerConfig, checkTopicOverrides, describeTopicConfigs } from "../../config/mod.ts";
import type { CreateTopic } from "../../metadata/commands.ts";
import { refuseIfInternal } from "../../metadata/topic_names.ts";
import { forEachItem } from "../admin_items.ts";
import { handler } from "../handler.ts";

type CreatableTopic = RequestOf<typeof createTopicsApi>["topics"][number];

const UNSET = -1;

export const createTopics = handler(
  createTopicsApi,
  { each: { topic: "Create" } },
  async (request, { config, metadata, nodeId, replicas }, { permit }) => {
    const outcomes = await forEachItem(request.topics, ({ name }) => name, async (wanted) => {
      permit.access.requireCreating(wanted.name);
      if (!metadata.image.topics.has(wanted.name)) refuseIfInternal(wanted.name);
      const command = toCommand(wanted, config);
      const records = request.validateOnly ? metadata.preview(command) : await metadata.submit(command);
      const { topic } = records.find((record) => record.kind === "topic")!;
      return {
        topicId: topic.id,
        numPartitions: topic.partitions.length,
        replicationFactor: topic.partitions[0].replicas.length,
        ...permit.access.may("DescribeConfigs", "topic", topic.name)
          ? { configs: describeTopicConfigs(config, metadata.image, nodeId, topic) }
          : { topicConfigErrorCode: ErrorCode.TopicAuthorizationFailed },
      };
    });
    await replicas.settled();
    return { topics: outcomes.map(({ item, result, error }) => ({ name: item.name, ...result, ...error })) };
  },
);

function toCommand(wanted: CreatableTopic, { settings }: BrokerConfig): CreateTopic {
  const { name, numPartitions, replicationFactor } = wanted;
  const command = { kind: "createTopic" as const, name, overrides: checkTopicOverrides(wanted.configs) };
  if (wanted.assignments.length === 0) {
    return {
      ...command,
      partitionCount: numPartitions === UNSET ? settings["num.partitions"] : numPartitions,
      replicationFactor: replicationFactor === UNSET ? settings["default.replication.factor"] : replicationFactor,
    };
  }
  if (numPartitions !== UNSET || replicationFactor !== UNSET) {
    throw new KafkaError(
      ErrorCode.InvalidRequest,
      "Give an assignment, or a partition count and replication factor, not both",
    );
  }
  const sorted = wanted.assignments.toSorted((a, b) => a.partitionIndex - b.partitionIndex);
  if (sorted.some(({ partitionIndex }, i) => partitionIndex !== i)) {
    throw new KafkaError(
      ErrorCode.InvalidReplicaAssignment,
      "Assigned partitions must be numbered from 0, without gaps",
    );
  }
  const assignments = sorted.map(({ brokerIds }) => brokerIds);
  return { ...command, partitionCount: assignments.length, replicationFactor: assignments[0].length, assignments };
}
