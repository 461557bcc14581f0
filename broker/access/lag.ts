import { keyOf } from "../metadata/commands.ts";
import { countOffsets } from "../partitions/offset_gap.ts";
import type { Router } from "./router.ts";
import type { GroupSummary } from "./groups.ts";

export type Lagging = GroupSummary["offsets"][number] & {
  /** Both are null while the partition has no leader. */
  readonly endOffset: number | null;
  readonly lag: number | null;
};

/** For each group, how far it is behind in each partition. Records that retention has removed do not count. */
export async function lagsOf(router: Router, groups: readonly GroupSummary[]): Promise<Lagging[][]> {
  const refs = groups.flatMap(({ offsets }) => offsets).map(({ topicId, index }) => ({ topicId, index }));
  const partitions = new Map(refs.map((ref) => [keyOf(ref), ref]));
  const found = await router.survey({ partitions: [...partitions.values()] });
  const extents = new Map(Array.from(partitions.keys(), (key, at) => [key, found[at]]));
  return groups.map(({ offsets }) =>
    offsets.map((position) => {
      const extent = extents.get(keyOf(position));
      const lag = extent
        ? countOffsets(Math.max(position.offset, extent.startOffset), extent.highWatermark, extent.gap)
        : null;
      return { ...position, endOffset: extent?.highWatermark ?? null, lag };
    }).sort((a, b) => a.topic.localeCompare(b.topic) || a.index - b.index)
  );
}
