/** The replies to GET have Confluent's shapes. Changes are the operations in `admin/`, which check permissions themselves. */
import * as z from "zod";
import { alterResource, Operation } from "../../admin/alter_configs.ts";
import { ResourceType } from "../../../protocol/messages/describe_configs.ts";
import { describeTopicConfigs } from "../../admin/describe_configs.ts";
import { createTopic, deleteTopic, growTopic } from "../../admin/topics.ts";
import { findPartition, findTopic, partitionsOf } from "../../access/find_topic.ts";
import type { OffsetBounds } from "../../access/router.ts";
import { TOPIC_SETTINGS } from "../../config/settings.ts";
import { FOLLOWED_CONFIGS } from "../../metadata/copies.ts";
import type { TopicState } from "../../metadata/records.ts";
import { isInternalTopic } from "../../metadata/topic_names.ts";
import { isCopy } from "../../metadata/uplink_scope.ts";
import type { Access } from "../../security/access.ts";
import type { Services } from "../../services.ts";
import { jsonReply } from "../formats.ts";
import { name, type Route, route, wholeNumber } from "../route.ts";

/** Keeps a message between nodes short. */
const PARTITIONS_AT_ONCE = 1000;

export function topicRoutes(): Route[] {
  const oneTopic = z.strictObject({ topic: name() });
  const onePartition = oneTopic.extend({ partition: wholeNumber() });
  const mayDescribe = ({ topic }: { topic: string }) => [["Describe", "topic", topic] as const];
  const value = z.union([name(), z.literal(""), z.number(), z.boolean()]).transform(String);
  const count = z.int32().min(1);
  return [
    route({
      method: "GET",
      path: "/topics",
      summary: "The names of the topics, without the internal ones",
      input: z.strictObject({
        detail: z.stringbool().optional().describe("Describe each, as GET /topics/{topic} does but for its configs"),
      }),
      needs: () => [],
      handle({ services, access, input }) {
        const { topics } = services.metadata.image;
        const names = [...topics.keys()].filter((name) =>
          !isInternalTopic(name) && access.may("Describe", "topic", name)
        ).sort();
        return input.detail ? describeEach(services, names.map((name) => topics.get(name)!)) : names;
      },
    }),
    route({
      method: "POST",
      path: "/topics",
      summary: "Create a topic",
      input: z.strictObject({}),
      body: z.strictObject({
        name: name(),
        partitions: count.optional(),
        replication_factor: count.max(1000).optional(),
        configs: z.record(name(), value).optional(),
      }),
      needs: () => [],
      handle: ({ services, access, body: { name, partitions, replication_factor, configs = {} } }) =>
        create(services, access, {
          name,
          partitionCount: partitions,
          replicationFactor: replication_factor,
          configs: Object.entries(configs).map(([name, value]) => ({ name, value })),
        }),
    }),
    route({
      method: "POST",
      path: "/admin/topics",
      summary: "Create a topic, as Strimzi's bridge does",
      input: z.strictObject({}),
      body: z.strictObject({
        topic_name: name(),
        partitions_count: count.nullish(),
        replication_factor: count.max(1000).nullish(),
      }),
      needs: () => [],
      handle: ({ services, access, body }) =>
        create(services, access, {
          name: body.topic_name,
          partitionCount: body.partitions_count ?? undefined,
          replicationFactor: body.replication_factor ?? undefined,
          configs: [],
        }),
    }),
    route({
      method: "GET",
      path: "/topics/{topic}",
      summary: "A topic's configs and partitions",
      input: oneTopic,
      needs: mayDescribe,
      handle: ({ services, access, input }) => describe(services, access, input.topic),
    }),
    route({
      method: "PATCH",
      path: "/topics/{topic}",
      summary: "Add partitions, or change configs; null restores a default",
      input: oneTopic,
      body: z.strictObject({ partitions: count.optional(), configs: z.record(name(), value.nullable()).optional() }),
      needs: mayDescribe,
      async handle({ services, access, input: { topic }, body: { partitions, configs } }) {
        const grow = async (validateOnly: boolean) => {
          if (partitions === undefined || partitions === findTopic(services, topic).partitions.length) return;
          await growTopic(services, access, { name: topic, partitionCount: partitions }, { validateOnly });
          await services.replicas.settled([topic]);
        };
        await grow(true); // So that a bad count changes no config either.
        if (configs) {
          const edits = Object.entries(configs).map(([name, value]) => (
            { name, value, configOperation: value === null ? Operation.Delete : Operation.Set }
          ));
          await alterResource(services, access, {
            resourceType: ResourceType.Topic,
            resourceName: topic,
            configs: edits,
          });
        }
        await grow(false);
        return await describe(services, access, topic);
      },
    }),
    route({
      method: "DELETE",
      path: "/topics/{topic}",
      summary: "Delete a topic and its records",
      input: oneTopic,
      needs: () => [],
      async handle({ services, access, input }) {
        await deleteTopic(services, access, { name: input.topic });
      },
    }),
    route({
      method: "GET",
      path: "/topics/{topic}/partitions",
      summary: "A topic's partitions",
      input: oneTopic,
      needs: mayDescribe,
      handle: ({ services, input }) => describePartitions(services, findTopic(services, input.topic)),
    }),
    route({
      method: "GET",
      path: "/topics/{topic}/partitions/{partition}",
      summary: "One partition",
      input: onePartition,
      needs: mayDescribe,
      handle: async ({ services, input }) => {
        const { index } = findPartition(services, input.topic, input.partition);
        return (await describePartitions(services, findTopic(services, input.topic)))[index];
      },
    }),
    route({
      method: "GET",
      path: "/topics/{topic}/partitions/{partition}/offsets",
      summary: "Where a partition begins and ends",
      input: onePartition,
      needs: mayDescribe,
      async handle({ services, input }) {
        const partitions = [findPartition(services, input.topic, input.partition)];
        const [{ startOffset, highWatermark }] = await services.router.listAllOffsets({ partitions });
        return { beginning_offset: startOffset, end_offset: highWatermark };
      },
    }),
  ];
}

async function create(services: Services, access: Access, topic: Parameters<typeof createTopic>[2]): Promise<Response> {
  await createTopic(services, access, topic);
  await services.replicas.settled([topic.name]);
  return jsonReply(await describe(services, access, topic.name), 201);
}

async function describe(services: Services, access: Access, name: string) {
  const { config, metadata, nodeId } = services;
  const topic = findTopic(services, name);
  const entries = access.may("DescribeConfigs", "topic", name)
    ? describeTopicConfigs(config, metadata.image, nodeId, topic)
    : [];
  return {
    name,
    configs: Object.fromEntries(entries.map(({ name, value }) => [name, value])),
    own_configs: entries.flatMap(({ name }) => Object.hasOwn(topic.overrides, name) ? [name] : []),
    fixed_configs: entries.flatMap(({ name, readOnly }) =>
      readOnly || (isCopy(topic) && FOLLOWED_CONFIGS.includes(name)) ? [name] : []
    ),
    inert_configs: entries.flatMap(({ name }) => TOPIC_SETTINGS.get(name)?.hasNoEffect ? [name] : []),
    is_copy: isCopy(topic),
    partitions: await describePartitions(services, topic),
  };
}

/** Asks each leader about many topics at once. */
async function describeEach(services: Services, topics: readonly TopicState[]) {
  const partitions = topics.flatMap((topic) => partitionsOf(topic));
  const parts = Array.from(
    { length: Math.ceil(partitions.length / PARTITIONS_AT_ONCE) },
    (_, at) => partitions.slice(at * PARTITIONS_AT_ONCE, (at + 1) * PARTITIONS_AT_ONCE),
  );
  const bounds = (await Promise.all(parts.map((partitions) => services.router.listOffsets({ partitions })))).flat();
  let end = 0;
  return topics.map((topic) => ({
    name: topic.name,
    partitions: partitionsWith(services, topic, bounds.slice(end, end += topic.partitions.length)),
  }));
}

async function describePartitions(services: Services, topic: TopicState) {
  return (await describeEach(services, [topic]))[0].partitions;
}

function partitionsWith({ metadata }: Services, topic: TopicState, bounds: readonly (OffsetBounds | null)[]) {
  return topic.partitions.map(({ leader, replicas, isr }, partition) => ({
    partition,
    leader,
    replicas: replicas.map((broker) => ({
      broker,
      leader: broker === leader,
      // An ISR keeps members that are down rather than shrink too far.
      in_sync: isr.includes(broker) && metadata.image.nodes.get(broker)?.status !== "fenced",
    })),
    beginning_offset: bounds[partition]?.startOffset ?? null,
    end_offset: bounds[partition]?.highWatermark ?? null,
    size_bytes: bounds[partition]?.sizeBytes ?? null,
    gap: gapOf(bounds[partition]),
  }));
}

/** The offsets that were skipped after a loss, while the log still spans them. */
function gapOf(bounds: OffsetBounds | null) {
  if (!bounds?.gap || bounds.gap.endOffset <= bounds.startOffset) return undefined;
  return { beginning_offset: Math.max(bounds.gap.offset, bounds.startOffset), end_offset: bounds.gap.endOffset };
}
