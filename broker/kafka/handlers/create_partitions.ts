import { createPartitionsApi } from "../../../protocol/messages/create_partitions.ts";
import { refuseIfInternal } from "../../metadata/topic_names.ts";
import { forEachItem } from "../admin_items.ts";
import { handler } from "../handler.ts";

export const createPartitions = handler(
  createPartitionsApi,
  { each: { topic: "Alter" } },
  async (request, { metadata, replicas }, { permit }) => {
    const outcomes = await forEachItem(request.topics, ({ name }) => name, ({ name, count, assignments }) => {
      permit.require("topic", name);
      refuseIfInternal(name);
      const command = {
        kind: "growTopic" as const,
        name,
        partitionCount: count,
        // Some clients send an empty list where they mean none.
        assignments: assignments?.length ? assignments.map(({ brokerIds }) => brokerIds) : undefined,
      };
      return request.validateOnly ? metadata.preview(command) : metadata.submit(command);
    });
    await replicas.settled();
    return { results: outcomes.map(({ item, error }) => ({ name: item.name, ...error })) };
  },
);
