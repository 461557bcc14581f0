/** Reads the LZ4 frame format as Kafka's consumers can: one frame, independent blocks, no dictionary. */
import { MalformedError, Reader } from "../reader.ts";
import { binary } from "./lz4_block_wasm.ts";
import type { Output } from "./output.ts";
import { xxhash32 } from "./xxhash32.ts";

const MAGIC = 0x184d2204;
const VERSION_AND_RESERVED = 0xc2;
const VERSION_1 = 0x40;
const INDEPENDENT_BLOCKS = 0x20;
const BLOCK_CHECKSUMS = 0x10;
const CONTENT_SIZE = 0x08;
const CONTENT_CHECKSUM = 0x04;
const DICTIONARY = 0x01;
const BLOCK_BYTES_BY_CODE = new Map([[0x40, 64 << 10], [0x50, 256 << 10], [0x60, 1 << 20], [0x70, 4 << 20]]);

export function decodeLz4(frame: Uint8Array, output: Output): void {
  const reader = new Reader(frame);
  const { flags, maxBlockBytes, contentSize } = readFrameHeader(reader);
  for (let blockHeader, ended = false; (blockHeader = int32LittleEndian(reader)) !== 0;) {
    if (ended) throw new MalformedError("an lz4 block follows an empty one, where Java consumers stop");
    const block = reader.view(blockHeader & 0x7fffffff);
    ended = block.length === 0;
    if (block.length > maxBlockBytes) throw new MalformedError("an lz4 block is larger than its frame allows");
    if (flags & BLOCK_CHECKSUMS && int32LittleEndian(reader) !== xxhash32(block)) {
      throw new MalformedError("an lz4 block fails its checksum");
    }
    const isCompressed = blockHeader > 0;
    output.append(isCompressed ? decodeBlock(block, maxBlockBytes) : block);
  }
  if (flags & CONTENT_SIZE && contentSize !== output.length) {
    throw new MalformedError(`the lz4 frame declares ${contentSize} bytes but holds ${output.length}`);
  }
  if (flags & CONTENT_CHECKSUM && int32LittleEndian(reader) !== xxhash32(output.bytes.subarray(0, output.length))) {
    throw new MalformedError("the lz4 frame fails its content checksum");
  }
  if (reader.remaining > 0) throw new MalformedError("bytes follow the lz4 frame");
}

function readFrameHeader(reader: Reader): { flags: number; maxBlockBytes: number; contentSize: number } {
  if (int32LittleEndian(reader) !== MAGIC) throw new MalformedError("the data is not an lz4 frame");
  const start = reader.position;
  const flags = reader.int8();
  const maxBlockBytes = BLOCK_BYTES_BY_CODE.get(reader.int8());
  if ((flags & VERSION_AND_RESERVED) !== VERSION_1 || !maxBlockBytes) {
    throw new MalformedError("the lz4 frame has an unknown version or block size");
  }
  if (flags & DICTIONARY) throw new MalformedError("the lz4 frame needs a dictionary");
  if (!(flags & INDEPENDENT_BLOCKS)) {
    throw new MalformedError("the lz4 frame has linked blocks, which Java consumers cannot read");
  }
  const contentSize = flags & CONTENT_SIZE
    ? (int32LittleEndian(reader) >>> 0) + int32LittleEndian(reader) * 2 ** 32
    : 0;
  const hash = xxhash32(reader.source.subarray(start, reader.position));
  if (reader.int8() !== hash << 16 >> 24) throw new MalformedError("the lz4 frame fails its header checksum");
  return { flags, maxBlockBytes, contentSize };
}

function int32LittleEndian(reader: Reader): number {
  const at = reader.skip(4);
  return reader.source[at] | reader.source[at + 1] << 8 | reader.source[at + 2] << 16 | reader.source[at + 3] << 24;
}

type Kernel = {
  memory: WebAssembly.Memory;
  decode(start: number, end: number, outputStart: number, outputEnd: number): number;
};

/** How far the kernel may read and write past the ends that it is given. */
const OVERSHOOT_BYTES = 32;

let kernel: Kernel | undefined;
let memory: Uint8Array;

/** The result is valid until the next call. */
function decodeBlock(block: Uint8Array, maxBlockBytes: number): Uint8Array {
  kernel ??= new WebAssembly.Instance(new WebAssembly.Module(binary)).exports as Kernel;
  memory ??= new Uint8Array(kernel.memory.buffer);
  memory.set(block);
  const start = block.length + OVERSHOOT_BYTES;
  const length = kernel.decode(0, block.length, start, start + maxBlockBytes);
  if (length < 0) throw new MalformedError("an lz4 block does not decode");
  return memory.subarray(start, start + length);
}
