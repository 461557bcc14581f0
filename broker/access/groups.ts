/** How any node reaches any group, for callers that cannot go to its coordinator themselves. */
import { ignoreRefusal, isRetriable } from "../../protocol/errors.ts";
import * as is from "../base/shape.ts";
import { callNode, type Cluster } from "../cluster/call_node.ts";
import { method } from "../peers/link.ts";
import { OFFSETS_TOPIC } from "../metadata/topic_names.ts";
import type { GroupCoordinator } from "../coordinators/groups/coordinator.ts";
import { type Operation, OperationCall, OPERATIONS } from "../coordinators/groups/http_reader_operations.ts";
import { type HttpReaders, Position, refuse } from "../coordinators/groups/http_readers.ts";
import type { GroupShard } from "../coordinators/groups/shard.ts";
import type { Router } from "./router.ts";

export interface GroupAccess extends Cluster {
  readonly groups: GroupCoordinator;
  readonly router: Router;
}

export const GroupSummary = is.object({
  groupId: is.string,
  groupState: is.string,
  groupType: is.string,
  members: is.array(is.object({ memberId: is.string, clientId: is.string, clientHost: is.string })),
  httpReaderCount: is.integer,
  offsets: is.array(is.object({ ...Position.fields, topic: is.string })),
});
export type GroupSummary = is.Infer<typeof GroupSummary>;

/** The shape of the result depends on the operation. */
const readersMethod = (result: is.Shape<unknown>) => method("readers", OperationCall, is.object({ result }));
const summariesMethod = method(
  "groupSummaries",
  is.object({ shard: is.natural, groupId: is.optional(is.string) }),
  is.array(GroupSummary),
);

export function serveGroupsToPeers({ peers, groups }: Pick<GroupAccess, "peers" | "groups">): void {
  peers.handle(readersMethod(is.nothing), ({ operation, args }) =>
    groups.withShard(
      args[0].group,
      async ({ readers }) => ({ result: await Reflect.apply(readers[operation], readers, args) }),
      refuse,
    ));
  peers.handle(
    summariesMethod,
    ({ shard, groupId }) => groups.withConfirmedShard(shard, (shard) => summariesOf(shard, groupId), refuse),
  );
}

/** Calls a method of the `HttpReaders` at the group's coordinator, and waits out a failover. Throws a `KafkaError`. */
export async function askReaders<Name extends Operation>(
  node: GroupAccess,
  operation: Name,
  ...args: Parameters<HttpReaders[Name]>
): Promise<Awaited<ReturnType<HttpReaders[Name]>>> {
  const { groups, router } = node;
  const method = readersMethod(OPERATIONS[operation].result);
  const { result } = await router.retry(async () => {
    await groups.ensureTopic();
    return await callNode(node, groups.nodeOf(args[0].group), method, { operation, args: args as never });
  }, isRetriable);
  return result as Awaited<ReturnType<HttpReaders[Name]>>;
}

/** Whether `askReaders` gave up on the coordinator, which may have carried out the operation all the same. */
export function isUnanswered(error: unknown): boolean {
  return isRetriable(error);
}

/** One group, or all of those whose coordinator answers. */
export async function findGroups(
  node: GroupAccess,
  groupId?: string,
): Promise<{ groups: readonly GroupSummary[]; isComplete: boolean }> {
  const partitions = () => node.metadata.image.topics.get(OFFSETS_TOPIC)?.partitions ?? [];
  const ask = (shard: number) => callNode(node, partitions()[shard].leader, summariesMethod, { shard, groupId });
  if (groupId !== undefined && partitions().length > 0) {
    const groups = await node.router.retry(() => ask(node.groups.indexOf(groupId)), isRetriable);
    return { groups, isComplete: true };
  }
  const answers = await Promise.all(
    partitions().map((_, shard) => ask(shard).catch(ignoreRefusal)),
  );
  return { groups: answers.flatMap((groups) => groups ?? []), isComplete: !answers.includes(undefined) };
}

export function summariesOf(shard: GroupShard, only?: string): GroupSummary[] {
  const wanted = shard.list().filter(({ groupId }) => groupId === (only ?? groupId));
  return wanted.map(({ groupId, groupState, groupType }) => {
    const members = shard.group(groupId)!.members();
    return {
      groupId,
      groupState,
      groupType,
      members: members.map(({ memberId, clientId, clientHost }) => ({ memberId, clientId, clientHost })),
      httpReaderCount: shard.readers.countIn(groupId),
      offsets: shard.offsets.readAll(groupId).map(({ key, value }) => ({
        topic: key.topic,
        topicId: value.topicId,
        index: key.partition,
        offset: value.offset,
      })),
    };
  });
}
