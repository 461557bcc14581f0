import { type GroupConfig, resetDurationMs } from "../../metadata/group_config.ts";
import type { Partition } from "../../partitions/partition.ts";
import { Isolation } from "../../partitions/partition_reader.ts";

export type OffsetReset = GroupConfig["share.auto.offset.reset"];

export function isolationOf(config: GroupConfig): Isolation {
  return config["share.isolation.level"] === "read_committed" ? Isolation.ReadCommitted : Isolation.ReadUncommitted;
}

/** Where a group starts in a partition that it has never read. */
export async function firstOffsetFor(partition: Partition, reset: OffsetReset, nowMs: number): Promise<number> {
  if (reset === "earliest") return partition.startOffset;
  // A new leader's high watermark may be too low for a moment.
  if (!partition.isWatermarkCurrent) throw partition.notLeader();
  // Taken before the search, so that what arrives during it is not passed over.
  const { highWatermark } = partition;
  const durationMs = resetDurationMs(reset);
  if (durationMs === undefined) return highWatermark;
  const found = await partition.reader.findRecord(Math.max(0, nowMs - durationMs), Isolation.ReadUncommitted);
  return found?.offset ?? highWatermark;
}
