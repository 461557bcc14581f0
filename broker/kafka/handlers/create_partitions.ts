import { createPartitionsApi } from "../../../protocol/messages/create_partitions.ts";
import { growTopic } from "../../admin/topics.ts";
import { forEachItem } from "../admin_items.ts";
import { handler } from "../handler.ts";

export const createPartitions = handler(
  createPartitionsApi,
  { each: { topic: "Alter" } },
  async ({ topics, validateOnly }, services, { permit }) => {
    const outcomes = await forEachItem(topics, ({ name }) => name, ({ name, count, assignments }) => {
      const growth = {
        name,
        partitionCount: count,
        // Some clients send an empty list where they mean none.
        assignments: assignments?.length ? assignments.map(({ brokerIds }) => brokerIds) : undefined,
      };
      return growTopic(services, permit.access, growth, { validateOnly });
    });
    await services.replicas.settled(topics.map(({ name }) => name));
    return { results: outcomes.map(({ item, error }) => ({ name: item.name, ...error })) };
  },
);
