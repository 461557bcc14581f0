import { sleep } from "../../host/async.ts";
import type { Clock } from "../../host/mod.ts";
import type { GroupShard } from "../coordinators/groups/shard.ts";
import type { TopicIdPartition } from "../metadata/commands.ts";
import { countOffsets } from "../partitions/offset_gap.ts";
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

/** Those in which a group of the shard has an offset, with repeats. */
export function* partitionsReadIn({ offsets, managers }: GroupShard): Generator<TopicIdPartition> {
  yield* offsets.partitions();
  yield* managers.share.states.partitions();
}

/** Gives each group of a shard with its lag by topic name, in the topics that `bounds` has. */
export async function forEachGroupLag(
  clock: Clock,
  shard: GroupShard,
  bounds: BoundsByTopic,
  visit: (groupId: string, lags: ReadonlyMap<string, number | null>) => void,
): Promise<void> {
  let work = 0;
  for (const groupId of shard.groupIds()) {
    const lags = new Map<string, number | null>();
    const add = ({ name, id }: { name: string; id: string }, partition: number, offset: number) => {
      work++;
      const ofTopic = bounds.get(id);
      if (ofTopic) lags.set(name, addLags(lags.getOrInsert(name, 0), lagOf(offset, ofTopic[partition])));
    };
    shard.offsets.forEachCommitted(groupId, add);
    for (const { topic, topicId, index, offset, settledCount } of shard.managers.share.states.positionsOf(groupId)) {
      add({ name: topic, id: topicId }, index, offset + settledCount);
    }
    visit(groupId, lags);
    if ((work += GROUP_WORK) < SLICE_WORK) continue;
    work = 0;
    await sleep(clock, 0);
  }
}
