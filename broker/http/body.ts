/** Receives a request's body within the node's budget for requests. */
import { messageOf } from "../../host/mod.ts";
import type { Loan } from "../../protocol/frames.ts";
import type { Borrower, RequestMemory } from "../base/request_memory.ts";
import { HttpCode, HttpError } from "./errors.ts";

/** As with a Kafka request, this much needs nothing from the budget. */
const SMALL_BYTES = 4096;
/** About what a stream of lines holds when it is busy. */
const STREAM_BYTES = 1024 * 1024;
const LF = 0x0a;

class Body implements Disposable {
  /** `bytes` are valid until disposal. */
  constructor(readonly bytes: Uint8Array, private readonly loan?: Loan) {}

  [Symbol.dispose](): void {
    this.loan?.[Symbol.dispose]();
  }
}

export async function readBody(
  request: Request,
  maxBytes: number,
  memory: RequestMemory,
  remedy?: string,
): Promise<Body> {
  const upload = new Upload(request);
  const statedBytes = Number(request.headers.get("content-length") ?? NaN);
  if (statedBytes > maxBytes) throw tooLarge(`${maxBytes} bytes`, remedy);
  const watch = memory.watchHttpBody(upload);
  try {
    return statedBytes <= SMALL_BYTES || !request.body
      ? new Body(await upload.receive(request.bytes()))
      : await fill(await upload.borrow(memory, statedBytes || maxBytes), upload, request.body, maxBytes, remedy);
  } finally {
    watch[Symbol.dispose]();
  }
}

async function fill(
  loan: Loan,
  upload: Upload,
  stream: ReadableStream<Uint8Array>,
  maxBytes: number,
  remedy?: string,
): Promise<Body> {
  using unlessWhole = new DisposableStack();
  unlessWhole.use(loan);
  const reader = stream.getReader();
  let length = 0;
  for (let chunk; (chunk = (await upload.receive(reader.read())).value); length += chunk.length) {
    if (length + chunk.length > maxBytes) throw tooLarge(`${maxBytes} bytes`, remedy);
    loan.buffer.set(chunk, length);
    loan.progressed();
  }
  unlessWhole.move();
  return new Body(loan.buffer.subarray(0, length), loan);
}

/** For a body of lines, which may go on for ever. One that pauses at the end of a line takes nothing from the budget. */
export async function* readChunks(request: Request, memory: RequestMemory): AsyncGenerator<Uint8Array> {
  const upload = new Upload(request);
  const reader = request.body?.getReader();
  const next = async () => {
    const watch = memory.watchHttpBody(upload);
    return (await upload.receive(reader!.read()).finally(() => watch[Symbol.dispose]())).value;
  };
  let loan: Loan | undefined;
  let bytesSinceLineEnd = 0;
  try {
    for (let chunk; reader && (chunk = await next());) {
      bytesSinceLineEnd += chunk.length;
      if (bytesSinceLineEnd > SMALL_BYTES) loan ??= await upload.borrow(memory, STREAM_BYTES);
      yield chunk;
      if (chunk.at(-1) === LF) bytesSinceLineEnd = 0;
      if (bytesSinceLineEnd > 0 && loan?.renew()) continue;
      loan?.[Symbol.dispose]();
      loan = undefined;
    }
  } finally {
    loan?.[Symbol.dispose]();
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

  async borrow(memory: RequestMemory, bytes: number): Promise<Loan> {
    return await memory.lend(bytes, this) ?? Promise.reject(tooSlow());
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
