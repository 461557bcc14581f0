/** Snappy comes in two forms: one raw block (librdkafka), or xerial's stream of such blocks (Java). */
import { snappyCompressor, snappyUncompressor } from "hysnappy";
import { MalformedError, Reader } from "../reader.ts";
import { free, setInt32 } from "../writer.ts";
import { KEPT_SCRATCH_BYTES, type Output } from "./output.ts";
import { decodeSnappyElements } from "./snappy_in_place.ts";

/** Eight bytes of magic, then the format's version and the oldest version that can read it. */
const XERIAL_HEADER = Uint8Array.fromHex("82534e41505059000000000100000001");
const XERIAL_MAGIC = XERIAL_HEADER.subarray(0, 8);
const XERIAL_BLOCK_BYTES = 32 * 1024;
/** Snappy's densest element makes 64 bytes out of three. */
const MAX_RATIO = 64 / 3;

let compressor: ReturnType<typeof snappyCompressor> | undefined;
let uncompressor: ReturnType<typeof snappyUncompressor> | undefined;

/** Pauses after each `stepBytes`, a multiple of the block size. */
export function* encodeSnappy(bytes: Uint8Array, output: Output, stepBytes: number): Generator<void> {
  compressor ??= snappyCompressor();
  output.append(XERIAL_HEADER);
  for (let start = 0; start < bytes.length; start += XERIAL_BLOCK_BYTES) {
    if (start > 0 && start % stepBytes === 0) yield;
    const block = compressor(bytes.subarray(start, start + XERIAL_BLOCK_BYTES));
    output.reserve(4);
    setInt32(output.bytes, output.length, block.length);
    output.length += 4;
    output.append(block);
    free(block);
  }
}

export function decodeSnappy(bytes: Uint8Array, output: Output): void {
  if (!XERIAL_MAGIC.every((byte, i) => bytes[i] === byte)) return decodeBlock(bytes, output);
  const reader = new Reader(bytes);
  reader.skip(XERIAL_MAGIC.length);
  if (reader.int32() < 1) throw new MalformedError("the xerial snappy header has an invalid version");
  reader.skip(4);
  while (reader.remaining > 0) decodeBlock(reader.view(reader.int32()), output);
}

function decodeBlock(block: Uint8Array, output: Output): void {
  const reader = new Reader(block);
  const length = reader.unsignedVarint();
  if (length > block.length * MAX_RATIO) {
    throw new MalformedError(`a snappy block of ${block.length} bytes cannot hold the ${length} that it declares`);
  }
  output.expect(length);
  // The library is faster, but makes two more copies, and its WebAssembly memory never shrinks.
  if (block.length + length <= KEPT_SCRATCH_BYTES) {
    const plain = uncompress(block, length);
    output.append(plain);
    return free(plain);
  }
  output.reserve(length);
  decodeSnappyElements(reader, output.bytes.subarray(output.length, output.length + length));
  output.length += length;
}

function uncompress(block: Uint8Array, length: number): Uint8Array {
  uncompressor ??= snappyUncompressor();
  try {
    return uncompressor(block, length);
  } catch (cause) {
    throw new MalformedError("a snappy block does not decode", { cause });
  }
}
