/** Finds and checks offsets in partitions that any node may lead. */
import { ErrorCode, KafkaError } from "../../protocol/errors.ts";
import type { Metadata } from "../cluster/metadata.ts";
import type { Position } from "../coordinators/groups/http_readers.ts";
import type { TopicIdPartition } from "../metadata/commands.ts";
import type { Router } from "./router.ts";

/** A partition's start, its end, or the first record at or after a timestamp. */
export type OffsetSpec = "earliest" | "latest" | number;

export async function positionsAt(
  { router }: { readonly router: Router },
  partitions: readonly TopicIdPartition[],
  spec: OffsetSpec,
): Promise<Position[]> {
  const bounds = await router.listAllOffsets({ partitions, timestamp: typeof spec === "number" ? spec : undefined });
  return partitions.map(({ topicId, index }, at) => (
    { topicId, index, offset: spec === "earliest" ? bounds[at].startOffset : bounds[at].offsetAtTime }
  ));
}

/** Refuses an offset past the high watermark, since a group that committed one could read nothing until it was reset. */
export async function checkNotBeyondEnd(
  { router, metadata }: { readonly router: Router; readonly metadata: Metadata },
  positions: readonly Position[],
): Promise<void> {
  // A partition without a leader is not checked, since a commit needs only the coordinator.
  const seen = await router.listOffsets({ partitions: positions });
  const suspects = positions.filter(({ offset }, at) => offset > (seen[at]?.highWatermark ?? Infinity));
  const bounds = await router.listOffsets({ partitions: suspects, confirmsEnd: true });
  for (const [at, { topicId, index, offset }] of suspects.entries()) {
    const end = bounds[at]?.highWatermark ?? Infinity;
    if (offset <= end) continue;
    const topic = metadata.image.topicsById.get(topicId)?.name;
    throw new KafkaError(
      ErrorCode.OffsetOutOfRange,
      `Offset ${offset} is out of range: ${topic}-${index} ends at ${end}`,
    );
  }
}
