/** Receives a request's body within the node's memory for requests. */
import { messageOf } from "../../host/mod.ts";
import { free } from "../../protocol/writer.ts";
import type { Room } from "../access/topic_writer.ts";
import type { Borrower, Reservation } from "../base/memory_lane.ts";
import { FULL_BATCH_BYTES, type RequestMemory } from "../base/request_memory.ts";
import { HttpCode, HttpError } from "./errors.ts";

/** As with a Kafka request, this much is part of what a connection costs. */
const SMALL_BYTES = 4096;
const LF = 0x0a;
/** JSON is held as bytes, as text, as values, as records and as a batch. */
export const PARSED_COPIES = 6;

export interface BodyLimit {
  readonly maxBytes: number;
  readonly remedy?: string;
  /** How many times its size the body takes while it is turned into a batch. */
  readonly copies?: number;
}

class Body implements Disposable {
  /** `bytes` are valid until disposal. */
  constructor(readonly bytes: Uint8Array, private readonly reservation?: Reservation) {}

  /** Its room in memory, which goes back to the node once that many writes have each given it back. */
  roomFor(writeCount: number): Room | undefined {
    const { reservation } = this;
    return reservation && { isBorrowed: true, giveBack: () => --writeCount === 0 && reservation[Symbol.dispose]() };
  }

  [Symbol.dispose](): void {
    if (!this.reservation) return;
    free(this.bytes);
    this.reservation[Symbol.dispose]();
  }
}

export async function readBody(request: Request, limit: BodyLimit, memory: RequestMemory): Promise<Body> {
  const upload = new Upload(request);
  const statedBytes = Number(request.headers.get("content-length") ?? NaN);
  if (statedBytes > SMALL_BYTES || statedBytes > limit.maxBytes) checkSize(statedBytes, limit, memory);
  const watch = memory.watchHttpBody(upload);
  try {
    return statedBytes <= SMALL_BYTES || !request.body
      ? new Body(await upload.receive(request.bytes()))
      : await gather(upload, request.body, statedBytes, limit, memory);
  } finally {
    watch[Symbol.dispose]();
  }
}

function checkSize(bytes: number, { maxBytes, remedy, copies = 1 }: BodyLimit, memory: RequestMemory): void {
  if (bytes > maxBytes) throw tooLarge(`${maxBytes} bytes`, remedy);
  const fittingBytes = Math.floor(memory.maxBatchBytes / copies);
  if (bytes > fittingBytes) throw tooLarge(`${fittingBytes} bytes`, "send less at a time, or raise memory.max.bytes");
}

/** A body of unknown length gets room as it grows: none at first, then enough for a usual batch, then for its limit. */
async function gather(
  upload: Upload,
  stream: ReadableStream<Uint8Array>,
  statedBytes: number,
  limit: BodyLimit,
  memory: RequestMemory,
): Promise<Body> {
  const reader = stream.getReader();
  let buffer = new Uint8Array(0);
  let length = 0;
  let room: Reservation | undefined;
  let roomBytes = SMALL_BYTES;
  const reserve = async (bytes: number) => {
    // The two are in different lanes, and nobody waits for the smaller while holding the larger.
    using _smaller = room;
    room = await upload.reserve(memory, roomBytes = bytes);
  };
  try {
    if (statedBytes) await reserve(statedBytes);
    for (let chunk; (chunk = (await upload.receive(reader.read())).value); length += chunk.length) {
      const needed = length + chunk.length;
      checkSize(needed, limit, memory);
      if (needed > roomBytes) {
        const isUsual = needed <= FULL_BATCH_BYTES;
        await reserve(
          isUsual ? FULL_BATCH_BYTES : Math.max(2 * FULL_BATCH_BYTES, Math.min(limit.maxBytes, memory.maxBatchBytes)),
        );
      }
      if (needed > buffer.length) {
        buffer = new Uint8Array(buffer.buffer.transfer(statedBytes || Math.min(2 * needed, roomBytes)));
      }
      buffer.set(chunk, length);
      room?.progressed();
    }
  } catch (error) {
    free(buffer);
    room?.[Symbol.dispose]();
    throw error;
  }
  return new Body(buffer.subarray(0, length), room);
}

/** For a body of lines, which may go on for ever. It has room only for a line that has yet to end. */
export async function* readChunks(request: Request, memory: RequestMemory): AsyncGenerator<Uint8Array> {
  const upload = new Upload(request);
  const reader = request.body?.getReader();
  const next = async () => {
    const watch = memory.watchHttpBody(upload);
    return (await upload.receive(reader!.read()).finally(() => watch[Symbol.dispose]())).value;
  };
  let room: Reservation | undefined;
  let roomBytes = SMALL_BYTES;
  let lineBytes = 0;
  try {
    for (let chunk; reader && (chunk = await next());) {
      const end = chunk.lastIndexOf(LF);
      lineBytes = end < 0 ? lineBytes + chunk.length : chunk.length - end - 1;
      if (end >= 0 || lineBytes > roomBytes) {
        room?.[Symbol.dispose]();
        roomBytes = SMALL_BYTES;
      }
      if (end >= 0) yield chunk;
      if (lineBytes > roomBytes) {
        checkSize(lineBytes, { maxBytes: Infinity, copies: PARSED_COPIES }, memory);
        room = await upload.reserve(memory, roomBytes = 2 * lineBytes);
      }
      room?.progressed();
      if (end < 0) yield chunk;
    }
  } finally {
    room?.[Symbol.dispose]();
  }
}

export function tooLarge(limit: string, remedy = "send less at a time"): HttpError {
  return new HttpError(HttpCode.TooLarge, `The body is over the limit of ${limit}; ${remedy}`);
}

/** A body that is being received. Evicting it fails the pending read, and Deno ends the request once that is answered. */
class Upload implements Borrower {
  #ending?: AbortController;
  #refuse?: (error: HttpError) => void;

  constructor({ headers }: Request) {
    if ((headers.get("content-encoding") ?? "identity") === "identity") return;
    throw new HttpError(HttpCode.UnsupportedMediaType, "Content-Encoding is not supported; send the body uncompressed");
  }

  get ended(): AbortSignal {
    return (this.#ending ??= new AbortController()).signal;
  }

  isReceiving(): boolean {
    return this.#refuse !== undefined;
  }

  evict(): void {
    (this.#ending ??= new AbortController()).abort();
    this.#refuse?.(tooSlow());
  }

  async reserve(memory: RequestMemory, bytes: number): Promise<Reservation> {
    return await memory.reserve(bytes, this) ?? Promise.reject(tooSlow());
  }

  receive<Part>(read: Promise<Part>): Promise<Part> {
    return new Promise((resolve, reject) => {
      this.#refuse = reject;
      if (this.#ending?.signal.aborted) reject(tooSlow());
      read.then((part) => {
        this.#refuse = undefined;
        resolve(part);
      }, (cause) => reject(new HttpError(HttpCode.BadRequest, `The body broke off: ${messageOf(cause)}`)));
    });
  }
}

function tooSlow(): HttpError {
  return new HttpError(HttpCode.Unavailable, "The body took too long to arrive");
}
