import type { RequestOf, ResponseInput } from "../../../protocol/api.ts";
import { ErrorCode, errorFields } from "../../../protocol/errors.ts";
import { metadataApi } from "../../../protocol/messages/metadata.ts";
import { ZERO_UUID } from "../../../protocol/schema.ts";
import { findOrCreateTopic, findTopic } from "../../metadata/find_topic.ts";
import type { TopicState } from "../../metadata/records.ts";
import { unknownTopicId } from "../../metadata/topic_names.ts";
import type { Services } from "../../services.ts";
import { adminBrokerId, reachableBrokers } from "../addresses.ts";
import { handler } from "../handler.ts";
import { ALL_CLUSTER_OPERATIONS, ALL_TOPIC_OPERATIONS } from "../operations.ts";
import { describeTopic } from "../topic_description.ts";

type Request = RequestOf<typeof metadataApi>;
type TopicRef = NonNullable<Request["topics"]>[number];

export const metadata = handler(metadataApi, async (request, services, { version, session }) => {
  const topicAuthorizedOperations = request.includeTopicAuthorizedOperations ? ALL_TOPIC_OPERATIONS : undefined;
  const describe = (topic: TopicState) => ({ ...describeTopic(services, session, topic), topicAuthorizedOperations });
  const topics: ResponseInput<typeof metadataApi>["topics"][number][] = [];

  if (request.topics === null || (version === 0 && request.topics.length === 0)) {
    for (const topic of services.metadata.image.topics.values()) topics.push(describe(topic));
  } else {
    for (const ref of new Map(request.topics.map((ref) => [`${ref.topicId}${ref.name}`, ref])).values()) {
      try {
        topics.push(describe(await find(ref, request, services)));
      } catch (error) {
        topics.push({ ...ref, errorCode: asMetadataError(errorFields(error).errorCode), partitions: [] });
      }
    }
  }
  return {
    brokers: reachableBrokers(services, session),
    clusterId: services.metadata.clusterId,
    controllerId: adminBrokerId(services, session),
    topics,
    clusterAuthorizedOperations: request.includeClusterAuthorizedOperations ? ALL_CLUSTER_OPERATIONS : undefined,
  };
});

function find({ topicId, name }: TopicRef, request: Request, services: Services): TopicState | Promise<TopicState> {
  if (topicId === ZERO_UUID && name !== null) {
    return request.allowAutoTopicCreation ? findOrCreateTopic(services, name) : findTopic(services, name);
  }
  const topic = services.metadata.image.topicsById.get(topicId);
  if (!topic) throw unknownTopicId(topicId);
  return topic;
}

/** A creation that failed for the moment must look to the client like one that is still under way. */
function asMetadataError(code: ErrorCode): ErrorCode {
  const isPassing = code === ErrorCode.KafkaStorageError || code === ErrorCode.RequestTimedOut;
  return isPassing ? ErrorCode.LeaderNotAvailable : code;
}
