import { ErrorCode, errorFields } from "../../../protocol/errors.ts";
import { describeTopicPartitionsApi } from "../../../protocol/messages/describe_topic_partitions.ts";
import { ZERO_UUID } from "../../../protocol/schema.ts";
import { findTopic } from "../../access/find_topic.ts";
import { handler } from "../handler.ts";
import { describeTopic } from "../topic_description.ts";

export const describeTopicPartitions = handler(
  describeTopicPartitionsApi,
  { each: { topic: "Describe" } },
  (request, services, { session, permit }) => {
    const { cursor } = request;
    const asked = request.topics.map(({ name }) => name);
    if (cursor && (cursor.partitionIndex < 0 || (asked.length > 0 && !asked.includes(cursor.topicName)))) {
      return { topics: asked.map((name) => refusal(name, ErrorCode.InvalidRequest)) };
    }
    const names = [
      ...new Set(
        asked.length > 0 ? asked : services.metadata.image.topics.keys().filter((name) => permit.covers("topic", name)),
      ),
    ].sort();
    const topics = [];
    let room = Math.max(1, request.responsePartitionLimit);

    for (const name of names.filter((name) => name >= (cursor?.topicName ?? ""))) {
      if (room === 0) return { topics, nextCursor: { topicName: name, partitionIndex: 0 } };
      try {
        permit.require("topic", name);
        const topic = describeTopic(services, session, findTopic(services, name));
        const first = name === cursor?.topicName ? cursor.partitionIndex : 0;
        const partitions = topic.partitions.slice(first, first + room)
          .map((partition) => ({ ...partition, eligibleLeaderReplicas: [], lastKnownElr: [] }));
        topics.push({ ...topic, partitions, topicAuthorizedOperations: permit.access.operationsOn("topic", name) });
        if (first + room < topic.partitions.length) {
          return { topics, nextCursor: { topicName: name, partitionIndex: first + room } };
        }
        room -= partitions.length;
      } catch (error) {
        const topicAuthorizedOperations = permit.covers("topic", name)
          ? permit.access.operationsOn("topic", name)
          : undefined;
        topics.push({ ...refusal(name, errorFields(error).errorCode), topicAuthorizedOperations });
      }
    }
    return { topics };
  },
);

function refusal(name: string, errorCode: ErrorCode) {
  return { errorCode, name, topicId: ZERO_UUID, isInternal: false, partitions: [] };
}
