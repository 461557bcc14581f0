/** How any node reaches any group, for callers that cannot go to its coordinator themselves. */
import type { Host } from "../../host/mod.ts";
import { ignoreRefusal, isRetriable } from "../../protocol/errors.ts";
import * as is from "../base/shape.ts";
import { callNode, type Cluster } from "../cluster/call_node.ts";
import { method } from "../peers/link.ts";
import type { Image } from "../metadata/image.ts";
import { OFFSETS_TOPIC } from "../metadata/topic_names.ts";
import type { GroupCoordinator } from "../coordinators/groups/coordinator.ts";
import { type Operation, OperationCall, OPERATIONS } from "../coordinators/groups/http_reader_operations.ts";
import { type HttpReaders, Position, refuse } from "../coordinators/groups/http_readers.ts";
import type { GroupShard } from "../coordinators/groups/shard.ts";
import { addLags, forEachGroupLag, measureTopics, subscribedIdsOf, topicIdsReadIn } from "./lag.ts";
import type { Router } from "./router.ts";

/** A list of groups has their offsets only from a shard with no more than this. A larger one gives totals. */
const MAX_LISTED_OFFSETS = 5000;
const MAX_NAMED_TOPICS = 3;

export interface GroupAccess extends Cluster {
  readonly groups: GroupCoordinator;
  readonly router: Router;
}

/** Over a group's topics, of which only the first few are named. */
const GroupTotals = is.object({ lag: is.nullable(is.number), topics: is.array(is.string), topicCount: is.natural });
export type GroupTotals = is.Infer<typeof GroupTotals>;

export const GroupSummary = is.object({
  groupId: is.string,
  groupState: is.string,
  groupType: is.string,
  members: is.array(is.object({ memberId: is.string, clientId: is.string, clientHost: is.string })),
  httpReaderCount: is.integer,
  offsets: is.array(is.object({
    ...Position.fields,
    topic: is.string,
    /** How many records past the offset a share group is done with. */
    settledCount: is.optional(is.natural),
  })),
  /** Topic ids. Release 0.1.0 sends none. */
  subscribedIds: is.optional(is.array(is.string)),
  /** If this is given, `offsets` is left empty. */
  totals: is.optional(GroupTotals),
});
export type GroupSummary = is.Infer<typeof GroupSummary>;

/** The shape of the result depends on the operation. */
const readersMethod = (result: is.Shape<unknown>) => method("readers", OperationCall, is.object({ result }));
const SummariesRequest = is.object({
  shard: is.natural,
  groupId: is.optional(is.string),
  /** Those that totals must leave out. Release 0.1.0 sends none, and knows no totals. */
  hiddenTopics: is.optional(is.array(is.string)),
});
const summariesMethod = method("groupSummaries", SummariesRequest, is.array(GroupSummary));

export function serveGroupsToPeers(node: GroupAccess & { readonly host: Host }): void {
  const { peers, groups } = node;
  peers.handle(readersMethod(is.nothing), ({ operation, args }) =>
    groups.withShard(
      args[0].group,
      async ({ readers }) => ({ result: await Reflect.apply(readers[operation], readers, args) }),
      refuse,
    ));
  peers.handle(
    summariesMethod,
    (request) => groups.withConfirmedShard(request.shard, (shard) => summariesOf(node, shard, request), refuse),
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

export async function findGroup(node: GroupAccess, groupId: string): Promise<GroupSummary | undefined> {
  if (shardsOf(node).length === 0) return undefined;
  const [group] = await node.router.retry(
    () => askShard(node, { shard: node.groups.indexOf(groupId), groupId }),
    isRetriable,
  );
  return group;
}

/** All of the groups whose coordinator answers. */
export async function listGroups(
  node: GroupAccess,
  hiddenTopics: readonly string[],
): Promise<{ groups: readonly GroupSummary[]; isComplete: boolean }> {
  const answers = await Promise.all(
    shardsOf(node).map((_, shard) => askShard(node, { shard, hiddenTopics }).catch(ignoreRefusal)),
  );
  return { groups: answers.flatMap((groups) => groups ?? []), isComplete: !answers.includes(undefined) };
}

/** The lag is unknown if the group reads no topic that is known of, or one that is hidden. */
export function totalsOf(lags: ReadonlyMap<string, number | null>, isHidden: (topic: string) => boolean): GroupTotals {
  const topics = [...lags.keys()].filter((topic) => !isHidden(topic)).sort();
  return {
    lag: lags.size === 0 || topics.length < lags.size ? null : lags.values().reduce(addLags, 0),
    topics: topics.slice(0, MAX_NAMED_TOPICS),
    topicCount: topics.length,
  };
}

function shardsOf({ metadata }: GroupAccess) {
  return metadata.image.topics.get(OFFSETS_TOPIC)?.partitions ?? [];
}

function askShard(node: GroupAccess, request: is.Infer<typeof SummariesRequest>): Promise<readonly GroupSummary[]> {
  return callNode(node, shardsOf(node)[request.shard].leader, summariesMethod, request);
}

async function summariesOf(
  { host, router, metadata: { image } }: GroupAccess & { readonly host: Host },
  shard: GroupShard,
  { groupId, hiddenTopics }: is.Infer<typeof SummariesRequest>,
): Promise<readonly GroupSummary[]> {
  if (groupId !== undefined) return summaryOf(image, shard, groupId);
  if (!hiddenTopics || shard.offsets.count + shard.managers.share.states.size <= MAX_LISTED_OFFSETS) {
    return shard.groupIds().flatMap((id) => summaryOf(image, shard, id));
  }
  const hidden = new Set(hiddenTopics);
  const summaries: GroupSummary[] = [];
  const topics = await measureTopics(router, image, topicIdsReadIn(image, shard));
  await forEachGroupLag(host.clock, image, shard, topics, (id, lags) => {
    summaries.push(...summaryOf(image, shard, id, totalsOf(lags, (topic) => hidden.has(topic))));
  });
  return summaries;
}

/** Empty if there is no such group. */
function summaryOf(image: Image, shard: GroupShard, groupId: string, totals?: GroupTotals): GroupSummary[] {
  const group = shard.group(groupId);
  if (!group) return [];
  return [{
    groupId,
    groupState: group.state,
    groupType: group.type,
    members: group.members().map(({ memberId, clientId, clientHost }) => ({ memberId, clientId, clientHost })),
    httpReaderCount: shard.readers.countIn(groupId),
    offsets: totals ? [] : offsetsOf(shard, groupId),
    subscribedIds: totals ? [] : subscribedIdsOf(image, shard, groupId),
    totals,
  }];
}

function offsetsOf({ offsets, managers }: GroupShard, groupId: string): GroupSummary["offsets"] {
  if (managers.share.get(groupId)) return managers.share.states.positionsOf(groupId);
  return offsets.readAll(groupId).map(({ key, value }) => ({
    topic: key.topic,
    topicId: value.topicId,
    index: key.partition,
    offset: value.offset,
  }));
}
