import { ErrorCode, isRefusal } from "../../protocol/errors.ts";
import type { Access } from "../security/access.ts";
import type { Services } from "../services.ts";
import type { TopicState } from "../metadata/records.ts";
import { checkTopicName, isInternalTopic, unknownTopic } from "../metadata/topic_names.ts";

/** Finds a topic, or creates it with the defaults if `auto.create.topics.enable` allows. */
export async function findOrCreateTopic(
  { config, metadata, replicas }: Services,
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
    await replicas.settled();
  }
  return findTopic({ metadata }, name);
}

export function findTopic({ metadata }: Pick<Services, "metadata">, name: string): TopicState {
  const topic = metadata.image.topics.get(name);
  if (topic) return topic;
  checkTopicName(name);
  throw unknownTopic(name);
}
