import { MalformedError, type Reader } from "../reader.ts";

const LITERAL = 0;
const SHORT_COPY = 1;
/** From here on, a literal's tag says how many bytes of length follow it. */
const LONG_LITERAL = 60;

/** Decodes the elements of a snappy block, which must fill `into` exactly, with no other memory. */
export function decodeSnappyElements(reader: Reader, into: Uint8Array): void {
  let at = 0;
  while (reader.remaining > 0) {
    const tag = reader.int8() & 0xff;
    const kind = tag & 3;
    const size = tag >> 2;
    let length = size + 1;
    if (kind === SHORT_COPY) length = (size & 7) + 4;
    else if (kind === LITERAL && size >= LONG_LITERAL) length = littleEndian(reader, size - LONG_LITERAL + 1) + 1;
    if (at + length > into.length) throw new MalformedError("a snappy block holds more than it declares");

    if (kind === LITERAL) into.set(reader.view(length), at);
    else {
      const distance = kind === SHORT_COPY
        ? tag >> 5 << 8 | littleEndian(reader, 1)
        : littleEndian(reader, 1 << kind - 1);
      if (distance === 0 || distance > at) throw new MalformedError("a snappy block copies from outside itself");
      // Byte by byte, because a copy may overlap what it writes.
      for (let i = at; i < at + length; i++) into[i] = into[i - distance];
    }
    at += length;
  }
  if (at < into.length) throw new MalformedError("a snappy block holds less than it declares");
}

function littleEndian(reader: Reader, width: number): number {
  const start = reader.skip(width);
  let value = 0;
  for (let i = width - 1; i >= 0; i--) value = value * 256 + reader.source[start + i];
  return value;
}
