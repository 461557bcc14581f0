import { ErrorCode, KafkaError, quote } from "../../protocol/errors.ts";

export const OFFSETS_TOPIC = "__consumer_offsets";
export const TRANSACTIONS_TOPIC = "__transaction_state";

export const METADATA_TOPIC = "__cluster_metadata";
const INTERNAL_TOPICS = [OFFSETS_TOPIC, TRANSACTIONS_TOPIC, METADATA_TOPIC];
export const MAX_TOPIC_NAME_LENGTH = 249;

/** Only the broker creates, writes, grows or deletes these. */
export function isInternalTopic(name: string): boolean {
  return INTERNAL_TOPICS.includes(name);
}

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
