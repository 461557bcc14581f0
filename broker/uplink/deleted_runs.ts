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

/** Moves an offset towards the log's start, past deleted markers and aborted records, which would otherwise count as lost. */
export function pastDeletedMarkers(offset: number, startOffset: number, runs: readonly DeletedRun[] = []): number {
  for (const { recordsEndOffset, endOffset } of runs) {
    if (recordsEndOffset <= offset) offset = Math.max(offset, Math.min(endOffset, startOffset));
  }
  return offset;
}

/** Whether the remote is known to have been sent the very batches that were removed from this range. */
export function wasForwarded(
  { offset, endOffset }: Range,
  chunks: StoredProgress["chunks"],
  runs: readonly DeletedRun[] = [],
): boolean {
  for (const run of runs) {
    if (run.offset <= offset && offset < run.endOffset && hasRun(chunks.values(), run)) offset = run.endOffset;
  }
  return offset >= endOffset;
}
