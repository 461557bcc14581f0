/** The moves that the controller starts by itself, as when the cluster grows, are listed too. */
import { NO_ERROR } from "../../../protocol/errors.ts";
import { listPartitionReassignmentsApi } from "../../../protocol/messages/list_partition_reassignments.ts";
import { handler } from "../handler.ts";
import { onCluster } from "../../security/needs.ts";
import { selectPartitions } from "../partition_selection.ts";

export const listPartitionReassignments = handler(
  listPartitionReassignmentsApi,
  onCluster("Describe"),
  (request, { metadata }) => {
    const named = request.topics &&
      request.topics.map(({ name, partitionIndexes }) => [name, partitionIndexes] as const);
    const topics = selectPartitions(metadata.image, named).map(({ name, topic, indexes }) => ({
      name,
      partitions: indexes.flatMap((partitionIndex) => {
        const state = topic?.partitions[partitionIndex];
        if (!state?.reassignment) return [];
        const { replicas, reassignment: { from, to } } = state;
        const addingReplicas = to.filter((id) => !from.includes(id));
        return [{
          partitionIndex,
          replicas,
          addingReplicas,
          removingReplicas: replicas.filter((id) => !to.includes(id)),
        }];
      }),
    }));
    return {
      ...NO_ERROR,
      topics: topics.filter(({ partitions }) => partitions.length),
    };
  },
);
