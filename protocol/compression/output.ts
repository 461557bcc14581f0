import { MalformedError } from "../reader.ts";
import { sparseBytes } from "../writer.ts";

/** Compressed data that would expand to more than the caller allows. */
export class ExpansionError extends MalformedError {
  override name = "ExpansionError";

  constructor(maxBytes: number) {
    super(`the data expands to more than ${maxBytes} bytes`);
  }
}

/** Scratch memory of this size is reused from batch to batch. */
export const KEPT_SCRATCH_BYTES = 2 * 1024 * 1024;
const LARGE_SCRATCH_BYTES = 128 * 1024 * 1024;

/** More than any encoder adds to data that does not compress, besides a quarter of its size. */
const FRAMING_BYTES = 4096;

let decoderScratch: Uint8Array<ArrayBuffer> | undefined;
let encoderScratch: Uint8Array<ArrayBuffer> | undefined;

/** With room for `plainBytes` in any codec. It may be in use beside a decoder's. */
export function encoderOutput(plainBytes: number, { isShared = true } = {}): Output {
  const scratch = isShared ? encoderScratch ??= new Uint8Array(KEPT_SCRATCH_BYTES) : new Uint8Array(0);
  return new Output(Math.ceil(1.25 * plainBytes) + FRAMING_BYTES, scratch);
}

/** Where a coder puts its result, up to a limit. Of the outputs that share a scratch, only one may be in use at a time. */
export class Output {
  bytes: Uint8Array<ArrayBuffer>;
  length = 0;

  constructor(
    public maxBytes: number,
    private readonly scratch = decoderScratch ??= new Uint8Array(KEPT_SCRATCH_BYTES),
  ) {
    this.bytes = scratch;
  }

  append(chunk: Uint8Array): void {
    this.expect(chunk.length);
    this.reserve(chunk.length);
    this.bytes.set(chunk, this.length);
    this.length += chunk.length;
  }

  /** Throws if `count` more bytes would pass the limit. */
  expect(count: number): void {
    if (this.length + count > this.maxBytes) throw new ExpansionError(this.maxBytes);
  }

  /** Makes room for `count` more bytes. One byte past the limit is allowed, for a decoder to find out that it is. */
  reserve(count: number): void {
    const needed = this.length + count;
    if (needed <= this.bytes.length) return;
    const grown = sparseBytes(Math.min(Math.max(2 * needed, LARGE_SCRATCH_BYTES), this.maxBytes + 1));
    grown.set(this.bytes.subarray(0, this.length));
    this.release();
    this.bytes = grown;
  }

  /** Frees large memory now, because an idle process collects no garbage. Views of it become empty. */
  release(): void {
    if (this.bytes !== this.scratch) this.bytes.buffer.transfer(0);
  }
}
