export const OFFSETS_TOPIC = "__consumer_offsets";
export const TRANSACTIONS_TOPIC = "__transaction_state";

export const METADATA_TOPIC = "__cluster_metadata";
const INTERNAL_TOPICS = [OFFSETS_TOPIC, TRANSACTIONS_TOPIC, METADATA_TOPIC];

/** Only the broker creates, writes, grows or deletes these. */
export function isInternalTopic(name: string): boolean {
  return INTERNAL_TOPICS.includes(name);
}
