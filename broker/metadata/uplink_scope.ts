/**
 * What is forwarded, and by whom. Both follow from the metadata, so that every replica keeps what has not been forwarded,
 * even on a node that was started without the uplink's settings.
 */
import type { LeaderEpochs } from "../../storage/leader_epochs.ts";
import type { TopicIdPartition } from "./commands.ts";
import type { Image } from "./image.ts";
import type { NodeState, TopicState, UplinkScope, UplinkState } from "./records.ts";

/** Our own internal topics start with this, as do Kafka's and that of an uplink's progress. */
const INTERNAL_PREFIX = "__";

const compiled = new WeakMap<UplinkScope, RegExp>();

export function isInScope(scope: UplinkScope, name: string): boolean {
  const pattern = compiled.getOrInsertComputed(scope, () => new RegExp(`^(?:${scope.patterns.join("|")})$`));
  return !name.startsWith(INTERNAL_PREFIX) && name !== scope.deadLetterTopic && pattern.test(name);
}

/** What the downlink has brought is never sent back. A topic that it has only claimed may have records of the site's own. */
export function isCopy(topic: TopicState | undefined): boolean {
  return topic?.copy !== undefined && !topic.copy.isClaim;
}

export function topicsInScope(scope: UplinkScope, image: Image): TopicState[] {
  return [...image.topics.values()].filter((topic) => !isCopy(topic) && isInScope(scope, topic.name));
}

/** Whether any node's settings have the topic forwarded. */
export function isForwarded(image: Image, name: string): boolean {
  return !isCopy(image.topics.get(name)) &&
    image.nodes.values().some(({ uplink }) => uplink && isInScope(uplink, name));
}

export function hasUplink(image: Image): boolean {
  return image.nodes.values().some(({ uplink }) => uplink);
}

/** Whether the uplink keeps a position in the partition, as it does in that of the dead letters too. */
export function isReadByUplink(image: Image, name: string, index: number): boolean {
  return isForwarded(image, name) ||
    (index === 0 && isDeadLetterTopic(image, name));
}

export function isDeadLetterTopic({ nodes }: Image, name: string): boolean {
  return nodes.values().some(({ uplink }) => uplink?.deadLetterTopic === name);
}

/** One node forwards for the whole site. */
export function senderOf(image: Image): NodeState | undefined {
  return firstActive(image, ({ uplink }) => uplink !== undefined);
}

/** The first node that runs with the settings for a task, and a witness only for want of another. */
export function firstActive(image: Image, hasSettings: (node: NodeState) => boolean): NodeState | undefined {
  const able = [...image.nodes.values()].filter((node) => hasSettings(node) && node.status === "active");
  return able.sort((a, b) => Number(a.isWitness) - Number(b.isWitness) || a.id - b.id)[0];
}

/** Whether a later sender has told the site its state. The earlier one's is then out of date, and must not replace it. */
export function isSuperseded({ sender }: Pick<UplinkState, "sender">, { uplink }: Image): boolean {
  const latest = uplink?.sender;
  return sender !== undefined && latest !== undefined && latest.id !== sender.id && latest.term >= sender.term;
}

interface Replica {
  readonly id: TopicIdPartition;
  readonly log: { readonly epochs: Pick<LeaderEpochs, "at"> };
}

/** The offset from which the remote may lack a replica's records. Dead letters count until they have been resent. */
export function firstUnforwardedOffset(image: Image, { id: { topicId, index }, log: { epochs } }: Replica): number {
  const name = image.topicsById.get(topicId)?.name ?? INTERNAL_PREFIX;
  if (!isReadByUplink(image, name, index)) return Infinity;
  const offset = publishedOffsetOf(image, { topicId, index });
  const epoch = image.uplink?.bookmarks?.[topicId]?.[index]?.leaderEpoch;
  // After an unclean election, the records below that offset may be others than those that were forwarded.
  return epoch === undefined || epochs.at(offset - 1) === epoch || epochs.at(offset) === epoch ? offset : 0;
}

/** The offset from which retention and compaction must leave a replica alone. Dead letters may go once acknowledged. */
export function firstKeptOffset(image: Image, replica: Replica): number {
  const offset = firstUnforwardedOffset(image, replica);
  const letters = image.uplink?.deadLetters;
  const areGivenUp = letters?.topicId === replica.id.topicId && letters.resendOffset === undefined &&
    !hasOpenDeadLetters(image);
  return areGivenUp ? Math.max(offset, letters.reportedOffset) : offset;
}

/** Before version 2 a loss stays on the node that found it, and cannot be acknowledged. */
export function hasOpenDeadLetters(image: Image): boolean {
  return image.version < 2 || image.losses.open.some(({ kind }) => kind === "dead-letters");
}

/** How far the sender has told the site that a partition is forwarded. */
export function publishedOffsetOf({ uplink }: Image, { topicId, index }: TopicIdPartition): number {
  return uplink?.offsets[topicId]?.[index] ?? 0;
}
