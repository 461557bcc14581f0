/** The retention time of versions 2-4 and the timestamp of version 1 are ignored: the broker's clock decides. */
import { ErrorCode } from "../../../protocol/errors.ts";
import { offsetCommitApi } from "../../../protocol/messages/offset_commit.ts";
import type { OffsetEntry } from "../../groups/offset_table.ts";
import { handler } from "../handler.ts";

export const offsetCommit = handler(offsetCommitApi, async (request, services, { version }) => {
  const { groups, metadata: { image }, config, host } = services;
  const { groupId, memberId, groupInstanceId, generationIdOrMemberEpoch: generationId } = request;
  const commitTimestamp = host.clock.wallMs();

  const offsets: OffsetEntry[] = [];
  const topics = request.topics.map(({ name, topicId, partitions }) => {
    const topic = version >= 10 ? image.topicsById.get(topicId) : image.topics.get(name);
    const accept = (commit: typeof partitions[number]): ErrorCode => {
      const metadata = commit.committedMetadata ?? "";
      if (!topic && version >= 10) return ErrorCode.UnknownTopicId;
      if (!topic?.partitions[commit.partitionIndex]) return ErrorCode.UnknownTopicOrPartition;
      // Kafka counts characters too, whatever the setting is called.
      if (metadata.length > config.settings["offset.metadata.max.bytes"]) return ErrorCode.OffsetMetadataTooLarge;
      offsets.push({
        key: { group: groupId, topic: topic.name, partition: commit.partitionIndex },
        value: {
          offset: commit.committedOffset,
          leaderEpoch: commit.committedLeaderEpoch,
          metadata,
          commitTimestamp,
          topicId: topic.id,
        },
      });
      return ErrorCode.None;
    };
    return {
      name,
      topicId,
      partitions: partitions.map((commit) => ({ partitionIndex: commit.partitionIndex, errorCode: accept(commit) })),
    };
  });
  if (offsets.length === 0) return { topics };

  let outcome = await groups.withShard(
    groupId,
    (shard) => shard.commitOffsets(groupId, { memberId, groupInstanceId, generationId }, offsets),
    (errorCode) => errorCode,
  );
  if (outcome === ErrorCode.GroupIdNotFound && version < 9) outcome = ErrorCode.IllegalGeneration;
  for (const { partitions } of topics) for (const partition of partitions) partition.errorCode ||= outcome;
  return { topics };
});
