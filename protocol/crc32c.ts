/** The checksum of record batches. crc32c.wat explains the method; this file feeds it. */
import { binary } from "./crc32c_wasm.ts";

type Kernel = {
  memory: WebAssembly.Memory;
  window: WebAssembly.Global;
  reach: WebAssembly.Global;
  short(length: number): number;
  begin(): void;
  update(length: number): void;
  finish(length: number): number;
};

const kernel = new WebAssembly.Instance(new WebAssembly.Module(binary)).exports as Kernel;
const { short, begin, update, finish } = kernel;
const window = new Uint8Array(kernel.memory.buffer, kernel.window.value);
const REACH_BYTES: number = kernel.reach.value;

/** Below this length, folding saves less than it costs. */
const FOLD_MIN_BYTES = 640;
/** A chunk is folded straight after it is copied, so it should fit the first-level cache. */
const CHUNK_BYTES = 16 * 1024;

export function crc32c(bytes: Uint8Array): number {
  if (bytes.length < FOLD_MIN_BYTES) {
    window.set(bytes);
    return short(bytes.length) >>> 0;
  }
  begin();
  let position = 0;
  for (; bytes.length - position >= CHUNK_BYTES + REACH_BYTES; position += CHUNK_BYTES) {
    window.set(bytes.subarray(position, position + CHUNK_BYTES));
    update(CHUNK_BYTES);
  }
  window.set(bytes.subarray(position));
  return finish(bytes.length - position) >>> 0;
}

/** The CRC of what had the CRC `before`, followed by `bytes`. There must be four of those at least, and they are changed. */
export function continueCrc32c(before: number, bytes: Uint8Array): number {
  for (let i = 0; i < 4; i++) bytes[i] ^= before >>> 8 * i;
  return crc32c(bytes);
}

/** CRC-32C's polynomial, with its bits in the order in which the checksum takes them. */
const POLYNOMIAL = 0x82f63b78;

/**
 * If one flipped bit explains why `bytes` have not the `expected` checksum: the index of its byte, which is negative if
 * the bit is in the checksum itself. The difference that a flip makes depends only on its distance from the end.
 */
export function findFlippedByte(bytes: Uint8Array, expected: number): number | undefined {
  const difference = crc32c(bytes) ^ expected;
  if ((difference & (difference - 1)) === 0) return -1;
  for (let bit = 8 * bytes.length - 1, effect = POLYNOMIAL | 0; bit >= 0; bit--) {
    if (effect === difference) return bit >>> 3;
    effect = (effect >>> 1) ^ (effect & 1 ? POLYNOMIAL : 0);
  }
  return undefined;
}
