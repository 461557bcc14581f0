/**
 * How far groups are behind. A group reads every partition of each topic in which it has an offset, or to which a member
 * subscribes. A partition in which it has no offset counts with all of its records, since a consumer that is stuck on its
 * first record has committed nothing.
 */
import { sleep } from "../../host/async.ts";
import type { Clock } from "../../host/mod.ts";
import type { GroupShard } from "../coordinators/groups/shard.ts";
import type { TopicIdPartition } from "../metadata/commands.ts";
import type { Image } from "../metadata/image.ts";
import { countOffsets } from "../partitions/offset_gap.ts";
import { partitionsOf } from "./find_topic.ts";
import type { OffsetBounds, Router } from "./router.ts";

/** A walk over all groups gives clients a turn after this many offsets. A group counts as `GROUP_WORK` more. */
const SLICE_WORK = 100_000;
const GROUP_WORK = 100;

/** By topic id, then partition. Null while a partition has no leader. */
export type BoundsByTopic = ReadonlyMap<string, readonly (OffsetBounds | null | undefined)[]>;

/** Asks the leaders once for each partition, however often it is named. */
export async function findBounds(router: Router, named: Iterable<TopicIdPartition>): Promise<BoundsByTopic> {
  const byTopic = new Map<string, (OffsetBounds | null)[]>();
  const partitions: TopicIdPartition[] = [];
  for (const { topicId, index } of named) {
    const ofTopic = byTopic.getOrInsertComputed(topicId, () => []);
    if (ofTopic[index] === undefined) partitions.push({ topicId, index });
    ofTopic[index] = null;
  }
  const found = await router.listOffsets({ partitions });
  partitions.forEach(({ topicId, index }, at) => byTopic.get(topicId)![index] = found[at]);
  return byTopic;
}

/** Null if it cannot be known. Records that retention has removed do not count. */
export function lagOf(offset: number, bounds: OffsetBounds | null | undefined): number | null {
  return bounds ? countOffsets(Math.max(offset, bounds.startOffset), bounds.highWatermark, bounds.gap) : null;
}

/** A sum that lacked a partition would look like progress, so one unknown lag makes it unknown. */
export function addLags(a: number | null, b: number | null): number | null {
  return a === null || b === null ? null : a + b;
}

/** For sorting: the greatest lag first, and an unknown one before those that are known to be none. */
export function laggardsFirst(a: { lag: number | null }, b: { lag: number | null }): number {
  return (b.lag ?? 0.5) - (a.lag ?? 0.5);
}

export interface ReadTopic {
  readonly name: string;
  readonly bounds: readonly (OffsetBounds | null | undefined)[];
  /** The lag of a group that has no offset in it. */
  readonly wholeLag: number | null;
}

/** By id, with all of their partitions. Topics that have been deleted are left out. */
export async function measureTopics(
  router: Router,
  image: Image,
  topicIds: Iterable<string>,
): Promise<ReadonlyMap<string, ReadTopic>> {
  const topics = [...new Set(topicIds)].flatMap((id) => image.topicsById.get(id) ?? []);
  const found = await findBounds(router, topics.flatMap(partitionsOf));
  return new Map(topics.map(({ id, name }) => {
    const bounds = found.get(id)!;
    return [id, { name, bounds, wholeLag: bounds.map((it) => lagOf(0, it)).reduce(addLags, 0) }];
  }));
}

/** One group's lag in each topic. It starts from the whole topic, so that the work is that of the group's offsets. */
export class GroupLags {
  readonly byTopic = new Map<string, number | null>();

  constructor(private readonly topics: ReadonlyMap<string, ReadTopic>, subscribedIds: readonly string[]) {
    for (const id of subscribedIds) {
      const topic = topics.get(id);
      if (topic) this.byTopic.set(topic.name, topic.wholeLag);
    }
  }

  addOffset(topicId: string, index: number, offset: number): void {
    const topic = this.topics.get(topicId);
    if (!topic) return;
    const [lag, bounds] = [this.byTopic.getOrInsert(topic.name, topic.wholeLag), topic.bounds[index]];
    this.byTopic.set(topic.name, lag === null || !bounds ? null : lag - lagOf(0, bounds)! + lagOf(offset, bounds)!);
  }
}

/** The ids of the topics to which a group's members subscribe, as far as the coordinator can tell. */
export function subscribedIdsOf(image: Image, shard: GroupShard, groupId: string): string[] {
  const group = shard.group(groupId);
  const mayRead = group?.members().length ? group.subscription() : undefined;
  // No topic has the empty name, so only a subscription that could not be parsed includes it.
  if (!mayRead || mayRead("")) return [];
  return image.topics.values().filter(({ name }) => mayRead(name)).map(({ id }) => id).toArray();
}

/** Those that a group of the shard reads, with repeats. */
export function* topicIdsReadIn(image: Image, shard: GroupShard): Generator<string> {
  for (const { topicId } of shard.offsets.partitions()) yield topicId;
  for (const { topicId } of shard.managers.share.states.partitions()) yield topicId;
  for (const groupId of shard.groupIds()) yield* subscribedIdsOf(image, shard, groupId);
}

/** Gives each group of a shard with its lag by topic name, in those of `topics` that it reads. */
export async function forEachGroupLag(
  clock: Clock,
  image: Image,
  shard: GroupShard,
  topics: ReadonlyMap<string, ReadTopic>,
  visit: (groupId: string, lags: ReadonlyMap<string, number | null>) => void,
): Promise<void> {
  let work = 0;
  for (const groupId of shard.groupIds()) {
    const lags = new GroupLags(topics, subscribedIdsOf(image, shard, groupId));
    shard.offsets.forEachCommitted(groupId, ({ id }, partition, offset) => {
      work++;
      lags.addOffset(id, partition, offset);
    });
    for (const { topicId, index, offset, settledCount } of shard.managers.share.states.positionsOf(groupId)) {
      work++;
      lags.addOffset(topicId, index, offset + settledCount);
    }
    visit(groupId, lags.byTopic);
    if ((work += GROUP_WORK) < SLICE_WORK) continue;
    work = 0;
    await sleep(clock, 0);
  }
}
