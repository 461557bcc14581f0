/**
 * An oversized request is kept in a file until all of it has arrived, so that a client which never finishes it holds no
 * memory. One that memory can never hold is not kept at all.
 */
import { type Connection, type Disk, messageOf } from "../../host/mod.ts";
import { readRequest, readRequestHeader } from "../../protocol/api.ts";
import { ErrorCode, isRefusal } from "../../protocol/errors.ts";
import { FrameReader, freeLoan, type Loan } from "../../protocol/frames.ts";
import { produceApi } from "../../protocol/messages/produce.ts";
import { Reader } from "../../protocol/reader.ts";
import { free } from "../../protocol/writer.ts";
import type { Borrower, Reservation } from "../base/memory_lane.ts";
import type { Services } from "../services.ts";

const CHUNK_BYTES = 256 * 1024;
const PREFIX_BYTES = 4;
/** More than a Produce has around its one batch. */
const FRAMING_BYTES = 4096;

/** Shared by all connections, since nobody reads it. */
let discarded: Uint8Array | undefined;

export class SpoolError extends Error {
  override name = "SpoolError";
}

/** Cuts a client's stream into requests, within the node's bounds on memory. */
export function requestFrames(
  connection: Connection,
  maxBytes: number,
  borrower: Borrower,
  services: Services,
  onBorrow: () => void,
): FrameReader {
  const { requestMemory } = services;
  let oversized: OversizedRequest | undefined;
  // The first read into a buffer of the frame's exact size asks for just the rest of that frame.
  const read = (into: Uint8Array) => {
    const request = oversized;
    oversized = undefined;
    return request ? request.fill(into) : connection.read(into);
  };
  const lend = (bytes: number) => {
    onBorrow();
    return bytes <= requestMemory.maxLargeBytes
      ? requestMemory.lend(bytes, borrower)
      : (oversized = new OversizedRequest(bytes, connection, borrower, services)).loan;
  };
  return new FrameReader({ read } as Connection, maxBytes, lend, (bytes) => requestMemory.countRemainder(bytes));
}

/** Gives back the space of a request that a crash cut short. */
export function emptySpool(services: Services): void {
  const { disk, path } = spoolOf(services);
  if (disk.exists(path)) disk.create(path)[Symbol.dispose]();
}

class OversizedRequest {
  /** Its buffer has exactly the frame's size, and costs nothing until written. */
  readonly loan: Loan;
  #room?: Reservation;

  constructor(
    bytes: number,
    private readonly connection: Connection,
    private readonly borrower: Borrower,
    private readonly services: Services,
  ) {
    const buffer = new Uint8Array(bytes);
    const giveBack = () => {
      free(buffer);
      this.#room?.[Symbol.dispose]();
    };
    this.loan = { ...freeLoan(buffer), renew: () => false, [Symbol.dispose]: giveBack };
  }

  /** Receives the rest of the frame and returns its length, or 0 if the connection ends first. */
  fill(rest: Uint8Array): Promise<number> {
    const canFit = this.loan.buffer.length <= this.services.requestMemory.maxBatchBytes + FRAMING_BYTES;
    return canFit ? this.#fillThroughFile(rest) : this.#skipBatch(rest);
  }

  /** The file is never synced, and seldom reaches the disk. */
  async #fillThroughFile(rest: Uint8Array): Promise<number> {
    const { requestMemory } = this.services;
    const { disk, path } = spoolOf(this.services);
    using turn = await requestMemory.spool.reserve(CHUNK_BYTES, this.borrower);
    if (!turn) return 0;
    try {
      await using cleanup = new AsyncDisposableStack();
      cleanup.defer(() => disk.remove(path));
      const file = cleanup.use(disk.create(path));
      const isWhole = await this.#receive(rest.subarray(0, CHUNK_BYTES), rest.length, (chunk) => {
        file.write(chunk, file.size);
        turn.progressed();
      });
      if (!isWhole) return 0;
      turn.finish();
      this.#room = await requestMemory.reserve(this.loan.buffer.length, this.borrower);
      this.#room?.finish();
      return this.#room ? await file.read(rest, 0) : 0;
    } catch (cause) {
      if (isRefusal(cause, ErrorCode.NotEnoughReplicas)) {
        throw new SpoolError(`its request is oversized. ${messageOf(cause)}`);
      }
      throw new SpoolError(`its request is too large for memory, and ${path} failed: ${messageOf(cause)}`, { cause });
    }
  }

  /**
   * Keeps only the start of a Produce with one batch, which is enough for its handler to refuse the batch by its size.
   * A client that was disconnected instead would send it again and again.
   */
  async #skipBatch(rest: Uint8Array): Promise<number> {
    const { share, maxBatchBytes } = this.services.requestMemory;
    const { buffer } = this.loan;
    const start = rest.subarray(0, FRAMING_BYTES);
    for (let length = 0, count; length < start.length; length += count) {
      if ((count = await this.connection.read(start.subarray(length))) === 0) return 0;
    }
    if (onlyBatchBytesIn(buffer.subarray(PREFIX_BYTES)) <= maxBatchBytes) {
      throw new SpoolError(`its request of ${buffer.length} bytes can never fit. ${share.refuse()}`);
    }
    discarded ??= new Uint8Array(CHUNK_BYTES);
    return await this.#receive(discarded, rest.length - start.length, () => {}) ? rest.length : 0;
  }

  /** Passes `length` bytes through `chunk`, and returns whether they all came. */
  async #receive(chunk: Uint8Array, length: number, onChunk: (bytes: Uint8Array) => void): Promise<boolean> {
    for (let count; length > 0; length -= count) {
      if ((count = await this.connection.read(chunk.subarray(0, length))) === 0) return false;
      onChunk(chunk.subarray(0, count));
    }
    return true;
  }
}

/** 0 unless the frame is a Produce with a single batch. */
function onlyBatchBytesIn(frame: Uint8Array): number {
  const reader = new Reader(frame);
  const { apiKey, version } = readRequestHeader(reader);
  if (apiKey !== produceApi.key || version > produceApi.maxVersion) return 0;
  const { topicData } = readRequest(reader, produceApi, version);
  if (topicData.length !== 1 || topicData[0].partitionData.length !== 1) return 0;
  return topicData[0].partitionData[0].records?.length ?? 0;
}

function spoolOf({ host: { disk }, config }: Services): { disk: Disk; path: string } {
  return { disk, path: `${config.dataDir}/request.spool` };
}
