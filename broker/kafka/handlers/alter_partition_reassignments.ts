import { ErrorCode, isRefusal, KafkaError, NO_ERROR } from "../../../protocol/errors.ts";
import { alterPartitionReassignmentsApi } from "../../../protocol/messages/alter_partition_reassignments.ts";
import { unknownTopic } from "../../metadata/topic_names.ts";
import { forEachItem } from "../admin_items.ts";
import { handler } from "../handler.ts";
import { onCluster } from "../../security/needs.ts";

export const alterPartitionReassignments = handler(
  alterPartitionReassignmentsApi,
  {
    ...onCluster("Alter"),
    refusal: ({ topics }, error) => ({
      responses: topics.map(({ name, partitions }) => ({
        name,
        partitions: partitions.map(({ partitionIndex }) => ({ partitionIndex, ...error })),
      })),
    }),
  },
  async (request, { metadata }) => {
    const { allowReplicationFactorChange: mayChangeFactor } = request;
    const moves = request.topics.flatMap(({ name, partitions }) => partitions.map((move) => ({ name, ...move })));
    let timeout: KafkaError | undefined;
    const outcomes = await forEachItem(moves, (move) => `${move.partitionIndex} ${move.name}`, async (move) => {
      // After one timeout the remaining moves fail at once, since each would wait just as long for a controller.
      if (timeout) throw timeout;
      const topic = metadata.image.topics.get(move.name);
      if (!topic) throw unknownTopic(move.name);
      const { partitionIndex: index, replicas } = move;
      try {
        await metadata.submit({ kind: "reassign", topicId: topic.id, index, replicas, mayChangeFactor });
      } catch (error) {
        if (isRefusal(error, ErrorCode.RequestTimedOut)) timeout = error;
        throw error;
      }
    });
    return {
      allowReplicationFactorChange: mayChangeFactor,
      ...NO_ERROR,
      responses: Array.from(Map.groupBy(outcomes, ({ item }) => item.name), ([name, outcomes]) => ({
        name,
        partitions: outcomes.map(({ item, error }) => ({ partitionIndex: item.partitionIndex, ...error })),
      })),
    };
  },
);
