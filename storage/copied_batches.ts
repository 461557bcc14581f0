/** The second step of copying a log: a stretch of it becomes the batches that carry on from a local log's end. */
import { batchesIn, hasValidCrc, isPlausible, readBatchHeader } from "../protocol/batch.ts";
import { batchesFrom, type Stretch } from "../protocol/client/stretch.ts";
import { ErrorCode, KafkaError } from "../protocol/errors.ts";
import { emptyBatches } from "../protocol/filter_batch.ts";

/**
 * Leaves out what lies below `endOffset`, so a stretch may be stored twice, and fills gaps with empty batches, since a gap
 * in a log means damage. The caller stamps its leader epoch on each. Throws a `KafkaError`.
 */
export function* batchesToAppend({ offset, nextOffset, bytes }: Stretch, endOffset: number): Generator<Uint8Array> {
  if (offset > endOffset) {
    throw new KafkaError(ErrorCode.OffsetOutOfRange, `The copy ends at offset ${endOffset}, before ${offset}`);
  }
  let unreadBytes = bytes.length;
  for (const batch of batchesIn(bytes)) {
    const header = readBatchHeader(batch);
    // Other negative ids may hold an idempotency key, which only its user's own request may bring.
    const isPlain = !header.control && !header.transactional && header.producerId === -1;
    if (!isPlausible(header) || !isPlain || header.nextOffset > nextOffset || !hasValidCrc(batch)) break;
    unreadBytes -= batch.length;
    if (header.nextOffset <= endOffset) continue;
    const parts = header.baseOffset >= endOffset ? [batch] : batchesFrom(batch, header, endOffset);
    for (const part of parts) {
      const { baseOffset, nextOffset } = part === batch ? header : readBatchHeader(part);
      yield* emptyBatches(endOffset, baseOffset, 0);
      yield part;
      endOffset = nextOffset;
    }
  }
  if (unreadBytes > 0) {
    throw new KafkaError(ErrorCode.InvalidRecord, `The batch to copy after offset ${endOffset} is not whole and plain`);
  }
  yield* emptyBatches(endOffset, nextOffset, 0);
}
