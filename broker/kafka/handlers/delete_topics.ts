import { ErrorCode, KafkaError } from "../../../protocol/errors.ts";
import { deleteTopicsApi } from "../../../protocol/messages/delete_topics.ts";
import { ZERO_UUID } from "../../../protocol/schema.ts";
import { deleteTopic, requireDeletionEnabled } from "../../admin/topics.ts";
import { forEachItem } from "../admin_items.ts";
import { handler } from "../handler.ts";

export const deleteTopics = handler(
  deleteTopicsApi,
  { each: { topic: "Delete" } },
  async (request, services, { version, permit }) => {
    const refs = [...request.topics, ...request.topicNames.map((name) => ({ name, topicId: ZERO_UUID }))];
    const outcomes = await forEachItem(refs, ({ name, topicId }) => `${topicId}${name}`, async ({ name, topicId }) => {
      requireDeletionEnabled(
        services.config,
        version >= 3 ? ErrorCode.TopicDeletionDisabled : ErrorCode.InvalidRequest,
      );
      if ((name === null) === (topicId === ZERO_UUID)) {
        throw new KafkaError(ErrorCode.InvalidRequest, "Give either a topic's name or its id");
      }
      const topic = await deleteTopic(services, permit.access, name === null ? { id: topicId } : { name });
      return { name: topic.name, topicId: topic.id };
    });
    return { responses: outcomes.map(({ item, result, error }) => ({ ...item, ...result, ...error })) };
  },
);
