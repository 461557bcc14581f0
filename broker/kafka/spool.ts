/**
 * A huge request is kept in a file until all of it has arrived, so that a client which never finishes it holds no
 * memory.
 */
import { type Connection, type Disk, messageOf } from "../../host/mod.ts";
import { FrameReader, type Loan } from "../../protocol/frames.ts";
import { type Borrower, MAX_UNSPOOLED_BYTES } from "../base/request_memory.ts";
import type { Services } from "../services.ts";

const CHUNK_BYTES = 256 * 1024;

export class SpoolError extends Error {
  override name = "SpoolError";
}

/** Cuts a client's stream into requests, within the node's bounds on memory. */
export function requestFrames(
  connection: Connection,
  maxBytes: number,
  borrower: Borrower,
  services: Services,
): FrameReader {
  let unfilled: Loan | undefined;
  // The first read into a buffer of the frame's exact size asks for just the rest of that frame.
  const read = (into: Uint8Array) => {
    const loan = unfilled;
    unfilled = undefined;
    return loan ? fillThroughFile(connection, into, loan, services) : connection.read(into);
  };
  const lend = (bytes: number) =>
    bytes <= MAX_UNSPOOLED_BYTES
      ? services.requestMemory.lend(bytes, borrower)
      : services.requestMemory.lendForSpool(bytes, borrower).then((loan) => unfilled = loan);
  return new FrameReader({ read } as Connection, maxBytes, lend);
}

/** Gives back the space of a request that a crash cut short. */
export function emptySpool(services: Services): void {
  const { disk, path } = spoolOf(services);
  if (disk.exists(path)) disk.create(path)[Symbol.dispose]();
}

/** Fills all of `into`, or returns 0 if the connection ends first. The file is never synced, and seldom reaches the disk. */
async function fillThroughFile(
  connection: Connection,
  into: Uint8Array,
  loan: Loan,
  services: Services,
): Promise<number> {
  const { disk, path } = spoolOf(services);
  const chunk = into.subarray(0, CHUNK_BYTES);
  try {
    await using cleanup = new AsyncDisposableStack();
    cleanup.defer(() => disk.remove(path));
    const file = cleanup.use(disk.create(path));
    while (file.size < into.length) {
      const count = await connection.read(chunk.subarray(0, into.length - file.size));
      if (count === 0) return 0;
      file.write(chunk.subarray(0, count), file.size);
      loan.progressed();
    }
    return await file.read(into, 0);
  } catch (cause) {
    throw new SpoolError(`its request is too large for memory, and ${path} failed: ${messageOf(cause)}`, { cause });
  }
}

function spoolOf({ host: { disk }, config }: Services): { disk: Disk; path: string } {
  return { disk, path: `${config.dataDir}/request.spool` };
}
