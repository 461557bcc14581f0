/** Follows the outline of zstd frames (RFC 8878, section 3.1.1), without decoding them. */
import { MalformedError, Reader } from "../reader.ts";

const MAGIC = 0x28b52ffd;
const HAS_CHECKSUM = 0x04;
const RUN_LENGTH_BLOCK = 1;

/** Throws `MalformedError` unless `bytes` is one or more whole frames. Returns the widest window that any asks for. */
export function expectWholeZstdFrames(bytes: Uint8Array): number {
  const reader = new Reader(bytes);
  let widest = 0;
  do widest = Math.max(widest, skipFrame(reader)); while (reader.remaining > 0);
  return widest;
}

/** Returns the size of its window, which for a single segment is that of its content. */
function skipFrame(reader: Reader): number {
  if (reader.int32() !== MAGIC) throw new MalformedError("the data is not a zstd frame");
  const descriptor = reader.int8() & 0xff;
  const singleSegment = descriptor >> 5 & 1;
  const window = singleSegment ? undefined : reader.int8() & 0xff;
  const dictionaryIdBytes = [0, 1, 2, 4][descriptor & 3];
  const contentSizeBytes = [singleSegment, 2, 4, 8][descriptor >> 6];
  reader.skip(dictionaryIdBytes);
  const contentSize = reader.view(contentSizeBytes).reduceRight((high, byte) => high * 256 + byte, 0);
  for (let isLast = false; !isLast;) {
    const at = reader.skip(3);
    const header = reader.source[at] | reader.source[at + 1] << 8 | reader.source[at + 2] << 16;
    isLast = (header & 1) === 1;
    reader.skip((header >> 1 & 3) === RUN_LENGTH_BLOCK ? 1 : header >> 3);
  }
  if (descriptor & HAS_CHECKSUM) reader.skip(4);
  return window === undefined ? contentSize : 2 ** (10 + (window >> 3)) * (1 + (window & 7) / 8);
}
