/** Reads the LZ4 frame format as Kafka's consumers can: one frame, independent blocks, no dictionary. */
import { MalformedError } from "../reader.ts";
import { ExpansionError, KEPT_SCRATCH_BYTES } from "./limits.ts";
import { binary } from "./lz4_block_wasm.ts";
import { xxhash32 } from "./xxhash32.ts";

const MAGIC = 0x184d2204;
const VERSION_1 = 0x40;
const INDEPENDENT_BLOCKS = 0x20;
const BLOCK_CHECKSUMS = 0x10;
const CONTENT_SIZE = 0x08;
const CONTENT_CHECKSUM = 0x04;
const DICTIONARY = 0x01;
const VERSION_AND_RESERVED = 0xc2;

/** How far the block decoder may read and write past the ends that it is given. */
const OVERSHOOT_BYTES = 32;
const PAGE_BYTES = 64 * 1024;

type Kernel = {
  memory: WebAssembly.Memory;
  decode(start: number, end: number, outputStart: number, outputEnd: number): number;
};

let compiled: WebAssembly.Module | undefined;
let kept: FrameDecoder | undefined;

/** The result lies in scratch memory, and is valid until the next call. */
export function decodeLz4(frame: Uint8Array, maxBytes: number): Uint8Array {
  const decoder = kept ??= new FrameDecoder();
  try {
    return decoder.decode(frame, maxBytes);
  } finally {
    if (decoder.usedBytes > KEPT_SCRATCH_BYTES) kept = undefined; // WebAssembly memory cannot shrink.
  }
}

/** Its memory holds a copy of the frame, and after that the output. */
class FrameDecoder {
  /** The most memory ever written to. Room that was only reserved is not resident. */
  usedBytes = 0;
  #kernel = new WebAssembly.Instance(compiled ??= new WebAssembly.Module(binary)).exports as Kernel;
  #bytes = new Uint8Array(this.#kernel.memory.buffer);
  #view = new DataView(this.#kernel.memory.buffer);
  #position = 0;
  #frameEnd = 0;

  decode(frame: Uint8Array, maxBytes: number): Uint8Array {
    const start = frame.length + OVERSHOOT_BYTES;
    this.#reserve(start);
    this.#bytes.set(frame);
    this.#position = 0;
    this.#frameEnd = frame.length;
    this.usedBytes = Math.max(this.usedBytes, start);

    const { flags, maxBlockBytes, contentSize } = this.#readHeader();
    let end = start;
    for (let blockHeader; (blockHeader = this.#int32()) !== 0;) {
      end += this.#readBlock(blockHeader, flags, end, maxBlockBytes);
      if (end - start > maxBytes) throw new ExpansionError(maxBytes);
    }

    if (flags & CONTENT_SIZE && contentSize !== end - start) {
      throw new MalformedError(`the lz4 frame declares ${contentSize} bytes but holds ${end - start}`);
    }
    if (flags & CONTENT_CHECKSUM && this.#int32() !== xxhash32(this.#view, start, end)) {
      throw new MalformedError("the lz4 frame fails its content checksum");
    }
    if (this.#position < this.#frameEnd) throw new MalformedError("bytes follow the lz4 frame");
    return this.#bytes.subarray(start, end);
  }

  #readHeader(): { flags: number; maxBlockBytes: number; contentSize: number } {
    if (this.#int32() !== MAGIC) throw new MalformedError("the data is not an lz4 frame");
    const start = this.#skip(2);
    const flags = this.#bytes[start];
    const blockSizeCode = this.#bytes[start + 1];
    if ((flags & VERSION_AND_RESERVED) !== VERSION_1 || (blockSizeCode & 0xcf) !== 0x40) {
      throw new MalformedError("the lz4 frame has an unknown version or block size");
    }
    if (flags & DICTIONARY) throw new MalformedError("the lz4 frame needs a dictionary");
    if (!(flags & INDEPENDENT_BLOCKS)) {
      throw new MalformedError("the lz4 frame has linked blocks, which Java consumers cannot read");
    }
    const contentSize = flags & CONTENT_SIZE ? Number(this.#view.getBigUint64(this.#skip(8), true)) : 0;
    const end = this.#skip(1);
    if (this.#bytes[end] !== (xxhash32(this.#view, start, end) >> 8 & 0xff)) {
      throw new MalformedError("the lz4 frame fails its header checksum");
    }
    return { flags, maxBlockBytes: 256 << (2 * (blockSizeCode >> 4)), contentSize };
  }

  /** Returns the number of bytes written at `output`. The header's sign bit marks a block that is not compressed. */
  #readBlock(header: number, flags: number, output: number, maxBlockBytes: number): number {
    const length = header & 0x7fffffff;
    if (length > maxBlockBytes) throw new MalformedError("an lz4 block is larger than its frame allows");
    const start = this.#skip(length);
    const end = start + length;
    if (flags & BLOCK_CHECKSUMS && this.#int32() !== xxhash32(this.#view, start, end)) {
      throw new MalformedError("an lz4 block fails its checksum");
    }
    this.#reserve(output + maxBlockBytes + OVERSHOOT_BYTES);
    let written = length;
    if (header < 0) this.#bytes.copyWithin(output, start, end);
    else written = this.#kernel.decode(start, end, output, output + maxBlockBytes);
    this.usedBytes = Math.max(this.usedBytes, output + (written < 0 ? maxBlockBytes : written));
    if (written < 0) throw new MalformedError("an lz4 block does not decode");
    return written;
  }

  #int32(): number {
    return this.#view.getInt32(this.#skip(4), true);
  }

  #skip(length: number): number {
    if (length > this.#frameEnd - this.#position) throw new MalformedError("the lz4 frame is cut short");
    this.#position += length;
    return this.#position - length;
  }

  #reserve(length: number): void {
    if (length <= this.#bytes.length) return;
    const { memory } = this.#kernel;
    memory.grow(Math.ceil((length * 1.25 - this.#bytes.length) / PAGE_BYTES));
    this.#bytes = new Uint8Array(memory.buffer);
    this.#view = new DataView(memory.buffer);
  }
}
