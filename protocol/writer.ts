import type { FileSlice } from "../host/mod.ts";

/** What goes to a socket: bytes in memory, or a range of a file that need never be copied. */
export type Part = Uint8Array | FileSlice;

/** Record batches at least this long are sent from where they lie rather than copied. */
const COPY_LIMIT = 4096;
/** V8 keeps arrays up to this size on its heap, which is far cheaper, until someone asks for a view of one. */
const ON_HEAP_BYTES = 64;

/** A writer that is used again keeps a buffer up to this size. */
const MAX_KEPT_BYTES = 4096;
const NO_PARTS: readonly Part[] = [];

/** A place in a writer's output. */
export interface Mark {
  readonly length: number;
  readonly attachedBytes: number;
  readonly attachmentCount: number;
}

/** Builds a big-endian message. */
export class Writer {
  /** The first error that has been written, at any depth. */
  errorCode = 0;
  #buffer = new Uint8Array(ON_HEAP_BYTES);
  #length = 0;
  readonly #attachments: { position: number; part: Part }[] = [];
  #attachedBytes = 0;

  constructor(public version = 0, public flexible = false) {}

  /** Attached parts included. */
  get totalLength(): number {
    return this.#length + this.#attachedBytes;
  }

  int8(value: number): void {
    const at = this.#reserve(1);
    this.#buffer[at] = value;
  }

  int16(value: number): void {
    const at = this.#reserve(2);
    this.#buffer[at] = value >> 8;
    this.#buffer[at + 1] = value;
  }

  int32(value: number): void {
    const at = this.#reserve(4);
    setInt32(this.#buffer, at, value);
  }

  int64(value: number): void {
    const at = this.#reserve(8);
    setInt64(this.#buffer, at, value);
  }

  unsignedVarint(value: number): void {
    for (; value > 0x7f; value >>>= 7) this.int8(value | 0x80);
    this.int8(value);
  }

  bytes(value: Uint8Array): void {
    const at = this.#reserve(value.length);
    this.#buffer.set(value, at);
  }

  /** Adds a part that must stay unchanged until the message is sent. */
  attach(part: Part): void {
    if (part instanceof Uint8Array && part.length < COPY_LIMIT) return this.bytes(part);
    this.#attachments.push({ position: this.#length, part });
    this.#attachedBytes += part.length;
  }

  /** Grows at once for this much more, rather than step by step. */
  makeRoom(bytes: number): void {
    if (this.#length + bytes <= this.#buffer.length) return;
    const grown = new Uint8Array(this.#length + bytes);
    grown.set(this.#buffer);
    this.#buffer = grown;
  }

  /** The message as one array. It must hold no file slices. */
  toBytes(): Uint8Array {
    if (this.#length <= ON_HEAP_BYTES && this.#attachments.length === 0) return this.#buffer.slice(0, this.#length);
    return concat(this.toParts() as Uint8Array[]);
  }

  mark(): Mark {
    return { length: this.#length, attachedBytes: this.#attachedBytes, attachmentCount: this.#attachments.length };
  }

  /** Sets the four bytes at `start` to the length of all that follows them. */
  endFrame(start: Mark): void {
    setInt32(this.#buffer, start.length, this.totalLength - start.length - start.attachedBytes - 4);
  }

  /** Forgets what was written after the mark, and returns the parts that were attached there. */
  rewind({ length, attachedBytes, attachmentCount }: Mark): readonly Part[] {
    this.#length = length;
    this.#attachedBytes = attachedBytes;
    if (attachmentCount === this.#attachments.length) return NO_PARTS;
    return this.#attachments.splice(attachmentCount).map(({ part }) => part);
  }

  /** Rewinds to the start. What `toParts` has returned must be in use no more. */
  clear(): readonly Part[] {
    if (this.#buffer.length > MAX_KEPT_BYTES) this.#buffer = new Uint8Array(ON_HEAP_BYTES);
    return this.rewind({ length: 0, attachedBytes: 0, attachmentCount: 0 });
  }

  toParts(): Part[] {
    if (this.#attachments.length === 0) return this.#length > 0 ? [this.#buffer.subarray(0, this.#length)] : [];
    const parts: Part[] = [];
    let start = 0;
    for (const { position, part } of this.#attachments) {
      parts.push(this.#buffer.subarray(start, position), part);
      start = position;
    }
    if (start < this.#length) parts.push(this.#buffer.subarray(start, this.#length));
    return parts;
  }

  #reserve(length: number): number {
    const at = this.#length;
    if (at + length > this.#buffer.length) this.makeRoom(Math.max(length, this.#buffer.length * 4 - at));
    this.#length += length;
    return at;
  }
}

export function setInt32(bytes: Uint8Array, at: number, value: number): void {
  bytes[at] = value >> 24;
  bytes[at + 1] = value >> 16;
  bytes[at + 2] = value >> 8;
  bytes[at + 3] = value;
}

/** Saturates, so that 2^63 is written as `Long.MAX_VALUE`. */
export function setInt64(bytes: Uint8Array, at: number, value: number): void {
  const saturated = value >= 2 ** 63;
  setInt32(bytes, at, saturated ? 0x7fffffff : Math.floor(value / 2 ** 32));
  setInt32(bytes, at + 4, saturated ? -1 : value);
}

/** Joins arrays. A lone one is returned as it is. */
export function concat(chunks: readonly Uint8Array[]): Uint8Array {
  if (chunks.length === 1) return chunks[0];
  const joined = new Uint8Array(chunks.reduce((sum, chunk) => sum + chunk.length, 0));
  let position = 0;
  for (const chunk of chunks) {
    joined.set(chunk, position);
    position += chunk.length;
  }
  return joined;
}

/** malloc maps so large a block on its own. A smaller one may be an old block, all of which it fills with zeros. */
const MAPPED_BYTES = 128 * 1024 * 1024;

/** Bytes that are resident only where they are written, and go back to the system when they are freed. */
export function sparseBytes(length: number): Uint8Array<ArrayBuffer> {
  return new Uint8Array(Math.max(length, MAPPED_BYTES)).subarray(0, length);
}

/** Frees the whole buffer under `bytes`. Left to the garbage collector, it would still be resident when many more are. */
export function free({ buffer }: Uint8Array): void {
  (buffer as ArrayBuffer).transfer(0);
}
