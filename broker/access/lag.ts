import { keyOf } from "../metadata/commands.ts";
import { countOffsets } from "../partitions/offset_gap.ts";
import type { Router } from "./router.ts";
import type { GroupSummary } from "./groups.ts";

export type PartitionLag = GroupSummary["offsets"][number] & {
  /** Both are null while the partition has no leader. */
  readonly endOffset: number | null;
  readonly lag: number | null;
};

/** For each group, how far it is behind in each partition. Records that retention has removed do not count. */
export async function lagsOf(router: Router, groups: readonly GroupSummary[]): Promise<PartitionLag[][]> {
  const committed = groups.flatMap(({ offsets }) => offsets).map(({ topicId, index }) => ({ topicId, index }));
  const partitions = new Map(committed.map((partition) => [keyOf(partition), partition]));
  const found = await router.listOffsets({ partitions: [...partitions.values()] });
  const boundsByKey = new Map(Array.from(partitions.keys(), (key, at) => [key, found[at]]));
  return groups.map(({ offsets }) =>
    offsets.map((position) => {
      const bounds = boundsByKey.get(keyOf(position));
      const lag = bounds
        ? countOffsets(Math.max(position.offset, bounds.startOffset), bounds.highWatermark, bounds.gap)
        : null;
      return { ...position, endOffset: bounds?.highWatermark ?? null, lag };
    }).sort((a, b) => a.topic.localeCompare(b.topic) || a.index - b.index)
  );
}
