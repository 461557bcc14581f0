import { ErrorCode } from "../../../protocol/errors.ts";
import { offsetFetchApi } from "../../../protocol/messages/offset_fetch.ts";
import type { Offsets } from "../../coordinators/groups/offsets.ts";
import type { CommittedOffset, OffsetKey } from "../../coordinators/groups/records.ts";
import type { Services } from "../../services.ts";
import { type Call, handler } from "../handler.ts";

/** Once a response has this many offsets that were not asked for by name, further groups are told to ask again. */
export const MAX_UNNAMED_OFFSETS = 100_000;

interface WantedTopic {
  readonly name: string;
  readonly topicId?: string;
  readonly partitionIndexes: readonly number[];
}

interface Wanted {
  readonly groupId: string;
  readonly memberId?: string | null;
  readonly memberEpoch?: number;
  /** Null asks for all that the group has committed. */
  readonly topics: readonly WantedTopic[] | null;
}

export const offsetFetch = handler(
  offsetFetchApi,
  { each: { group: "Describe", topic: "Describe" } },
  async (request, services, call) => {
    const response = { requireStable: request.requireStable, unnamedCount: 0 };
    if (call.version < 8) return await fetchGroup(request, response, services, call);
    // Here and below, what is asked for twice is answered once, or a small request could demand a huge response.
    const distinct = new Map(request.groups.map((group) => [group.groupId, group]));
    return {
      groups: await Promise.all(
        distinct.values().map(async (group) => await fetchGroup(group, response, services, call)),
      ),
    };
  },
);

function fetchGroup(
  { groupId, memberId = null, memberEpoch = -1, topics }: Wanted,
  response: { readonly requireStable: boolean; unnamedCount: number },
  { groups, metadata }: Services,
  { version, permit }: Call,
) {
  const { requireStable } = response;
  const wanted = topics && mergeRepeats(topics);
  const readTopic = (offsets: Offsets, { name, topicId, partitionIndexes }: WantedTopic) => {
    const topic = version >= 10 ? metadata.image.topicsById.get(topicId!)?.name : name;
    const objection = topic === undefined ? ErrorCode.UnknownTopicId : permit.errorCode("topic", topic);
    const partitions = partitionIndexes.map((partition) =>
      objection
        ? position(partition, undefined, objection)
        : read(offsets, { group: groupId, topic: topic!, partition }, requireStable)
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
  const denial = permit.errorCode("group", groupId);
  if (denial) return refuse(denial);
  return groups.withShard(groupId, async (shard) => {
    if (!wanted && response.unnamedCount >= MAX_UNNAMED_OFFSETS) return refuse(ErrorCode.CoordinatorLoadInProgress);
    const { offsets } = shard;
    const objection = shard.group(groupId)?.validateOffsetFetch(memberId, memberEpoch) ?? ErrorCode.None;
    const found = wanted
      ? wanted.map((topic) => readTopic(offsets, topic))
      : readAll(offsets, groupId, requireStable).filter(({ name }) => permit.covers("topic", name));
    if (!wanted) { for (const { partitions } of found) response.unnamedCount += partitions.length; }
    const errorCode = await shard.log.confirmLogEnd() || objection;
    return errorCode ? refuse(errorCode) : { groupId, errorCode, topics: found };
  }, refuse);
}

function read(offsets: Offsets, key: OffsetKey, requireStable: boolean) {
  return requireStable && offsets.isUnstable(key)
    ? position(key.partition, undefined, ErrorCode.UnstableOffsetCommit)
    : position(key.partition, offsets.read(key));
}

function readAll(offsets: Offsets, groupId: string, requireStable: boolean) {
  const all = [...offsets.readAll(groupId), ...requireStable ? offsets.readPendingOnly(groupId) : []];
  return [...Map.groupBy(all, ({ key }) => key.topic)].map(([name, entries]) => ({
    name,
    topicId: entries.at(0)?.value.topicId,
    partitions: entries.map(({ key }) => read(offsets, key, requireStable)),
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
