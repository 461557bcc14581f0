import { type FileSlice, messageOf } from "../../../host/mod.ts";
import { BATCH_HEADER_BYTES, type BatchHeader, readBatchHeader } from "../../../protocol/batch.ts";
import { ErrorCode, KafkaError } from "../../../protocol/errors.ts";
import { abortedBy } from "../../../storage/aborted.ts";
import type { OffsetRange } from "../../../storage/batch_walk.ts";
import type { Partition } from "../../partitions/partition.ts";
import type { Visible } from "../../partitions/partition_reader.ts";

const CHUNK_BYTES = 16 * 1024;

/**
 * The offsets of a read from `offset` that hold nothing for a share consumer: markers, aborted records, and what compaction
 * or a loss has left between batches. Holes inside a batch are for the consumer to report, since only it decompresses.
 */
export async function findUndeliverable(
  { log, name }: Partition,
  offset: number,
  batches: Visible,
): Promise<OffsetRange[]> {
  const { slice, nextOffset, recordCount = 0, aborted = [] } = batches;
  // The count includes the first batch's records before `offset`, which could make up for a hole.
  const hasNoHoles = offset >= log.marks.sparseBelow && recordCount >= nextOffset - offset;
  if (log.transactions.isUnused && aborted.length === 0 && hasNoHoles) return [];
  const isAborted = abortedBy(aborted);
  const ranges: OffsetRange[] = [];
  for await (const header of headersIn(slice, name)) {
    if (header.control || header.recordCount === 0 || isAborted(header)) continue;
    if (header.baseOffset > offset) ranges.push({ offset, endOffset: header.baseOffset });
    offset = header.nextOffset;
  }
  if (nextOffset > offset) ranges.push({ offset, endOffset: nextOffset });
  return ranges;
}

async function* headersIn(slice: FileSlice, partitionName: string): AsyncGenerator<BatchHeader> {
  const buffer = new Uint8Array(Math.min(CHUNK_BYTES, slice.length));
  for (let position = 0; position < slice.length;) {
    const chunk = buffer.subarray(0, slice.length - position);
    await slice.read(chunk, position).catch((error) => {
      throw new KafkaError(ErrorCode.KafkaStorageError, `Cannot read ${partitionName}: ${messageOf(error)}`);
    });
    let at = 0;
    do {
      const header = readBatchHeader(chunk, at);
      yield header;
      at += Math.max(header.size, BATCH_HEADER_BYTES);
    } while (at + BATCH_HEADER_BYTES <= chunk.length);
    position += at;
  }
}
