/** Puts a valid batch into another codec. Its records stay as they are, byte for byte, and so does the rest of its header. */
import { BATCH_HEADER_BYTES, readBatchHeader, stampCodecAndLength } from "./batch.ts";
import { Codec, compressInSteps, type Compression, decompress, encoderOutput, stepBytesOf } from "./compression/mod.ts";
import { free } from "./writer.ts";

/** Whether records of this size take no more than some milliseconds. */
export function isQuickToCompress(recordBytes: number, compression: Compression): boolean {
  return recordBytes <= stepBytesOf(compression);
}

/** For records that are quick to compress. The result is valid until anything else is compressed. */
export function recompressAtOnce(batch: Uint8Array, records: Uint8Array, compression: Compression): Uint8Array {
  const output = encoderOutput(BATCH_HEADER_BYTES + records.length);
  output.append(batch.subarray(0, BATCH_HEADER_BYTES));
  compressInSteps(records, output, compression, Infinity).next();
  return stampCodecAndLength(output.bytes.subarray(0, output.length), compression.codec);
}

/**
 * Pauses every few milliseconds, when other batches may be worked on. `recordBytes` is the size of the records once
 * decompressed. Gives up, and returns undefined, as soon as the result is over `maxBytes`.
 */
export function* recompressInSteps(
  batch: Uint8Array,
  recordBytes: number,
  compression: Compression,
  maxBytes: number,
): Generator<void, Uint8Array | undefined> {
  const { codec } = readBatchHeader(batch);
  // The limit is halved for zstd with a wide window.
  const records = decompress(codec, batch.subarray(BATCH_HEADER_BYTES), 2 * recordBytes);
  const output = encoderOutput(BATCH_HEADER_BYTES + recordBytes, { isShared: false });
  try {
    output.append(batch.subarray(0, BATCH_HEADER_BYTES));
    for (const _ of compressInSteps(records, output, compression, stepBytesOf(compression))) {
      if (output.length > maxBytes) break;
      yield;
    }
    if (output.length <= maxBytes) {
      return stampCodecAndLength(output.bytes.subarray(0, output.length), compression.codec);
    }
    output.release();
  } finally {
    if (codec !== Codec.None) free(records);
  }
}
