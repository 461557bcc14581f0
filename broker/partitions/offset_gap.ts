import { stampBatch } from "../../protocol/batch.ts";
import { emptyBatches } from "../../protocol/filter_batch.ts";
import { encodeMarker } from "../../protocol/marker.ts";
import type { OffsetRange } from "../../storage/batch_walk.ts";
import type { Log } from "../../storage/log.ts";

/**
 * Brings a new leader's log up to the end of a gap, with batches that hold no record. A consumer that is anywhere in the
 * gap then reads on to the first new record. Were its offset out of range, it might reset to the end and miss some.
 */
export function fillGap(log: Log, endOffset: number, leaderEpoch: number): void {
  if (log.endOffset >= endOffset) return;
  // Abort the open transactions. Their markers may be lost, and a producer's next marker must not commit them.
  for (const producerId of [...log.transactions.open.keys()]) {
    const { epoch: producerEpoch = 0, lastMarker } = log.producers.get(producerId) ?? {};
    const marker = { producerId, producerEpoch, isCommit: false, coordinatorEpoch: lastMarker?.coordinatorEpoch ?? 0 };
    const batch = encodeMarker(marker, log.storage.host.clock.wallMs());
    stampBatch(batch, log.endOffset, leaderEpoch);
    log.append(batch);
  }
  for (const batch of emptyBatches(log.endOffset, endOffset, leaderEpoch)) log.append(batch);
}

/** How many offsets of a range lie outside the gap, and so may hold a record. */
export function countOffsets(offset: number, endOffset: number, gap: OffsetRange | undefined): number {
  const skipped = gap ? Math.min(endOffset, gap.endOffset) - Math.max(offset, gap.offset) : 0;
  return Math.max(0, endOffset - offset - Math.max(0, skipped));
}
