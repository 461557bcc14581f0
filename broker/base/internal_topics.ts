export const OFFSETS_TOPIC = "__consumer_offsets";
export const TRANSACTIONS_TOPIC = "__transaction_state";

/** To the centre it is an ordinary topic. The underscores keep it from being forwarded further. */
export const HEARTBEAT_TOPIC = "__rivulet_fleet";

export const METADATA_TOPIC = "__cluster_metadata";
const INTERNAL_TOPICS = [OFFSETS_TOPIC, TRANSACTIONS_TOPIC, METADATA_TOPIC];

/** Only the broker creates, writes, grows or deletes these. */
export function isInternalTopic(name: string): boolean {
  return INTERNAL_TOPICS.includes(name);
}
