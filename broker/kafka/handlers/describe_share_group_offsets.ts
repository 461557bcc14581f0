import type { RequestOf, ResponseInput } from "../../../protocol/api.ts";
import { ErrorCode } from "../../../protocol/errors.ts";
import { describeShareGroupOffsetsApi } from "../../../protocol/messages/describe_share_group_offsets.ts";
import { ZERO_UUID } from "../../../protocol/schema.ts";
import { findBounds, lagOf } from "../../access/lag.ts";
import { byTopic, partitionKey, partitionKeysOf } from "../../coordinators/groups/consumer/partition_keys.ts";
import type { GroupShard } from "../../coordinators/groups/shard.ts";
import type { ShareGroup } from "../../coordinators/groups/share/share_group.ts";
import { countSettled, NO_START_OFFSET } from "../../coordinators/groups/share/state.ts";
import type { Image } from "../../metadata/image.ts";
import { handler } from "../handler.ts";

type Wanted = RequestOf<typeof describeShareGroupOffsetsApi>["groups"][number];
type Described = ResponseInput<typeof describeShareGroupOffsetsApi>["groups"][number];

const UNKNOWN_LAG = -1;

export const describeShareGroupOffsets = handler(describeShareGroupOffsetsApi, {
  each: { group: "Describe", topic: "Describe" },
}, async (request, { groups, metadata, router }, { permit }) => {
  async function describe(shard: GroupShard, { groupId, topics: named }: Wanted): Promise<Described> {
    const group = shard.managers.share.get(groupId);
    const wanted = named ??
      topicsOf(group, metadata.image).filter(({ topicName }) => permit.covers("topic", topicName));
    const found = Array.from(Map.groupBy(wanted, ({ topicName }) => topicName), ([topicName, repeats]) => {
      const partitions = [...new Set(repeats.flatMap(({ partitions }) => partitions))];
      const errorCode = permit.errorCode("topic", topicName);
      const topicId = !errorCode && metadata.image.topics.get(topicName)?.id || ZERO_UUID;
      const states = partitions.map((index) => ({ topicId, index, state: group?.stateOf({ topicId, index }) }));
      return { topicName, topicId, errorCode, states };
    });
    const refusal = await shard.log.confirmed();
    if (refusal) return { groupId, errorCode: refusal };
    const bounds = await findBounds(router, found.flatMap(({ states }) => states.filter(({ state }) => state)));
    const topics = found.map(({ topicName, topicId, errorCode, states }) => ({
      topicName,
      topicId,
      partitions: states.map(({ index, state }) => {
        const { startOffset = NO_START_OFFSET, leaderEpoch = 0 } = state ?? {};
        const lag = state && startOffset >= 0
          ? lagOf(startOffset + countSettled(state), bounds.get(topicId)![index])
          : null;
        return { partitionIndex: index, startOffset, leaderEpoch, lag: lag ?? UNKNOWN_LAG, errorCode };
      }),
    }));
    return { groupId, errorCode: ErrorCode.None, topics };
  }

  // A group that is named twice is described once, or a small request could demand a huge response.
  const described = new Map(request.groups.map((wanted) => [wanted.groupId, wanted])).values().map((wanted) => {
    const { groupId } = wanted;
    const refuse = (errorCode: ErrorCode) => ({ groupId, errorCode });
    const objection = permit.errorCode("group", groupId);
    return objection ? refuse(objection) : groups.withShard(groupId, (shard) => describe(shard, wanted), refuse);
  });
  return { groups: await Promise.all(described) };
});

/** The partitions in which the group has a state, and those that its members have yet to fetch from. */
function topicsOf(group: ShareGroup | undefined, image: Image) {
  if (!group) return [];
  const keys = partitionKeysOf([...group.membersById.values()].flatMap(({ assignment }) => assignment));
  for (const { topicId, index } of group.partitions()) keys.add(partitionKey(topicId, index));
  return byTopic(keys).flatMap(({ topicId, partitions }) => {
    const topic = image.topicsById.get(topicId);
    return topic ? [{ topicName: topic.name, partitions }] : [];
  });
}
