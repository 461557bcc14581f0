/** The controller's decisions about the downlink's copies. Each loss is committed together with the change that makes it. */
import { ErrorCode, KafkaError } from "../../protocol/errors.ts";
import { scopeOf } from "../metadata/change_log.ts";
import type { ClaimTopic, CopyTopic, NoteCopy, Sender } from "../metadata/commands.ts";
import { copierOf, overtaken } from "../metadata/copies.ts";
import { requireVersion } from "../metadata/image.ts";
import type { TopicState } from "../metadata/records.ts";
import { unknownTopicId } from "../metadata/topic_names.ts";
import type { Draft } from "./draft.ts";
import { addPartitions, newTopic } from "./topics.ts";

/** Records go when the source's do. An age of their own would empty a site that is cut off for long. */
export const DEFAULT_OVERRIDES = { "retention.ms": "-1" };

/** Makes a copy, or makes one like its source. It touches no topic but a copy, or one that has been claimed. */
export function copyTopic(draft: Draft, command: CopyTopic): void {
  const { name, topicId, sourceId, partitionCount, doubt } = command;
  checkCopier(draft, command);
  const old = topicId === null ? undefined : markedTopic(draft, topicId);
  if (doubt?.premise && old?.copy?.partitions[doubt.premise.index]?.leaderEpoch !== doubt.premise.leaderEpoch) {
    throw overtaken(name);
  }
  const overrides = { ...DEFAULT_OVERRIDES, ...old?.overrides, ...command.overrides };
  const copy = { sourceId, partitions: {} };
  const { isClaim } = old?.copy ?? {};
  if (old && !doubt && !(isClaim && old.partitions.length > partitionCount)) {
    if (isClaim) draft.add({ kind: "topicCopy", topicId: old.id, copy });
    draft.add({ kind: "topicOverrides", topicId: old.id, overrides });
    if (partitionCount > old.partitions.length) addPartitions(draft, old, partitionCount);
    return;
  }
  if (old) draft.add({ kind: "topicDeleted", topicId: old.id });
  if (doubt) {
    const summary = `The copy of ${name} was deleted, and is being made again. ${doubt.cause}`;
    draft.reportLoss({ kind: "downlink-recopied", topic: name, records: null, summary });
  }
  const replicationFactor = old?.partitions[0].replicationFactor ?? null;
  const topic = newTopic(draft, { name, partitionCount, replicationFactor, overrides });
  // A reader of the old copy then finds that its log has been cut, where a lower epoch would look like stale news.
  const leaderEpoch = Math.max(-1, ...old?.partitions.map((state) => state.leaderEpoch) ?? []) + 1;
  const partitions = topic.partitions.map((state) => ({ ...state, leaderEpoch }));
  draft.add({ kind: "topic", topic: { ...topic, partitions, copy } });
}

export function claimTopic(draft: Draft, command: ClaimTopic): void {
  const { topicId, sourceId } = command;
  checkCopier(draft, command);
  const topic = draft.image.topicsById.get(topicId);
  if (!topic) throw unknownTopicId(topicId);
  if (topic.copy && !topic.copy.isClaim) return;
  const copy = sourceId === null ? undefined : { sourceId, partitions: {}, isClaim: true };
  draft.add({ kind: "topicCopy", topicId, copy });
}

export function noteCopy(draft: Draft, command: NoteCopy): void {
  const { topicId, index, oldNote, note, startOffset, missedOffset } = command;
  checkCopier(draft, command);
  const { name, copy, partitions: { [index]: target } } = markedTopic(draft, topicId);
  const latest = copy!.partitions[index];
  if (latest?.leaderEpoch !== oldNote?.leaderEpoch || latest?.isUnchecked !== oldNote?.isUnchecked) {
    throw overtaken(name);
  }
  draft.add({ kind: "topicCopy", topicId, copy: { ...copy!, partitions: { ...copy!.partitions, [index]: note } } });
  if (startOffset <= (target.startOffset ?? 0)) return;
  draft.changePartitions((state) => state === target ? { ...state, startOffset } : state, scopeOf([command]));
  if (missedOffset === undefined) return;
  const offset = Math.max(missedOffset, target.startOffset ?? 0);
  draft.reportLoss({
    kind: "downlink-gap",
    topic: name,
    partition: index,
    records: startOffset - offset,
    summary: `The source deleted offsets ${offset} to ${startOffset - 1} of ${name}-${index} before they were copied`,
  });
}

function checkCopier({ image }: Draft, { incarnation }: Sender): void {
  requireVersion(image, 2, "The downlink");
  if (copierOf(image)?.incarnation === incarnation) return;
  throw new KafkaError(ErrorCode.StaleBrokerEpoch, "Another node has taken the downlink over");
}

function markedTopic({ image }: Draft, topicId: string): TopicState {
  const topic = image.topicsById.get(topicId);
  if (!topic?.copy) throw unknownTopicId(topicId);
  return topic;
}
