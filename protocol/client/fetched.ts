/** What a consumer may see of the batches that a fetch has brought. */
import { At, BATCH_MAGIC, batchesIn, type BatchHeader, hasValidCrc, isPlausible, readBatchHeader } from "../batch.ts";
import { ErrorCode, KafkaError } from "../errors.ts";
import { readMarker } from "../marker.ts";
import { MalformedError } from "../reader.ts";
import { BatchReader, recordsIn, type StoredRecord } from "../records.ts";
import { nameOf, type Position } from "./partitions.ts";

export const MAX_EXPANDED_BYTES = 256 * 1024 * 1024;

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
  for (const { batch, header, isVisible } of judgedBatches(bytes, from, aborted)) {
    if (!isVisible) continue;
    try {
      for (const reader = new BatchReader(batch, MAX_EXPANDED_BYTES); reader.advance();) {
        if (reader.offset >= from.offset) yield reader.record();
      }
    } catch (cause) {
      throw unreadable(header, nameOf(from), cause);
    }
  }
}

/** The record at that very offset, which may be a marker or an aborted one. */
export function recordAt(
  bytes: Uint8Array,
  at: Position,
  aborted: readonly Aborted[],
): { record: StoredRecord; isVisible: boolean } | undefined {
  for (const { batch, header, isVisible } of judgedBatches(bytes, at, aborted)) {
    if (header.baseOffset > at.offset) return;
    try {
      const record = recordsIn(batch, MAX_EXPANDED_BYTES).find(({ offset }) => offset === at.offset);
      if (record) return { record, isVisible };
    } catch (cause) {
      throw unreadable(header, nameOf(at), cause);
    }
  }
}

/** Checks each whole batch, and tells markers and aborted transactions from the rest. */
export function* judgedBatches(
  bytes: Uint8Array,
  from: Position,
  aborted: readonly Aborted[],
): Generator<{ batch: Uint8Array; header: BatchHeader; isVisible: boolean }> {
  // Such a message may be shorter than a batch's header. It would pass for one that is cut, and be fetched without end.
  if (bytes[At.magic] < BATCH_MAGIC) {
    const problem = `${nameOf(from)} has records in a format from before Kafka 0.11 at offset ${from.offset}`;
    throw new KafkaError(ErrorCode.CorruptMessage, problem);
  }
  const upcoming = aborted.toSorted((a, b) => b.firstOffset - a.firstOffset);
  const aborting = new Set<number>();
  for (const batch of batchesIn(bytes)) {
    const header = readBatchHeader(batch);
    try {
      if (!isPlausible(header)) throw new MalformedError("it is not a record batch of format 2");
      if (!hasValidCrc(batch)) throw new MalformedError("its checksum is wrong");
      while ((upcoming.at(-1)?.firstOffset ?? Infinity) < header.nextOffset) aborting.add(upcoming.pop()!.producerId);
      if (readMarker(batch, header)?.isCommit === false) aborting.delete(header.producerId);
    } catch (cause) {
      throw unreadable(header, nameOf(from), cause);
    }
    yield { batch, header, isVisible: !header.control && !(header.transactional && aborting.has(header.producerId)) };
  }
}

/** The error to throw for what went wrong while a batch was read. */
export function unreadable(header: BatchHeader, log: string, cause: unknown): unknown {
  if (!(cause instanceof MalformedError)) return cause;
  const place = `The batch at offset ${header.baseOffset} of ${log}`;
  const message = `${place} is unreadable: ${cause.message}; the next is at offset ${header.nextOffset}`;
  return new KafkaError(ErrorCode.CorruptMessage, message, { cause });
}
