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
import { free, sparseBytes } from "../../protocol/writer.ts";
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
  const lend = (bytes: number, arrived: Uint8Array) => {
    onBorrow();
    return bytes <= requestMemory.maxLargeBytes
      ? requestMemory.lend(bytes, borrower)
      : new OversizedRequest(bytes, arrived, connection, borrower, services).receive();
  };
  return new FrameReader(connection, maxBytes, lend, (bytes) => requestMemory.countRemainder(bytes));
}

/** Gives back the space of a request that a crash cut short. */
export function emptySpool(services: Services): void {
  const { disk, path } = spoolOf(services);
  if (disk.exists(path)) disk.create(path)[Symbol.dispose]();
}

class OversizedRequest {
  constructor(
    private readonly bytes: number,
    private readonly arrived: Uint8Array,
    private readonly connection: Connection,
    private readonly borrower: Borrower,
    private readonly services: Services,
  ) {}

  /** Undefined if the connection ends first. */
  receive(): Promise<Loan | undefined> {
    const canFit = this.bytes <= this.services.requestMemory.maxBatchBytes + FRAMING_BYTES;
    return canFit ? this.#receiveThroughFile() : this.#skipBatch();
  }

  /** The file is never synced, and seldom reaches the disk. */
  async #receiveThroughFile(): Promise<Loan | undefined> {
    const { bytes, arrived, borrower, services: { requestMemory } } = this;
    const { disk, path } = spoolOf(this.services);
    using turn = await requestMemory.spool.reserve(CHUNK_BYTES, borrower);
    if (!turn) return undefined;
    using unlessLent = new DisposableStack();
    let loan;
    try {
      await using cleanup = new AsyncDisposableStack();
      cleanup.defer(() => disk.remove(path));
      const file = cleanup.use(disk.create(path));
      const isWhole = await this.#receive(new Uint8Array(CHUNK_BYTES), bytes - arrived.length, (chunk) => {
        file.write(chunk, file.size);
        turn.progressed();
      });
      if (!isWhole) return undefined;
      turn.finish();
      const room = await requestMemory.reserve(bytes, borrower);
      if (!room) return undefined;
      room.finish();
      loan = unlessLent.use(loanOfFrame(new Uint8Array(bytes), room));
      await file.read(loan.buffer.subarray(arrived.length), 0);
    } catch (cause) {
      const isRefused = isRefusal(cause, ErrorCode.NotEnoughReplicas);
      const problem = isRefused ? "is oversized." : `is too large for memory, and ${path} failed:`;
      throw new SpoolError(`its request ${problem} ${messageOf(cause)}`, { cause });
    }
    unlessLent.move();
    return loan;
  }

  /**
   * Keeps only the start of a Produce with one batch, which is enough for its handler to refuse the batch by its size.
   * A client that was disconnected instead would send it again and again.
   */
  async #skipBatch(): Promise<Loan | undefined> {
    const { bytes, arrived, services: { requestMemory: { share, maxBatchBytes } } } = this;
    const start = new Uint8Array(FRAMING_BYTES);
    start.set(arrived.subarray(0, start.length));
    for (let length = arrived.length, count; length < start.length; length += count) {
      if ((count = await this.connection.read(start.subarray(length))) === 0) return undefined;
    }
    using unlessLent = new DisposableStack();
    const loan = unlessLent.use(loanOfFrame(sparseBytes(bytes)));
    loan.buffer.set(start);
    if (onlyBatchBytesIn(loan.buffer.subarray(PREFIX_BYTES)) <= maxBatchBytes) {
      throw new SpoolError(`its request of ${bytes} bytes can never fit. ${share.refuse()}`);
    }
    discarded ??= new Uint8Array(CHUNK_BYTES);
    if (!await this.#receive(discarded, bytes - Math.max(arrived.length, start.length), () => {})) return undefined;
    unlessLent.move();
    return loan;
  }

  /** Passes `length` bytes through `chunk`, and returns whether they all came. */
  async #receive(chunk: Uint8Array, length: number, onChunk: (bytes: Uint8Array) => void): Promise<boolean> {
    for (let count; length > 0; length -= count) {
      if ((count = await this.connection.read(chunk.subarray(0, length))) === 0) return false;
      onChunk(chunk.subarray(0, count));
      // A fast sender always has more, and its reads would let nothing else run.
      if (count === CHUNK_BYTES) await this.services.host.clock.nextTurn();
    }
    return true;
  }
}

function loanOfFrame(buffer: Uint8Array, room?: Reservation): Loan {
  const giveBack = () => {
    free(buffer);
    room?.[Symbol.dispose]();
  };
  return { ...freeLoan(buffer), hasWholeFrame: true, renew: () => false, [Symbol.dispose]: giveBack };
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
