import type { DiskFile } from "../host/mod.ts";
import { At, BATCH_HEADER_BYTES, BATCH_MAGIC, isPlausible, readBatchHeader } from "../protocol/batch.ts";
import type { Segment } from "./segment.ts";

const CHUNK_BYTES = 64 * 1024;

/**
 * Finds the first good batch after damage, or returns undefined. A record may itself hold a batch, so a candidate must
 * also fit the offsets in which the damage lies, and be followed by the end or by another header.
 */
export async function findNextBatch(
  segment: Pick<Segment, "scan"> & { readonly file: Pick<DiskFile, "read"> },
  damagedPosition: number,
  endPosition: number,
  offsets: { readonly from: number; readonly to: number },
): Promise<{ position: number; offset: number } | undefined> {
  const chunk = new Uint8Array(CHUNK_BYTES + BATCH_HEADER_BYTES);
  for (let start = damagedPosition + 1; start < endPosition; start += CHUNK_BYTES) {
    const length = Math.min(await segment.file.read(chunk, start), endPosition - start);
    for (let at = 0; at < CHUNK_BYTES && at + BATCH_HEADER_BYTES <= length; at++) {
      if (chunk[at + At.magic] !== BATCH_MAGIC) continue;
      const header = readBatchHeader(chunk, at);
      const position = start + at;
      const fits = header.baseOffset >= offsets.from && header.nextOffset <= offsets.to;
      if (!isPlausible(header) || !fits || position + header.size > endPosition) continue;
      const cursor = segment.scan(position, endPosition);
      if (!await cursor.checkedOutline(header)) continue;
      cursor.skip(header);
      const isFollowed = cursor.position === endPosition || header.nextOffset === offsets.to ||
        ((await cursor.header())?.baseOffset ?? -1) >= header.nextOffset;
      if (isFollowed) return { position, offset: header.baseOffset };
    }
  }
  return undefined;
}
