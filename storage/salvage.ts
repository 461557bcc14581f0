import type { Disk } from "../host/mod.ts";
import { offsetsIn } from "./file_names.ts";
import { findNextBatch } from "./resync.ts";
import { Segment } from "./segment.ts";

/**
 * For a log that has lost its recovery point: the offset after its last good batch. Any of them may have been
 * acknowledged, so none may be taken for part of a torn tail, and all are synced.
 */
export async function salvageEnd(disk: Disk, directory: string): Promise<number> {
  let endOffset = 0;
  for (const baseOffset of offsetsIn(disk.list(directory), "log")) {
    using segment = await Segment.open(disk, directory, baseOffset, Infinity);
    const { size } = segment.file;
    endOffset = Math.max(endOffset, segment.end.offset);
    for (const cursor = segment.scan(segment.size, size); cursor.position < size;) {
      const header = await cursor.header();
      if (header && header.baseOffset >= endOffset && await cursor.checkedOutline(header)) {
        endOffset = header.nextOffset;
        cursor.skip(header);
      } else {
        const next = await findNextBatch(segment, cursor.position, size, { from: endOffset, to: Infinity });
        cursor.position = next?.position ?? size;
      }
    }
    await segment.file.sync();
  }
  return endOffset;
}
