/** gzip and zstd, by way of `node:zlib`. */
import type { Zlib } from "node:zlib";
import { MalformedError } from "../reader.ts";
import { KEPT_SCRATCH_BYTES, Output } from "./output.ts";
import { expectWholeZstdFrames } from "./zstd_frames.ts";

/** Loaded on first use, because it adds to idle memory. */
const zlib = () => globalThis.process.getBuiltinModule("node:zlib");

/** The stream's own output buffer goes unused, so it gets the least size that is allowed. */
const STREAM_OPTIONS = { chunkSize: 64 };
const ZSTD_FRAMING_BYTES = 1024;
/** Only zstd levels above 19 use more. */
const USUAL_WINDOW_BYTES = 8 * 1024 * 1024;

type Stream = Zlib & { reset(): void; close(): void };

const spareDecoders: { gzip?: Stream; zstd?: Stream } = {};

export function encodeGzip(bytes: Uint8Array): Uint8Array {
  return new Uint8Array(zlib().gzipSync(bytes));
}

export function encodeZstd(bytes: Uint8Array): Uint8Array {
  const { createZstdCompress, constants } = zlib();
  // On records, level 1 takes half the time of the default, and packs them about as tightly.
  const params = { [constants.ZSTD_c_compressionLevel]: 1 };
  const output = new Output(2 * bytes.length + ZSTD_FRAMING_BYTES);
  const stream = createZstdCompress({ ...STREAM_OPTIONS, params });
  try {
    drain("zstd", stream, bytes, output);
    return output.bytes.slice(0, output.length);
  } finally {
    stream.close();
    output.release();
  }
}

export function decodeGzip(bytes: Uint8Array, output: Output): void {
  decode("gzip", bytes, output);
}

export function decodeZstd(bytes: Uint8Array, output: Output): void {
  const windowBytes = expectWholeZstdFrames(bytes); // The decoder does not report a cut frame.
  // The decoder keeps its own copy of as much as the window spans.
  if (windowBytes > USUAL_WINDOW_BYTES) {
    output.maxBytes = Math.min(output.maxBytes, Math.max(USUAL_WINDOW_BYTES, output.maxBytes >>> 1));
  }
  decode("zstd", bytes, output);
}

/** Making a decoder costs as much as decoding a small batch, so one is kept unless it has failed or grown large. */
function decode(name: "gzip" | "zstd", bytes: Uint8Array, output: Output): void {
  const stream = spareDecoders[name] ??
    zlib()[name === "gzip" ? "createGunzip" : "createZstdDecompress"](STREAM_OPTIONS) as Zlib as Stream;
  spareDecoders[name] = undefined;
  try {
    drain(name, stream, bytes, output);
    if (output.length > KEPT_SCRATCH_BYTES) return;
    stream.reset();
    spareDecoders[name] = stream;
  } finally {
    if (!spareDecoders[name]) stream.close();
  }
}

/** What lies under a zlib stream. It is undocumented, but Deno keeps it as Node has it because npm packages use it. */
interface StreamInternals {
  _finishFlushFlag: number;
  _writeState: [outputLeft: number, inputLeft: number];
  _handle: {
    onerror(message: string): void;
    writeSync(flush: number, ...ranges: [Uint8Array, number, number, Uint8Array, number, number]): void;
  };
}

/**
 * Drives the native coder straight into `output`. `gunzipSync` and `zstdDecompressSync` will not do: they gather
 * small chunks, whose memory the process never gives back, and the latter stops after one frame and leaves its
 * decoder open after an error.
 */
function drain(name: string, stream: Zlib, input: Uint8Array, output: Output): void {
  const { _handle: handle, _writeState: state, _finishFlushFlag: flush } = stream as unknown as StreamInternals;
  let failure: string | undefined;
  handle.onerror = (message) => failure = message; // gzip reports errors here, and zstd throws them.
  for (let position = 0;;) {
    output.reserve(1);
    const room = output.bytes.length - output.length;
    try {
      handle.writeSync(flush, input, position, input.length - position, output.bytes, output.length, room);
    } catch (error) {
      failure = (error as Error).message;
    }
    if (failure) throw new MalformedError(`the ${name} data does not decode: ${failure}`);

    const written = room - state[0];
    const read = input.length - position - state[1];
    output.expect(written);
    output.length += written;
    position += read;
    if (position === input.length && written < room) return;
    if (read === 0 && written === 0) throw new MalformedError(`bytes follow the ${name} data`);
  }
}
