/** Bytes that do not parse. Always the sender's fault, never ours. */
export class MalformedError extends Error {
  override name = "MalformedError";
}

/** A one-byte element can decode to a large object, so a message's size alone does not bound its memory. */
export const MAX_ELEMENTS_PER_MESSAGE = 250_000;

const utf8 = new TextDecoder("utf-8", { ignoreBOM: true });

/** A cursor over big-endian bytes that checks every length before using it. */
export class Reader {
  position = 0;
  #elementsLeft = MAX_ELEMENTS_PER_MESSAGE;

  constructor(readonly source: Uint8Array, public version = 0, public flexible = false) {}

  get remaining(): number {
    return this.source.length - this.position;
  }

  int8(): number {
    return this.source[this.skip(1)] << 24 >> 24;
  }

  int16(): number {
    const at = this.skip(2);
    return (this.source[at] << 24 >> 16) | this.source[at + 1];
  }

  int32(): number {
    return int32At(this.source, this.skip(4));
  }

  int64(): number {
    return int64At(this.source, this.skip(8));
  }

  unsignedVarint(): number {
    let value = 0;
    for (let shift = 0; shift < 35; shift += 7) {
      const byte = this.source[this.skip(1)];
      value |= (byte & 0x7f) << shift;
      if (byte < 0x80) return value >>> 0;
    }
    throw new MalformedError("a varint is longer than five bytes");
  }

  /** Shares memory with the source. */
  view(length: number): Uint8Array {
    const at = this.skip(length);
    return this.source.subarray(at, at + length);
  }

  text(length: number): string {
    return utf8.decode(this.view(length));
  }

  /** Call before allocating for `count` elements. */
  expectElements(count: number): void {
    if (count < 0 || count > this.remaining) {
      throw new MalformedError(`a count of ${count} does not fit the ${this.remaining} bytes left`);
    }
    if ((this.#elementsLeft -= count) < 0) {
      throw new MalformedError(`the message has more than ${MAX_ELEMENTS_PER_MESSAGE} array elements`);
    }
  }

  /** Returns the position of the skipped bytes. */
  skip(length: number): number {
    if (length < 0 || length > this.remaining) {
      throw new MalformedError(`a length of ${length} does not fit the ${this.remaining} bytes left`);
    }
    this.position += length;
    return this.position - length;
  }
}

export function int32At(bytes: Uint8Array, at: number): number {
  return (bytes[at] << 24) | (bytes[at + 1] << 16) | (bytes[at + 2] << 8) | bytes[at + 3];
}

/** Rounds beyond 2^53, so `Long.MAX_VALUE` reads as 2^63; `setInt64` turns that back. */
export function int64At(bytes: Uint8Array, at: number): number {
  return int32At(bytes, at) * 2 ** 32 + (int32At(bytes, at + 4) >>> 0);
}
