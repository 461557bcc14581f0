import { ErrorCode, errorFields } from "../../../protocol/errors.ts";
import { alterShareGroupOffsetsApi } from "../../../protocol/messages/alter_share_group_offsets.ts";
import { ZERO_UUID } from "../../../protocol/schema.ts";
import { NO_START_OFFSET } from "../../coordinators/groups/share/state.ts";
import { requireShareGroups } from "../../metadata/image.ts";
import { onGroup } from "../../security/needs.ts";
import { handler } from "../handler.ts";

export const alterShareGroupOffsets = handler(alterShareGroupOffsetsApi, {
  ...onGroup("Read"),
  each: { topic: "Read" },
}, async ({ groupId, topics }, { groups, metadata }, { permit }) => {
  if (groupId === "") return { errorCode: ErrorCode.InvalidGroupId };
  try {
    requireShareGroups(metadata.image);
    return await groups.withShard(groupId, async (shard) => {
      const responses = topics.map(({ topicName, partitions }) => {
        const denial = permit.errorCode("topic", topicName);
        const topic = denial ? undefined : metadata.image.topics.get(topicName);
        const objectionTo = (index: number, startOffset: number) => {
          if (!topic?.partitions[index]) return denial || ErrorCode.UnknownTopicOrPartition;
          const isOffset = startOffset >= NO_START_OFFSET && Number.isSafeInteger(startOffset);
          return isOffset ? ErrorCode.None : ErrorCode.InvalidRequest;
        };
        return {
          topicName,
          topicId: topic?.id ?? ZERO_UUID,
          partitions: partitions.map((each) => ({
            ...each,
            errorCode: objectionTo(each.partitionIndex, each.startOffset),
          })),
        };
      });
      const starts = responses.flatMap(({ topicId, partitions }) =>
        partitions.filter(({ errorCode }) => !errorCode)
          .map(({ partitionIndex, startOffset }) => ({ topicId, index: partitionIndex, offset: startOffset }))
      );
      await shard.managers.share.states.reset(groupId, starts);
      return { errorCode: ErrorCode.None, responses };
    }, (errorCode) => ({ errorCode, responses: [] }));
  } catch (error) {
    return errorFields(error);
  }
});
