/** Goes through a segment file by itself, without the indexes and checkpoints beside it. */
import { open } from "node:fs/promises";
import { basename } from "node:path";
import { type BatchHeader, hasValidCrc } from "../../protocol/batch.ts";
import { MalformedError } from "../../protocol/reader.ts";
import { walkRecords } from "../../protocol/records.ts";
import { BatchCursor } from "../../storage/batch_cursor.ts";
import { offsetsIn } from "../../storage/file_names.ts";
import { findNextBatch } from "../../storage/resync.ts";

const READ_AHEAD_BYTES = 1024 * 1024;
const MAX_EXPANDED_BYTES = 256 * 1024 * 1024;

export type Piece =
  | { readonly kind: "batch"; readonly position: number; readonly header: BatchHeader; readonly batch: Uint8Array }
  | { readonly kind: "damage"; readonly position: number; readonly size: number; readonly problem: string };

export async function* piecesOf(path: string): AsyncGenerator<Piece> {
  await using handle = await open(path); // The host would open it for writing.
  const { size } = await handle.stat();
  const file = {
    read: async (into: Uint8Array, at: number) => (await handle.read(into, 0, into.length, at)).bytesRead,
  };
  const scan = (position: number, end: number) => new BatchCursor(file, position, end, READ_AHEAD_BYTES);
  let [offset = 0] = offsetsIn([basename(path)], "log");

  for (const cursor = scan(0, size); cursor.position < size;) {
    const { position } = cursor;
    const header = await cursor.header();
    const batch = header && await cursor.batch(header);
    if (batch && hasValidCrc(batch)) {
      const problem = header.baseOffset < offset
        ? `the batch starts at offset ${header.baseOffset}, where at least ${offset} was due`
        : flawInRecords(batch, header);
      yield problem
        ? { kind: "damage", position, size: header.size, problem }
        : { kind: "batch", position, header, batch };
      offset = header.nextOffset;
      cursor.skip(header);
    } else {
      const next = await findNextBatch({ file, scan }, position, size, { from: offset, to: Infinity });
      cursor.position = next?.position ?? size;
      const problem = batch
        ? "the checksum is wrong"
        : next
        ? "no batch starts here"
        : "no whole batch is left in the file";
      yield { kind: "damage", position, size: cursor.position - position, problem };
    }
  }
}

function flawInRecords(batch: Uint8Array, { baseOffset, nextOffset }: BatchHeader): string | undefined {
  let due = baseOffset;
  try {
    for (const { offset } of walkRecords(batch, MAX_EXPANDED_BYTES)) {
      if (offset < due || offset >= nextOffset) return `the record at offset ${offset} is out of order`;
      due = offset + 1;
    }
  } catch (error) {
    if (!(error instanceof MalformedError)) throw error;
    return error.message;
  }
}
