import { ErrorCode, KafkaError, quote } from "../../protocol/errors.ts";
import { isInternalTopic } from "../base/internal_topics.ts";

export * from "../base/internal_topics.ts";

export const MAX_TOPIC_NAME_LENGTH = 249;

export function refuseIfInternal(name: string): void {
  if (isInternalTopic(name)) {
    throw new KafkaError(
      ErrorCode.InvalidTopicException,
      `Topic ${name} is internal, and only the broker may change it`,
    );
  }
}

/** Kafka's rules. They also make a name safe as part of a path. */
export function checkTopicName(name: string): void {
  if (/^[\w.-]+$/.test(name) && name.length <= MAX_TOPIC_NAME_LENGTH && name !== "." && name !== "..") return;
  throw new KafkaError(
    ErrorCode.InvalidTopicException,
    `Topic name ${
      quote(name)
    } is not allowed: use 1 to ${MAX_TOPIC_NAME_LENGTH} ASCII letters, digits, '.', '_' and '-'` +
      `, and not "." or ".."`,
  );
}

export function unknownTopic(name: string): KafkaError {
  return new KafkaError(ErrorCode.UnknownTopicOrPartition, `Topic ${quote(name)} does not exist`);
}

export function unknownTopicId(id: string): KafkaError {
  return new KafkaError(ErrorCode.UnknownTopicId, `No topic has the id ${id}`);
}
