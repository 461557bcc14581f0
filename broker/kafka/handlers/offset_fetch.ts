/** Without transactions every committed offset is stable, so `requireStable` changes nothing. */
import { ErrorCode } from "../../../protocol/errors.ts";
import { offsetFetchApi } from "../../../protocol/messages/offset_fetch.ts";
import type { Offsets } from "../../groups/offsets.ts";
import type { CommittedOffset } from "../../groups/records.ts";
import type { Services } from "../../services.ts";
import { handler } from "../handler.ts";

interface WantedTopic {
  readonly name: string;
  readonly topicId?: string;
  readonly partitionIndexes: readonly number[];
}

interface Wanted {
  readonly groupId: string;
  /** Null asks for all that the group has committed. */
  readonly topics: readonly WantedTopic[] | null;
}

export const offsetFetch = handler(offsetFetchApi, async (request, services, { version }) => {
  if (version < 8) return await fetchGroup(request, services, version);
  // Here and below, what is asked for twice is answered once, or a small request could demand a huge response.
  const distinct = new Map(request.groups.map((group) => [group.groupId, group]));
  return {
    groups: await Promise.all(distinct.values().map(async (group) => await fetchGroup(group, services, version))),
  };
});

function fetchGroup({ groupId, topics }: Wanted, { groups, metadata }: Services, version: number) {
  const wanted = topics && mergeRepeats(topics);
  const readTopic = (offsets: Offsets, { name, topicId, partitionIndexes }: WantedTopic) => {
    const topic = version >= 10 ? metadata.image.topicsById.get(topicId!)?.name : name;
    const partitions = partitionIndexes.map((partition) =>
      topic === undefined
        ? position(partition, undefined, ErrorCode.UnknownTopicId)
        : position(partition, offsets.read({ group: groupId, topic, partition }))
    );
    return { name, topicId, partitions };
  };
  const refuse = (errorCode: ErrorCode) => ({
    groupId,
    errorCode,
    // Version 1 has no code for the group, and -1 without an error would make the consumer reset its position.
    topics: version > 1 ? [] : wanted!.map(({ name, topicId, partitionIndexes }) => ({
      name,
      topicId,
      partitions: partitionIndexes.map((partition) => position(partition, undefined, errorCode)),
    })),
  });
  return groups.withShard(groupId, async (shard) => {
    const { offsets } = shard;
    const found = wanted ? wanted.map((topic) => readTopic(offsets, topic)) : readAll(offsets, groupId);
    const errorCode = await shard.confirmLeadership();
    return errorCode ? refuse(errorCode) : { groupId, errorCode, topics: found };
  }, refuse);
}

function readAll(offsets: Offsets, groupId: string) {
  return [...Map.groupBy(offsets.readAll(groupId), ({ key }) => key.topic)].map(([name, entries]) => ({
    name,
    topicId: entries.at(0)?.value.topicId,
    partitions: entries.map(({ key, value }) => position(key.partition, value)),
  }));
}

function position(partitionIndex: number, committed: CommittedOffset | undefined, errorCode = ErrorCode.None) {
  return {
    partitionIndex,
    committedOffset: committed?.offset ?? -1,
    committedLeaderEpoch: committed?.leaderEpoch ?? -1,
    metadata: committed?.metadata ?? "",
    errorCode,
  };
}

function mergeRepeats(topics: readonly WantedTopic[]): WantedTopic[] {
  return [...Map.groupBy(topics, ({ name, topicId }) => `${topicId} ${name}`).values()].map((repeats) => ({
    ...repeats[0],
    partitionIndexes: [...new Set(repeats.flatMap((topic) => topic.partitionIndexes))],
  }));
}
