/** Gives a source's topic its local copy. */
import { ErrorCode, isRefusal, KafkaError } from "../../protocol/errors.ts";
import { NO_BYTES } from "../../protocol/schema.ts";
import { partitionsOf } from "../access/find_topic.ts";
import type { CopyDoubt, TopicIdPartition } from "../metadata/commands.ts";
import type { TopicState } from "../metadata/records.ts";
import { unknownTopic } from "../metadata/topic_names.ts";
import { isCopy } from "../metadata/uplink_scope.ts";
import { type DownlinkContext, signatureOf } from "./context.ts";
import type { SourceTopic } from "./source_topics.ts";

/** Returns a copy with the source's partitions and settings. `doubts` has, by local id, why a copy is wrong. */
export async function prepareCopy(
  context: DownlinkContext,
  source: SourceTopic,
  doubts: Map<string, CopyDoubt>,
): Promise<TopicState> {
  const { metadata } = context;
  const { name, id: sourceId, partitionCount, configs: overrides = {} } = source;
  const local = metadata.image.topics.get(name);
  const hasCopy = local !== undefined && isCopy(local);
  const doubt = hasCopy ? doubts.get(local.id) ?? findMismatch(local, source) : undefined;
  const isAlike = hasCopy && local.partitions.length >= partitionCount && "retention.ms" in local.overrides &&
    Object.entries(overrides).every(([key, value]) => local.overrides[key] === value);
  if (isAlike && !doubt) return local;
  if (local && !hasCopy) await claim(context, local, sourceId);
  const wanted = { name, topicId: local?.id ?? null, sourceId, partitionCount, overrides, doubt };
  await metadata.submit({ kind: "copyTopic", ...signatureOf(context), ...wanted }).catch((error) => {
    // It will be found again if it is true.
    if (local && isRefusal(error, ErrorCode.StaleBrokerEpoch)) doubts.delete(local.id);
    throw error;
  });
  const made = metadata.image.topics.get(name);
  if (made?.copy?.sourceId !== sourceId) throw unknownTopic(name);
  return made;
}

/** Where a copy's log ends, by the word of a leader that takes no other writes. */
export async function endOfCopy({ router }: DownlinkContext, id: TopicIdPartition): Promise<number> {
  return (await router.copy({ ...id, offset: 0, nextOffset: 0, bytes: NO_BYTES, mustBeReadOnly: true })).endOffset;
}

/** Gives a claimed topic back to the site's own writers. */
export async function release(context: DownlinkContext, { id: topicId }: TopicState): Promise<void> {
  await context.metadata.submit({ kind: "claimTopic", ...signatureOf(context), topicId, sourceId: null });
}

function findMismatch({ copy, partitions }: TopicState, source: SourceTopic): CopyDoubt | undefined {
  if (copy!.sourceId !== source.id) return { cause: "The source has been made anew, or is another cluster's" };
  // Its offsets have jumped past the loss, and so are no longer the source's.
  if (partitions.some(({ gapEndOffset }) => gapEndOffset)) return { cause: "This site has lost some of its records" };
}

/** An empty topic may be taken over, since any reader that came early has made one. Writes are shut out before it is judged. */
async function claim(context: DownlinkContext, local: TopicState, sourceId: string): Promise<void> {
  const { metadata, router } = context;
  const bounds = await router.listAllOffsets({ partitions: partitionsOf(local) });
  if (bounds.every(({ highWatermark }) => highWatermark === 0)) {
    await metadata.submit({ kind: "claimTopic", ...signatureOf(context), topicId: local.id, sourceId });
    const claimed = metadata.image.topicsById.get(local.id) ?? local;
    const ends = await Promise.all(partitionsOf(claimed).map((id) => endOfCopy(context, id)));
    if (ends.every((offset) => offset === 0)) return;
  }
  if (metadata.image.topicsById.get(local.id)?.copy) await release(context, local);
  throw new KafkaError(
    ErrorCode.TopicAlreadyExists,
    "This site has written to a topic of that name; delete it here, or leave it out of downlink.topics",
  );
}
