/** What a consumer may see of the batches that a fetch has brought. */
import { batchesIn, hasValidCrc, readBatchHeader } from "../batch.ts";
import { ErrorCode, KafkaError } from "../errors.ts";
import { readMarker } from "../marker.ts";
import { MalformedError } from "../reader.ts";
import { recordsIn, type StoredRecord } from "../records.ts";
import { nameOf, type Position } from "./partitions.ts";

const MAX_EXPANDED_BYTES = 256 * 1024 * 1024;

export interface Aborted {
  readonly producerId: number;
  readonly firstOffset: number;
}

/** The offset after the last whole batch. */
export function offsetAfter(bytes: Uint8Array, { offset }: Position): number {
  return batchesIn(bytes).reduce((next, batch) => Math.max(next, readBatchHeader(batch).nextOffset), offset);
}

/** The records from `from` on, without markers and aborted transactions. Decompresses one batch at a time. */
export function* visibleRecords(
  bytes: Uint8Array,
  from: Position,
  aborted: readonly Aborted[],
): Generator<StoredRecord> {
  const upcoming = aborted.toSorted((a, b) => b.firstOffset - a.firstOffset);
  const aborting = new Set<number>();
  for (const batch of batchesIn(bytes)) {
    const header = readBatchHeader(batch);
    try {
      if (!hasValidCrc(batch)) throw new MalformedError("its checksum is wrong");
      while ((upcoming.at(-1)?.firstOffset ?? Infinity) < header.nextOffset) aborting.add(upcoming.pop()!.producerId);
      if (readMarker(batch, header)?.isCommit === false) aborting.delete(header.producerId);
      if (header.control || (header.transactional && aborting.has(header.producerId))) continue;
      for (const record of recordsIn(batch, MAX_EXPANDED_BYTES)) if (record.offset >= from.offset) yield record;
    } catch (cause) {
      if (!(cause instanceof MalformedError)) throw cause;
      const place = `The batch at offset ${header.baseOffset} of ${nameOf(from)}`;
      const message = `${place} is unreadable: ${cause.message}; the next is at offset ${header.nextOffset}`;
      throw new KafkaError(ErrorCode.CorruptMessage, message, { cause });
    }
  }
}
