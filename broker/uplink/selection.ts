/**
 * What is forwarded, and by whom. Both follow from the metadata, so that every replica keeps what has not been forwarded,
 * even on a node that was started without the uplink's settings.
 */
import type { PartitionRef } from "../metadata/commands.ts";
import type { Image } from "../metadata/image.ts";
import type { NodeState, TopicState, UplinkScope, UplinkState } from "../metadata/records.ts";

/** Our own internal topics start with this, as do Kafka's and that of an uplink's progress. */
const INTERNAL_PREFIX = "__";

const compiled = new WeakMap<UplinkScope, RegExp>();

function isInScope(scope: UplinkScope, name: string): boolean {
  const pattern = compiled.getOrInsertComputed(scope, () => new RegExp(`^(?:${scope.patterns.join("|")})$`));
  return !name.startsWith(INTERNAL_PREFIX) && name !== scope.deadLetterTopic && pattern.test(name);
}

export function topicsInScope(scope: UplinkScope, image: Image): TopicState[] {
  return [...image.topics.values()].filter(({ name }) => isInScope(scope, name));
}

/** One node forwards for the whole site: the first that runs with the settings, and a witness only for want of another. */
export function senderOf(image: Image): NodeState | undefined {
  const able = [...image.nodes.values()].filter(({ uplink, status }) => uplink && status === "active");
  return able.sort((a, b) => Number(a.isWitness) - Number(b.isWitness) || a.id - b.id)[0];
}

/** Whether a later sender has told the site its state. The earlier one's is then out of date, and must not replace it. */
export function isSuperseded({ sender }: Pick<UplinkState, "sender">, { uplink }: Image): boolean {
  const latest = uplink?.sender;
  return sender !== undefined && latest !== undefined && latest.id !== sender.id && latest.term >= sender.term;
}

/** The offset from which retention and compaction must leave a partition alone. */
export function firstUnforwardedOffset(image: Image, { topicId, index }: PartitionRef): number {
  const name = image.topicsById.get(topicId)?.name ?? INTERNAL_PREFIX;
  const isForwarded = image.nodes.values().some(({ uplink }) => uplink && isInScope(uplink, name));
  return isForwarded ? image.uplink?.offsets[topicId]?.[index] ?? 0 : Infinity;
}
