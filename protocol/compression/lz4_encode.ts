/** A greedy LZ4 encoder. It writes what the Java client does: a frame of independent 64 KiB blocks. */
import { concat, Writer } from "../writer.ts";

/** The magic number, the flags and block size, and their checksum. */
const FRAME_HEADER = Uint8Array.of(0x04, 0x22, 0x4d, 0x18, 0x60, 0x40, 0x82);
const BLOCK_BYTES = 64 * 1024;
const NOT_COMPRESSED = 0x80000000;
const HASH_BITS = 12;
const MIN_MATCH_BYTES = 4;
/** The format's margins: how close to a block's end a match may start, and end. */
const MATCH_START_MARGIN = 12;
const MATCH_END_MARGIN = 5;

export function encodeLz4(bytes: Uint8Array): Uint8Array {
  const parts: Uint8Array[] = [FRAME_HEADER];
  for (let start = 0; start < bytes.length; start += BLOCK_BYTES) {
    const block = bytes.subarray(start, start + BLOCK_BYTES);
    const encoded = encodeBlock(block);
    if (encoded.length < block.length) parts.push(littleEndian(encoded.length), encoded);
    else parts.push(littleEndian(block.length | NOT_COMPRESSED), block);
  }
  return concat([...parts, littleEndian(0)]);
}

function encodeBlock(block: Uint8Array): Uint8Array {
  const view = new DataView(block.buffer, block.byteOffset, block.length);
  const lastSeenAt = new Uint16Array(1 << HASH_BITS);
  const writer = new Writer();
  let literalStart = 0;
  for (let at = 1; at <= block.length - MATCH_START_MARGIN; at = Math.max(at + 1, literalStart)) {
    const word = view.getInt32(at, true);
    const hash = Math.imul(word, 0x9e3779b1) >>> (32 - HASH_BITS);
    const earlier = lastSeenAt[hash];
    lastSeenAt[hash] = at;
    if (view.getInt32(earlier, true) !== word) continue;

    let length = MIN_MATCH_BYTES;
    while (at + length < block.length - MATCH_END_MARGIN && block[earlier + length] === block[at + length]) length++;
    writeLiterals(writer, block.subarray(literalStart, at), length - MIN_MATCH_BYTES);
    writer.int8(at - earlier);
    writer.int8((at - earlier) >> 8);
    continueNibble(writer, length - MIN_MATCH_BYTES);
    literalStart = at + length;
  }
  writeLiterals(writer, block.subarray(literalStart), 0);
  return writer.toBytes();
}

function writeLiterals(writer: Writer, literals: Uint8Array, matchCode: number): void {
  writer.int8(Math.min(literals.length, 15) << 4 | Math.min(matchCode, 15));
  continueNibble(writer, literals.length);
  writer.bytes(literals);
}

function continueNibble(writer: Writer, value: number): void {
  for (let rest = value - 15; rest >= 0; rest -= 255) writer.int8(Math.min(rest, 255));
}

function littleEndian(word: number): Uint8Array {
  return Uint8Array.of(word, word >> 8, word >> 16, word >> 24);
}
