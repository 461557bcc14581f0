import { ErrorCode, errorFields, NO_ERROR } from "../../../protocol/errors.ts";
import { deleteShareGroupOffsetsApi } from "../../../protocol/messages/delete_share_group_offsets.ts";
import { ZERO_UUID } from "../../../protocol/schema.ts";
import { onGroup } from "../../security/needs.ts";
import { handler } from "../handler.ts";

const NOTHING_TO_DELETE = {
  errorCode: ErrorCode.UnknownTopicOrPartition,
  errorMessage: "The group has no offsets in this topic",
};

export const deleteShareGroupOffsets = handler(deleteShareGroupOffsetsApi, {
  ...onGroup("Delete"),
  each: { topic: "Read" },
}, async ({ groupId, topics }, { groups, metadata }, { permit }) => {
  if (groupId === "") return { errorCode: ErrorCode.InvalidGroupId };
  const wanted = topics.map(({ topicName }) => {
    const denial = permit.errorCode("topic", topicName);
    return { topicName, denial, topicId: !denial && metadata.image.topics.get(topicName)?.id || ZERO_UUID };
  });
  try {
    return await groups.withShard(groupId, async (shard) => {
      const deleted = await shard.managers.share.states.delete(groupId, new Set(wanted.map(({ topicId }) => topicId)));
      const responses = wanted.map(({ topicName, topicId, denial }) =>
        deleted.has(topicId)
          ? { topicName, topicId, ...NO_ERROR }
          : { topicName, topicId: ZERO_UUID, ...denial ? { errorCode: denial } : NOTHING_TO_DELETE }
      );
      return { errorCode: ErrorCode.None, responses };
    }, (errorCode) => ({ errorCode, responses: [] }));
  } catch (error) {
    return errorFields(error);
  }
});
