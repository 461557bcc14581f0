/** gzip and zstd, by way of `node:zlib`. */
import { MalformedError, Reader } from "../reader.ts";
import { concat } from "../writer.ts";
import { ExpansionError } from "./limits.ts";

const ZSTD_MAGIC = 0x28b52ffd;
/** Clients write one frame. Each costs a fresh decoder, so thousands of empty ones would stall the broker. */
const MAX_ZSTD_FRAMES = 64;

/** Loaded on first use, because it adds to idle memory. */
const zlib = () => globalThis.process.getBuiltinModule("node:zlib");

export function encodeGzip(bytes: Uint8Array): Uint8Array {
  return plain(zlib().gzipSync(bytes));
}

export function encodeZstd(bytes: Uint8Array): Uint8Array {
  return plain(zlib().zstdCompressSync(bytes));
}

export function decodeGzip(bytes: Uint8Array, maxBytes: number): Uint8Array {
  return bounded("gzip", maxBytes, () => zlib().gunzipSync(bytes, { maxOutputLength: maxBytes + 1 }));
}

export function decodeZstd(bytes: Uint8Array, maxBytes: number): Uint8Array {
  const reader = new Reader(bytes);
  const outputs: Uint8Array[] = [];
  let total = 0;
  do {
    if (outputs.length === MAX_ZSTD_FRAMES) throw new MalformedError(`more than ${MAX_ZSTD_FRAMES} zstd frames`);
    const frame = readZstdFrame(reader);
    const maxOutputLength = maxBytes - total + 1;
    const output = bounded("zstd", maxBytes, () => zlib().zstdDecompressSync(frame, { maxOutputLength }));
    if ((total += output.length) > maxBytes) throw new ExpansionError(maxBytes);
    outputs.push(output);
  } while (reader.remaining > 0);
  return concat(outputs);
}

function readZstdFrame(reader: Reader): Uint8Array {
  const start = reader.position;
  if (reader.int32() !== ZSTD_MAGIC) throw new MalformedError("the data is not a zstd frame");
  const descriptor = reader.int8() & 0xff;
  const singleSegment = descriptor >> 5 & 1;
  reader.skip(1 - singleSegment + [0, 1, 2, 4][descriptor & 3] + [singleSegment, 2, 4, 8][descriptor >> 6]);
  for (let last = 0; !last;) {
    const [low, middle, high] = reader.view(3);
    last = low & 1;
    reader.skip((low >> 1 & 3) === 1 ? 1 : low >> 3 | middle << 5 | high << 13);
  }
  if (descriptor & 4) reader.skip(4);
  return reader.source.subarray(start, reader.position);
}

function bounded(name: string, maxBytes: number, decode: () => Uint8Array): Uint8Array {
  let output;
  try {
    output = decode();
  } catch (cause) {
    const { code, message } = cause as Error & { code?: string };
    if (code === "ERR_BUFFER_TOO_LARGE") throw new ExpansionError(maxBytes);
    throw new MalformedError(`the ${name} data does not decode: ${message}`, { cause });
  }
  if (output.length > maxBytes) throw new ExpansionError(maxBytes);
  return plain(output);
}

/** A `Buffer` is a `Uint8Array` whose `slice` does not copy, which would surprise whoever gets it. */
function plain(buffer: Uint8Array): Uint8Array {
  return new Uint8Array(buffer.buffer, buffer.byteOffset, buffer.length);
}
