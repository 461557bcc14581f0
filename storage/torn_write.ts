/**
 * Tells a write that a power cut interrupted from one that was completed, and so perhaps acknowledged, and damaged later.
 * A disk writes whole sectors, so an interrupted write leaves a file that is too short, or a sector that is still blank.
 */
import { At, BATCH_HEADER_BYTES, crcOf, hasValidCrc, isPlausible, readBatchHeader } from "../protocol/batch.ts";
import { findFlippedByte } from "../protocol/crc32c.ts";
import { setInt64 } from "../protocol/writer.ts";
import type { Segment } from "./segment.ts";

const SECTOR_BYTES = 512;
/** What space reads as before it is written: zeros from a file system, and ones from erased flash. */
const BLANK_BYTES = [0x00, 0xff];

/** Judges the bad batch at the segment's end. `nextPosition` is that of the next good one, or the file's size. */
export async function isTornWrite(segment: Segment, nextPosition: number): Promise<boolean> {
  const { file, end: { offset, position } } = segment;
  if (file.size - position < BATCH_HEADER_BYTES) return true;
  const read = async (length: number) => {
    const bytes = new Uint8Array(length);
    await file.read(bytes, position);
    return bytes;
  };
  let batch = await read(Math.max(BATCH_HEADER_BYTES, nextPosition - position));
  // The CRC does not cover the length, so if it holds up to the next batch, that is where this one ends.
  if (!hasValidCrc(batch)) {
    const header = readBatchHeader(batch);
    if (isPlausible(header) && position + header.size > file.size) return true;
    batch = await read(isPlausible(header) ? header.size : BATCH_HEADER_BYTES);
  }

  // Records may be blank themselves, so a blank sector counts only if it is where the batch may be wrong.
  const [from, to] = suspectRange(batch);
  for (let start = 0, end; start < to; start = end) {
    end = start + SECTOR_BYTES - (position + start) % SECTOR_BYTES;
    const part = batch.subarray(start, end);
    if (end > from && isBlank(part, start) && !(start === 0 && beginsOffset(part, offset))) return true;
  }
  return false;
}

/** The bytes of a bad batch among which it differs from what was written, as closely as its CRC tells. */
function suspectRange(batch: Uint8Array): [from: number, to: number] {
  if (hasValidCrc(batch)) return [0, At.crc];
  const flipped = findFlippedByte(batch.subarray(At.attributes), crcOf(batch));
  if (flipped === undefined) return [0, batch.length];
  return flipped < 0 ? [At.crc, At.attributes] : [At.attributes + flipped, At.attributes + flipped + 1];
}

/** `part` lies `start` bytes into a batch. The epoch does not count, since it may have had a write of its own. */
function isBlank(part: Uint8Array, start: number): boolean {
  const isOfEpoch = (i: number) => start + i >= At.leaderEpoch && start + i < At.magic;
  return BLANK_BYTES.some((blank) => part.every((byte, i) => byte === blank || isOfEpoch(i)));
}

/** A batch starts with its offset, whose first bytes are rightly zero. */
function beginsOffset(bytes: Uint8Array, offset: number): boolean {
  const expected = new Uint8Array(At.length);
  setInt64(expected, 0, offset);
  return bytes.every((byte, i) => byte === expected[i]);
}
