/**
 * A sender publishes its positions only now and then. If it fails, its successor finds that the remote has more, but cannot
 * compare what has been deleted meanwhile, and a site that went back in time may have had other records there. So a deletion
 * leaves a digest of the batches that it takes beyond the published position, to be looked for among the remote's fingerprints.
 */
import { batchesIn, readBatchHeader } from "../../protocol/batch.ts";
import { ignoreRefusal } from "../../protocol/errors.ts";
import type { TopicIdPartition } from "../metadata/commands.ts";
import type { DeletedRun } from "../metadata/records.ts";
import { isForwarded, publishedOffsetOf } from "../metadata/uplink_scope.ts";
import type { UplinkContext } from "./context.ts";
import { digestOf, fingerprintOfBatch, hasRun } from "./fingerprints.ts";
import type { StoredProgress } from "./progress.ts";

/** A larger deletion leaves no digest, so that clearing a backlog stays quick. */
const MAX_DIGESTED_BYTES = 4 * 1024 * 1024;
const READ_BYTES = 512 * 1024;

type Range = Pick<DeletedRun, "offset" | "endOffset">;

/** For a deletion that is about to happen. Undefined if it needs no digest, or if the records are too many, hidden or damaged. */
export async function describeDeletion(
  { metadata: { image }, router }: Pick<UplinkContext, "metadata" | "router">,
  topic: string,
  partition: TopicIdPartition,
  { offset: startOffset, endOffset }: Range,
): Promise<DeletedRun | undefined> {
  const firstOffset = Math.max(startOffset, publishedOffsetOf(image, partition));
  if (firstOffset >= endOffset || !isForwarded(image, topic)) return undefined;
  const fingerprints: string[] = [];
  let recordsEndOffset = firstOffset;
  for (let offset = firstOffset, limitBytes = MAX_DIGESTED_BYTES; offset < endOffset;) {
    const request = { ...partition, offset, maxBytes: READ_BYTES, limitBytes, enoughOffset: endOffset };
    const read = await router.readOnce(request).catch(ignoreRefusal);
    if (!read || read.nextOffset === offset) return undefined;
    for (const batch of batchesIn(read.bytes)) {
      const { baseOffset, nextOffset, recordCount } = readBatchHeader(batch);
      if (baseOffset >= endOffset || recordCount === 0) continue;
      fingerprints.push(fingerprintOfBatch(batch));
      recordsEndOffset = Math.min(nextOffset, endOffset);
    }
    offset = read.nextOffset;
    limitBytes -= read.bytes.length;
  }
  const digest = digestOf(fingerprints);
  return { offset: firstOffset, endOffset, recordsEndOffset, batchCount: fingerprints.length, digest };
}

/** Moves an offset past deleted markers and aborted records, which would otherwise count as lost. */
export function pastDeletedMarkers(offset: number, deletedRuns: readonly DeletedRun[]): number {
  return deletedRuns.reduce((at, run) => run.recordsEndOffset <= at ? Math.max(at, run.endOffset) : at, offset);
}

/** Whether the remote is known to have been sent the very records that were removed from this range. */
export function wasForwarded(
  { offset, endOffset }: Range,
  deletedRuns: readonly DeletedRun[],
  { spans, chunks }: StoredProgress,
): boolean {
  // A removal may end within a batch, whose fingerprint then stands for records that were never sent.
  const hasHole = spans.values().some(({ followsRemoval, startOffset }) =>
    followsRemoval && offset < startOffset && startOffset <= endOffset
  );
  let provenOffset = offset;
  for (const run of deletedRuns) {
    const isNext = run.offset <= provenOffset && provenOffset < run.endOffset;
    if (isNext && hasRun(chunks.values(), run)) provenOffset = run.endOffset;
  }
  return provenOffset >= endOffset && !hasHole;
}
