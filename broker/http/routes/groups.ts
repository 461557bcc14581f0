import * as z from "zod";
import { quote } from "../../../protocol/errors.ts";
import { GroupLags, laggardsFirst, lagOf, measureTopics } from "../../access/lag.ts";
import { askReaders, findGroup, type GroupSummary, listGroups, totalsOf } from "../../access/groups.ts";
import { checkPartition, findTopic, partitionsOf } from "../../access/find_topic.ts";
import { resetShareGroup } from "../../access/share_state.ts";
import { SHARE_TYPE } from "../../coordinators/groups/share/share_group.ts";
import type { Access } from "../../security/access.ts";
import type { Services } from "../../services.ts";
import { checkCursor, parseCursor } from "../cursor.ts";
import { HttpCode, HttpError } from "../errors.ts";
import { jsonReply } from "../formats.ts";
import { checkNotBeyondEnd, positionsAt } from "../../access/offsets.ts";
import { name, offsetSpec, type Route, route } from "../route.ts";

export function groupRoutes(): Route[] {
  const oneGroup = z.strictObject({ group: name() });
  return [
    route({
      method: "GET",
      path: "/groups",
      summary: "The consumer groups and share groups, the greatest lag first",
      input: z.strictObject({}),
      needs: () => [],
      async handle({ services, access }) {
        const topics = [...services.metadata.image.topics.keys()];
        const hiddenTopics = topics.filter((topic) => !access.may("Describe", "topic", topic));
        const { groups, isComplete } = await listGroups(services, hiddenTopics);
        const visible = groups.filter(({ groupId }) => access.may("Describe", "group", groupId));
        const described = await describe(services, access, visible.sort((a, b) => a.groupId.localeCompare(b.groupId)));
        return jsonReply({ groups: described.sort(laggardsFirst), complete: isComplete });
      },
    }),
    route({
      method: "GET",
      path: "/groups/{group}",
      summary: "A group's members, offsets and lag",
      input: oneGroup,
      needs: ({ group }) => [["Describe", "group", group]],
      handle: ({ services, access, input }) => describeOne(services, access, input.group),
    }),
    route({
      method: "DELETE",
      path: "/groups/{group}",
      summary: "Delete a group and its offsets",
      input: oneGroup,
      needs: ({ group }) => [["Delete", "group", group]],
      handle: ({ services, input: { group } }) => askReaders(services, "deleteGroup", { group, name: "" }),
    }),
    route({
      method: "POST",
      path: "/groups/{group}/commit",
      summary: "Commit a cursor, which ends its leases",
      input: oneGroup.extend({ cursor: z.string().optional() }),
      body: z.object({ cursor: z.string().optional() }),
      needs: ({ group }) => [["Read", "group", group]],
      async handle({ services, access, input, body }) {
        const cursor = parseCursor(input.cursor ?? body.cursor ?? "");
        const topic = services.metadata.image.topicsById.get(cursor.topicId);
        checkCursor(cursor, topic, input.group);
        access.require("Read", "topic", topic.name);
        // A cursor that was read outside a group knows of no reset, and is taken as it is.
        const resetNumber = cursor.reader ? cursor.resetNumber : undefined;
        const positions = partitionsOf(topic).flatMap((partition) => {
          const offset = cursor.offsets[partition.index];
          return offset === undefined ? [] : [{ ...partition, offset, resetNumber }];
        });
        await askReaders(services, "commit", { group: input.group, name: cursor.reader ?? "" }, positions, "forward");
      },
    }),
    route({
      method: "POST",
      path: "/groups/{group}/reset",
      summary: "Move a group's offsets in a topic",
      input: oneGroup,
      body: z.strictObject({
        topic: name(),
        partition: z.int().nonnegative().optional(),
        to: z.union([z.string(), z.int()]).transform(String).pipe(offsetSpec()).optional().describe(
          "earliest, latest or a time",
        ),
        offset: z.int().nonnegative().optional(),
      }).refine(({ to, offset }) => (to === undefined) !== (offset === undefined), "give either to or offset"),
      needs: ({ group }) => [["Read", "group", group]],
      async handle({ services, access, input: { group }, body }) {
        access.require("Read", "topic", body.topic);
        const topic = findTopic(services, body.topic);
        checkPartition(topic.name, topic.partitions.length, body.partition ?? 0);
        const partitions = partitionsOf(topic).filter(({ index }) => index === (body.partition ?? index));
        const positions = await positionsAt(services, partitions, body.to ?? "latest");
        const targets = positions.map((position) => ({ ...position, offset: body.offset ?? position.offset }));
        if (body.offset !== undefined) await checkNotBeyondEnd(services, targets);
        if ((await findGroup(services, group))?.groupType === SHARE_TYPE) {
          await resetShareGroup(services, group, targets);
        } else await askReaders(services, "commit", { group, name: "" }, targets, "reset");
        return await describeOne(services, access, group);
      },
    }),
  ];
}

async function describeOne(services: Services, access: Access, groupId: string) {
  const group = await findGroup(services, groupId);
  if (!group) {
    throw new HttpError(
      HttpCode.NoSuchGroup,
      `There is no group ${quote(groupId)}; one exists once it has members or has committed`,
    );
  }
  return (await describe(services, access, [group]))[0];
}

async function describe({ router, metadata }: Services, access: Access, groups: readonly GroupSummary[]) {
  const topicIds = groups.flatMap(({ offsets, subscribedIds = [] }) => [
    ...subscribedIds,
    ...offsets.map(({ topicId }) => topicId),
  ]);
  const read = await measureTopics(router, metadata.image, topicIds);
  const partitionCounts = new Map(read.values().map(({ name, bounds }) => [name, bounds.length]));
  const isHidden = (topic: string) => !access.may("Describe", "topic", topic);
  return groups.map(({ groupId, groupState, groupType, members, httpReaderCount, offsets, subscribedIds, totals }) => {
    const lags = new GroupLags(read, subscribedIds ?? []);
    for (const { topicId, index, offset, settledCount = 0 } of offsets) {
      lags.addOffset(topicId, index, offset + settledCount);
    }
    const partitions = offsets.filter(({ topic }) => !isHidden(topic))
      .sort((a, b) => a.topic.localeCompare(b.topic) || a.index - b.index)
      .map(({ topic, topicId, index, offset, settledCount = 0 }) => {
        const known = read.get(topicId)?.bounds[index];
        const lag = lagOf(offset + settledCount, known);
        return { topic, partition: index, offset, end_offset: known?.highWatermark ?? null, lag };
      });
    const byTopic = Map.groupBy(partitions, ({ topic }) => topic);
    const uncommitted = [...lags.byTopic].flatMap(([topic, lag]) => {
      const committed = byTopic.get(topic) ?? [];
      const count = partitionCounts.get(topic)! - committed.length;
      const rest = lag === null ? null : committed.reduce((rest, { lag }) => rest - lag!, lag);
      return count > 0 && !isHidden(topic) ? [{ topic, partition_count: count, lag: rest }] : [];
    });
    const { lag, topics, topicCount } = totals ?? totalsOf(lags.byTopic, isHidden);
    return {
      group: groupId,
      state: groupState,
      type: groupType,
      lag,
      topics,
      topic_count: topicCount,
      members: members.map(({ memberId, clientId, clientHost }) => ({
        id: memberId,
        client_id: clientId,
        host: clientHost.replace(/^\//, ""),
      })),
      http_readers: httpReaderCount,
      partitions: totals ? null : partitions,
      uncommitted: uncommitted.length > 0 ? uncommitted : undefined,
    };
  });
}
