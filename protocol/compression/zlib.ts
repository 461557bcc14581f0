/** gzip and zstd, by way of `node:zlib`. */
import type { Zlib } from "node:zlib";
import { MalformedError } from "../reader.ts";
import { KEPT_SCRATCH_BYTES, type Output } from "./output.ts";
import { expectWholeZstdFrames } from "./zstd_frames.ts";

/** Loaded on first use, because it adds to idle memory. */
const zlib = () => globalThis.process.getBuiltinModule("node:zlib");

/** The stream's own output buffer goes unused, so it gets the least size that is allowed. */
const STREAM_OPTIONS = { chunkSize: 64 };
/** On records, level 1 takes half the time of zstd's default, and packs them about as tightly. */
const OWN_ZSTD_LEVEL = 1;
/** Above this level, zstd would take up to hundreds of megabytes. So its window is kept to 512 KiB, and each table to 2 MiB. */
const MAX_LEAN_ZSTD_LEVEL = 3;
const LEAN_SIZE_LOG = 19;
/** Only zstd levels above 19 use more. */
const USUAL_WINDOW_BYTES = 8 * 1024 * 1024;

type Stream = Zlib & { reset(): void; close(): void };

const spareDecoders: { gzip?: Stream; zstd?: Stream } = {};

const spareEncoders: Partial<Record<"gzip" | "zstd", { stream: Stream; level: number }>> = {};

export function encodeGzip(bytes: Uint8Array, output: Output, stepBytes: number, level = -1): Generator<void> {
  return encode("gzip", bytes, output, stepBytes, level);
}

export function encodeZstd(
  bytes: Uint8Array,
  output: Output,
  stepBytes: number,
  level = OWN_ZSTD_LEVEL,
): Generator<void> {
  return encode("zstd", bytes, output, stepBytes, level);
}

/** Pauses after each `stepBytes`. Making an encoder costs more than a small batch, so the latest is kept while it is small. */
function* encode(
  name: "gzip" | "zstd",
  bytes: Uint8Array,
  output: Output,
  stepBytes: number,
  level: number,
): Generator<void> {
  const spare = spareEncoders[name]?.level === level ? spareEncoders[name] : undefined;
  if (spare) spareEncoders[name] = undefined;
  const stream = spare?.stream ?? newEncoder(name, level);
  try {
    // zstd would gather 128 KiB, and do the work of several steps in one.
    const flush = name === "zstd" ? zlib().constants.ZSTD_e_flush : zlib().constants.Z_NO_FLUSH;
    let start = 0;
    for (; bytes.length - start > stepBytes; start += stepBytes) {
      drain(name, stream, bytes.subarray(start, start + stepBytes), output, flush);
      yield;
    }
    drain(name, stream, bytes.subarray(start), output);
    if (start > 0 || bytes.length > KEPT_SCRATCH_BYTES) return;
    // zstd begins a new frame by itself.
    if (name === "gzip") stream.reset();
    spareEncoders[name]?.stream.close();
    spareEncoders[name] = { stream, level };
  } finally {
    if (spareEncoders[name]?.stream !== stream) stream.close();
  }
}

function newEncoder(name: "gzip" | "zstd", level: number): Stream {
  const { createGzip, createZstdCompress, constants } = zlib();
  if (name === "gzip") return createGzip({ ...STREAM_OPTIONS, level }) as Zlib as Stream;
  const params = { [constants.ZSTD_c_compressionLevel]: level };
  if (level > MAX_LEAN_ZSTD_LEVEL) {
    const { ZSTD_c_windowLog, ZSTD_c_hashLog, ZSTD_c_chainLog } = constants;
    for (const size of [ZSTD_c_windowLog, ZSTD_c_hashLog, ZSTD_c_chainLog]) params[size] = LEAN_SIZE_LOG;
  }
  return createZstdCompress({ ...STREAM_OPTIONS, params }) as Zlib as Stream;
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
function drain(name: string, stream: Zlib, input: Uint8Array, output: Output, partialFlush?: number): void {
  const { _handle: handle, _writeState: state, _finishFlushFlag } = stream as unknown as StreamInternals;
  const flush = partialFlush ?? _finishFlushFlag;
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
