import { BASE64, encodeBase64 } from "./base64.ts";

const SPACE = 0x20, QUOTE = 0x22, BACKSLASH = 0x5c, ZERO = 0x30, PADDING = 0x3d;
const CONTROL_ESCAPES = Array.from(
  { length: SPACE },
  (_, byte) => JSON.stringify(String.fromCharCode(byte)).slice(1, -1),
);
const STRETCH_BYTES = 256;
/** Up to these lengths, a loop is quicker than a call out of JavaScript. */
const SHORT_COPY_BYTES = 16;
const SHORT_TEXT_LENGTH = 256;
const BILLION = 1_000_000_000;

const encoder = new TextEncoder();

/** Builds JSON in UTF-8 straight from the bytes of records, with no strings or objects in between. */
export class JsonWriter {
  #buffer = new Uint8Array(0);
  #length = 0;

  /** `expectedBytes` spares it growing step by step to that size. */
  constructor(private readonly expectedBytes = 1024) {}

  get length(): number {
    return this.#length;
  }

  /** As it is, without quotes. */
  ascii(text: string): void {
    if (text.length > SHORT_TEXT_LENGTH) {
      this.#length += encoder.encodeInto(text, this.#withRoom(text.length).subarray(this.#length)).written;
      return;
    }
    const buffer = this.#withRoom(text.length);
    let at = this.#length;
    for (let i = 0; i < text.length; i++) buffer[at++] = text.charCodeAt(i);
    this.#length = at;
  }

  /** As they are. */
  bytes(bytes: Uint8Array): void {
    const { length } = bytes;
    const buffer = this.#withRoom(length);
    const at = this.#length;
    if (length > SHORT_COPY_BYTES) buffer.set(bytes, at);
    else for (let i = 0; i < length; i++) buffer[at + i] = bytes[i];
    this.#length = at + length;
  }

  /** As `bytes`, for a part of `source`. */
  range(source: Uint8Array, start: number, end: number): void {
    if (end - start > SHORT_TEXT_LENGTH) return this.bytes(source.subarray(start, end));
    const buffer = this.#withRoom(end - start);
    let at = this.#length;
    while (start < end) buffer[at++] = source[start++];
    this.#length = at;
  }

  integer(value: number): void {
    if (!(value >= 0 && value <= Number.MAX_SAFE_INTEGER)) return this.ascii(`${value}`);
    if (value < BILLION) return this.#digits(value | 0, digitCountOf(value));
    const high = Math.floor(value / BILLION) | 0;
    this.#digits(high, digitCountOf(high));
    this.#digits(value - high * BILLION | 0, 9);
  }

  /** In quotes, and escaped. The caller has checked that it is UTF-8. */
  string(utf8: Uint8Array): void {
    const { length } = utf8;
    this.#withRoom(length + 2)[this.#length++] = QUOTE;
    for (let from = 0; from < length;) {
      // With room for a backslash before each byte, the loop needs no checks. A stretch keeps that room small.
      const end = Math.min(length, from + STRETCH_BYTES);
      const buffer = this.#withRoom(2 * (end - from));
      let at = this.#length;
      for (; from < end; from++) {
        const byte = utf8[from];
        if (byte <= QUOTE || byte === BACKSLASH) {
          if (byte < SPACE) break;
          if (byte === QUOTE || byte === BACKSLASH) buffer[at++] = BACKSLASH;
        }
        buffer[at++] = byte;
      }
      this.#length = at;
      if (from < end) this.ascii(CONTROL_ESCAPES[utf8[from++]]);
    }
    this.#withRoom(1)[this.#length++] = QUOTE;
  }

  /** In quotes. */
  base64(bytes: Uint8Array): void {
    const { length } = bytes;
    const end = this.#length + 1 + 4 * Math.ceil(length / 3);
    const buffer = this.#withRoom(end + 1 - this.#length);
    buffer[this.#length++] = QUOTE;
    if (length > SHORT_TEXT_LENGTH) this.ascii(bytes.toBase64());
    else {for (let at = encodeBase64(BASE64, bytes, 0, length, buffer, this.#length); at < end; at++) {
        buffer[at] = PADDING;
      }}
    buffer[end] = QUOTE;
    this.#length = end + 1;
  }

  /** All that has been written, in a buffer that is the caller's and has little to spare. The writer starts afresh. */
  take(): Uint8Array<ArrayBuffer> {
    const [buffer, length] = [this.#buffer, this.#length];
    this.#buffer = new Uint8Array(0);
    this.#length = 0;
    return length > buffer.length * 0.875 ? buffer.subarray(0, length) : new Uint8Array(buffer.buffer.transfer(length));
  }

  #digits(value: number, count: number): void {
    writeDigits(this.#withRoom(count), this.#length, count, value);
    this.#length += count;
  }

  #withRoom(bytes: number): Uint8Array {
    if (this.#length + bytes > this.#buffer.length) this.#grow(this.#length + bytes);
    return this.#buffer;
  }

  #grow(neededBytes: number): void {
    const length = Math.max(neededBytes, this.expectedBytes, 2 * this.#buffer.length);
    this.#buffer = new Uint8Array(this.#buffer.buffer.transfer(length));
  }
}

function digitCountOf(value: number): number {
  let count = 1;
  for (let bound = 10; value >= bound; bound *= 10) count++;
  return count;
}

/** Writes the last `count` digits of a number below 2^31. */
export function writeDigits(target: Uint8Array, start: number, count: number, value: number): void {
  for (let at = start + count - 1; at >= start; at--) {
    const rest = value / 10 | 0;
    target[at] = ZERO + value - 10 * rest;
    value = rest;
  }
}
