import { ErrorCode, KafkaError } from "../../../protocol/errors.ts";
import { deleteTopicsApi } from "../../../protocol/messages/delete_topics.ts";
import { ZERO_UUID } from "../../../protocol/schema.ts";
import { refuseIfInternal, unknownTopic, unknownTopicId } from "../../metadata/topic_names.ts";
import { confirmForwarded } from "../../uplink/status.ts";
import { forEachItem } from "../admin_items.ts";
import { handler } from "../handler.ts";

export const deleteTopics = handler(
  deleteTopicsApi,
  { each: { topic: "Delete" } },
  async (request, services, { version, permit }) => {
    const { config, metadata } = services;
    const refs = [...request.topics, ...request.topicNames.map((name) => ({ name, topicId: ZERO_UUID }))];
    const outcomes = await forEachItem(refs, ({ name, topicId }) => `${topicId}${name}`, async ({ name, topicId }) => {
      if (!config.settings["delete.topic.enable"]) {
        const code = version >= 3 ? ErrorCode.TopicDeletionDisabled : ErrorCode.InvalidRequest;
        throw new KafkaError(code, "Topic deletion is turned off by delete.topic.enable");
      }
      if ((name === null) === (topicId === ZERO_UUID)) {
        throw new KafkaError(ErrorCode.InvalidRequest, "Give either a topic's name or its id");
      }
      const ref = name === null ? { id: topicId } : { name };
      permit.requireTopic(metadata.image, ref);
      const topic = metadata.image.topic(ref);
      if (!topic) throw name === null ? unknownTopicId(topicId) : unknownTopic(name);
      refuseIfInternal(topic.name);
      const forwardedOffsets = await confirmForwarded(services, topic);
      await metadata.submit({ kind: "deleteTopic", topicId: topic.id, forwardedOffsets });
      return { name: topic.name, topicId: topic.id };
    });
    return { responses: outcomes.map(({ item, result, error }) => ({ ...item, ...result, ...error })) };
  },
);
