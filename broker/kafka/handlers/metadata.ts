import type { RequestOf, ResponseInput } from "../../../protocol/api.ts";
import { ErrorCode, errorFields } from "../../../protocol/errors.ts";
import { metadataApi } from "../../../protocol/messages/metadata.ts";
import { ZERO_UUID } from "../../../protocol/schema.ts";
import { findOrCreateTopic, findTopic } from "../../access/find_topic.ts";
import type { TopicState } from "../../metadata/records.ts";
import { unknownTopicId } from "../../metadata/topic_names.ts";
import type { Services } from "../../services.ts";
import { adminBrokerId, reachableBrokers } from "../addresses.ts";
import { handler } from "../handler.ts";
import { type Permit } from "../../security/needs.ts";
import { describeTopic } from "../topic_description.ts";

type Request = RequestOf<typeof metadataApi>;
type TopicRef = NonNullable<Request["topics"]>[number];

export const metadata = handler(
  metadataApi,
  { each: { topic: "Describe" } },
  async (request, services, { version, session, permit }) => {
    // Versions 10 and 11 have a field for ids, but their response cannot leave out a name that is not known.
    if (version < 12 && request.topics?.some(({ topicId, name }) => topicId !== ZERO_UUID || name === null)) {
      const topics = request.topics.map((ref) => ({ ...ref, errorCode: ErrorCode.InvalidRequest, partitions: [] }));
      return { brokers: [], topics };
    }
    const describe = (topic: TopicState) => ({
      ...describeTopic(services, session, topic),
      topicAuthorizedOperations: request.includeTopicAuthorizedOperations
        ? permit.access.operationsOn("topic", topic.name)
        : undefined,
    });
    const topics: ResponseInput<typeof metadataApi>["topics"][number][] = [];

    if (request.topics === null || (version === 0 && request.topics.length === 0)) {
      for (const topic of services.metadata.image.topics.values()) {
        if (permit.covers("topic", topic.name)) {
          topics.push(describe(topic));
        }
      }
    } else {
      for (const ref of new Map(request.topics.map((ref) => [`${ref.topicId}${ref.name}`, ref])).values()) {
        try {
          topics.push(describe(await find(ref, request, services, permit)));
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
      clusterAuthorizedOperations: request.includeClusterAuthorizedOperations
        ? permit.access.operationsOn("cluster")
        : undefined,
    };
  },
);

function find(
  { topicId, name }: TopicRef,
  request: Request,
  services: Services,
  permit: Permit,
): TopicState | Promise<TopicState> {
  if (topicId === ZERO_UUID && name !== null) {
    permit.require("topic", name);
    return request.allowAutoTopicCreation
      ? findOrCreateTopic(services, name, permit.access)
      : findTopic(services, name);
  }
  const topic = services.metadata.image.topicsById.get(topicId);
  if (!topic) throw unknownTopicId(topicId);
  permit.require("topic", topic.name);
  return topic;
}

/** A creation that failed for the moment must look to the client like one that is still under way. */
function asMetadataError(code: ErrorCode): ErrorCode {
  const isTransient = code === ErrorCode.KafkaStorageError || code === ErrorCode.RequestTimedOut;
  return isTransient ? ErrorCode.LeaderNotAvailable : code;
}
