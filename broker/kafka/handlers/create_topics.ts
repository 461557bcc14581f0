import { ErrorCode } from "../../../protocol/errors.ts";
import { createTopicsApi } from "../../../protocol/messages/create_topics.ts";
import { describeTopicConfigs } from "../../admin/describe_configs.ts";
import { createTopic } from "../../admin/topics.ts";
import { forEachItem } from "../admin_items.ts";
import { handler } from "../handler.ts";

const UNSET = -1;

export const createTopics = handler(
  createTopicsApi,
  { each: { topic: "Create" } },
  async ({ topics, validateOnly }, services, { permit: { access } }) => {
    const { config, metadata, nodeId, replicas } = services;
    const outcomes = await forEachItem(topics, ({ name }) => name, async (item) => {
      const wanted = {
        ...item,
        partitionCount: unlessUnset(item.numPartitions),
        replicationFactor: unlessUnset(item.replicationFactor),
      };
      const topic = await createTopic(services, access, wanted, { validateOnly });
      return {
        topicId: topic.id,
        numPartitions: topic.partitions.length,
        replicationFactor: topic.partitions[0].replicas.length,
        ...access.may("DescribeConfigs", "topic", topic.name)
          ? { configs: describeTopicConfigs(config, metadata.image, nodeId, topic) }
          : { topicConfigErrorCode: ErrorCode.TopicAuthorizationFailed },
      };
    });
    await replicas.settled(topics.map(({ name }) => name));
    return { topics: outcomes.map(({ item, result, error }) => ({ name: item.name, ...result, ...error })) };
  },
);

function unlessUnset(count: number): number | undefined {
  return count === UNSET ? undefined : count;
}
