/** A source that was cut, restored or made anew differs from its copy at the end, so the last record is enough to compare. */
import { createHash } from "node:crypto";
import { encodeBatch, type StoredRecord } from "../records.ts";

/** Stands for a record, however it is batched and compressed. */
export interface RecordMark {
  readonly offset: number;
  readonly digest: string;
}

export function markOf(record: StoredRecord): RecordMark {
  return { offset: record.offset, digest: createHash("sha256").update(encodeBatch([record])).digest("base64") };
}

export function isMarked(record: StoredRecord, { offset, digest }: RecordMark): boolean {
  return record.offset === offset && markOf(record).digest === digest;
}

/** The last that `read` yields. Looks further and further back, since a copy may end in a long gap. */
export async function lastBetween<Item>(
  start: number,
  end: number,
  read: (from: number, to: number) => AsyncIterable<Item>,
): Promise<Item | undefined> {
  let last: Item | undefined;
  for (let to = end, step = 1; !last && to > start; to -= step, step *= 2) {
    for await (last of read(Math.max(start, to - step), to));
  }
  return last;
}
