/** Snappy comes in two forms: one raw block (librdkafka), or xerial's stream of such blocks (Java). */
import { snappyCompressor, snappyUncompressor } from "hysnappy";
import { MalformedError, Reader } from "../reader.ts";
import { concat, Writer } from "../writer.ts";
import { ExpansionError, KEPT_SCRATCH_BYTES } from "./limits.ts";

/** Eight bytes of magic, then the format's version and the oldest version that can read it. */
const XERIAL_HEADER = Uint8Array.fromHex("82534e41505059000000000100000001");
const XERIAL_MAGIC = XERIAL_HEADER.subarray(0, 8);
const XERIAL_BLOCK_BYTES = 32 * 1024;
/** Snappy's densest element makes 64 bytes out of three. */
const MAX_RATIO = 64 / 3;

let compressor: ReturnType<typeof snappyCompressor> | undefined;
let uncompressor: ReturnType<typeof snappyUncompressor> | undefined;

export function encodeSnappy(bytes: Uint8Array): Uint8Array {
  compressor ??= snappyCompressor();
  const writer = new Writer();
  writer.bytes(XERIAL_HEADER);
  for (let start = 0; start < bytes.length; start += XERIAL_BLOCK_BYTES) {
    const block = compressor(bytes.subarray(start, start + XERIAL_BLOCK_BYTES));
    writer.int32(block.length);
    writer.attach(block);
  }
  return writer.toBytes();
}

export function decodeSnappy(bytes: Uint8Array, maxBytes: number): Uint8Array {
  let total = 0;
  for (const block of blocksIn(bytes)) total += declaredLength(block);
  if (total > maxBytes) throw new ExpansionError(maxBytes);
  return concat(Array.from(blocksIn(bytes), decodeBlock));
}

function* blocksIn(bytes: Uint8Array): Generator<Uint8Array> {
  if (!XERIAL_MAGIC.every((byte, i) => bytes[i] === byte)) return yield bytes;
  const reader = new Reader(bytes);
  reader.skip(XERIAL_HEADER.length);
  while (reader.remaining > 0) yield reader.view(reader.int32());
}

function declaredLength(block: Uint8Array): number {
  const length = new Reader(block).unsignedVarint();
  if (length > block.length * MAX_RATIO) {
    throw new MalformedError(`a snappy block of ${block.length} bytes cannot hold the ${length} that it declares`);
  }
  return length;
}

function decodeBlock(block: Uint8Array): Uint8Array {
  const length = declaredLength(block);
  const uncompress = uncompressor ?? snappyUncompressor();
  uncompressor = block.length + length <= KEPT_SCRATCH_BYTES ? uncompress : undefined;
  try {
    return uncompress(block, length);
  } catch (cause) {
    throw new MalformedError("a snappy block does not decode", { cause });
  }
}
