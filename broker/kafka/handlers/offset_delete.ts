import { ErrorCode } from "../../../protocol/errors.ts";
import { offsetDeleteApi } from "../../../protocol/messages/offset_delete.ts";
import { handler } from "../handler.ts";
import { onGroup } from "../../security/needs.ts";

export const offsetDelete = handler(
  offsetDeleteApi,
  { ...onGroup("Delete"), each: { topic: "Read" } },
  ({ groupId, topics }, { groups, metadata }, { permit }) => {
    const refuse = (errorCode: ErrorCode) => ({ errorCode, topics: [] });
    if (groupId === "") return refuse(ErrorCode.InvalidGroupId);
    const keys = topics.filter(({ name }) => permit.covers("topic", name)).flatMap(({ name, partitions }) =>
      partitions.map(({ partitionIndex }) => ({ group: groupId, topic: name, partition: partitionIndex }))
    );
    return groups.withShard(groupId, async (shard) => {
      const { errorCode, isSubscribed } = await shard.deleteOffsets(groupId, keys);
      if (errorCode || !isSubscribed) return refuse(errorCode);
      const outcomeOf = (topic: string, index: number) => {
        if (!metadata.image.topics.get(topic)?.partitions[index]) return ErrorCode.UnknownTopicOrPartition;
        return isSubscribed(topic) ? ErrorCode.GroupSubscribedToTopic : ErrorCode.None;
      };
      return {
        errorCode,
        topics: topics.map(({ name, partitions }) => ({
          name,
          partitions: partitions.map(({ partitionIndex }) => ({
            partitionIndex,
            errorCode: permit.errorCode("topic", name) || outcomeOf(name, partitionIndex),
          })),
        })),
      };
    }, refuse);
  },
);
