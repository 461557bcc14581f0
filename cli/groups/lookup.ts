/** What the coordinators know of groups, whichever protocol their members speak. */
import { partitionsIn } from "../../protocol/client/assignment.ts";
import type { BrokerConnection } from "../../protocol/client/broker_connection.ts";
import type { Client } from "../../protocol/client/client.ts";
import { inOrder, type TopicPartition } from "../../protocol/client/partitions.ts";
import { accepted } from "../../protocol/client/refusals.ts";
import { ErrorCode, KafkaError, quote } from "../../protocol/errors.ts";
import { consumerGroupDescribeApi } from "../../protocol/messages/consumer_group_describe.ts";
import { describeGroupsApi } from "../../protocol/messages/describe_groups.ts";
import { listGroupsApi } from "../../protocol/messages/list_groups.ts";
import { shareGroupDescribeApi } from "../../protocol/messages/share_group_describe.ts";
import { MalformedError } from "../../protocol/reader.ts";
import type { ConnectionOptions, OutputOptions } from "../options.ts";

export interface GroupOptions extends ConnectionOptions, OutputOptions {
  readonly group?: readonly string[];
}

export interface Group {
  readonly group: string;
  readonly state: string;
  readonly protocol: "classic" | "consumer" | "share";
  readonly members: readonly Member[];
}

interface Member {
  readonly memberId: string;
  readonly clientId: string;
  readonly host: string;
  readonly partitions: readonly TopicPartition[];
}

export function namedGroups(names: readonly string[], { group = [] }: GroupOptions): string[] {
  return [...new Set([...group, ...names])];
}

export function allGroupIds(client: Client): Promise<string[]> {
  return client.retry(async () => {
    const { brokers } = await client.metadata([]);
    const lists = await Promise.all(
      brokers.map(async ({ nodeId }) => accepted(await (await client.broker(nodeId)).call(listGroupsApi, {})).groups),
    );
    return [...new Set(lists.flat().map(({ groupId }) => groupId))].sort();
  });
}

export function findGroup(client: Client, id: string): Promise<Group | undefined> {
  return client.retry(async () => {
    const coordinator = await client.coordinatorOf(id);
    return await assignedGroup(coordinator, id, "consumer") ?? await classicGroup(coordinator, id) ??
      await assignedGroup(coordinator, id, "share");
  });
}

export async function requireGroup(client: Client, id: string): Promise<Group> {
  const group = await findGroup(client, id);
  if (!group) throw new KafkaError(ErrorCode.GroupIdNotFound, `Group ${quote(id)} does not exist`);
  return group;
}

/** One whose coordinator assigns the partitions. */
async function assignedGroup(
  coordinator: BrokerConnection,
  group: string,
  protocol: "consumer" | "share",
): Promise<Group | undefined> {
  const api = protocol === "share" ? shareGroupDescribeApi : consumerGroupDescribeApi;
  if (coordinator.versionOf(api) === undefined) return undefined;
  const request = { groupIds: [group], includeAuthorizedOperations: false };
  const [found] = (await coordinator.call(api, request)).groups;
  if (found.errorCode === ErrorCode.GroupIdNotFound || found.errorCode === ErrorCode.UnsupportedVersion) {
    return undefined;
  }
  const members = accepted(found).members.map(({ memberId, clientId, clientHost, assignment }) => {
    const partitions = assignment.topicPartitions.flatMap(({ topicName, partitions }) =>
      partitions.map((partition) => ({ topic: topicName, partition }))
    );
    return { memberId, clientId, host: clientHost, partitions: inOrder(partitions) };
  });
  return { group, state: found.groupState, protocol, members };
}

async function classicGroup(coordinator: BrokerConnection, group: string): Promise<Group | undefined> {
  const [found] = (await coordinator.call(describeGroupsApi, { groups: [group] })).groups;
  if (found.errorCode === ErrorCode.GroupIdNotFound || accepted(found).groupState === "Dead") return undefined;
  const members = found.members.map(({ memberId, clientId, clientHost, memberAssignment }) => (
    {
      memberId,
      clientId,
      host: clientHost,
      partitions: found.protocolType === "consumer" ? shareIn(memberAssignment) : [],
    }
  ));
  return { group, state: found.groupState, protocol: "classic", members };
}

/** The bytes are whatever the group's leader sent. */
function shareIn(assignment: Uint8Array): TopicPartition[] {
  try {
    return inOrder(partitionsIn(assignment));
  } catch (error) {
    if (error instanceof MalformedError) return [];
    throw error;
  }
}
