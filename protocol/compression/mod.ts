/** Kafka's compression codecs, all synchronous. */
import { MalformedError } from "../reader.ts";
import { decodeLz4 } from "./lz4_decode.ts";
import { encodeLz4, FAST_LZ4_LEVEL, LZ4_BLOCK_BYTES } from "./lz4_encode.ts";
import { encoderOutput, ExpansionError, Output } from "./output.ts";
import { decodeSnappy, encodeSnappy } from "./snappy.ts";
import { decodeGzip, decodeZstd, encodeGzip, encodeZstd } from "./zlib.ts";

export { encoderOutput, ExpansionError };

/** Numbered as in a batch's attributes. */
export enum Codec {
  None,
  Gzip,
  Snappy,
  Lz4,
  Zstd,
}

export interface Compression {
  readonly codec: Codec;
  /** With the meaning that it has in Kafka. */
  readonly level?: number;
}

const KIB = 1024;
/** Holds a batch of the default max.message.bytes, and fits the scratch in any codec. */
const LONGEST_STEP_BYTES = 1280 * KIB;

const ENCODERS = {
  [Codec.None]: copy,
  [Codec.Gzip]: encodeGzip,
  [Codec.Snappy]: encodeSnappy,
  [Codec.Lz4]: encodeLz4,
  [Codec.Zstd]: encodeZstd,
};

/** `Codec.None` returns `bytes` itself. */
export function compress(codec: Codec, bytes: Uint8Array, level?: number): Uint8Array {
  if (codec === Codec.None) return bytes;
  const output = encoderOutput(bytes.length);
  try {
    compressInSteps(bytes, output, { codec, level }, Infinity).next();
    return output.bytes.slice(0, output.length);
  } finally {
    output.release();
  }
}

/** Appends to `output`, and pauses after each `stepBytes` of input, which is `stepBytesOf` or infinite. */
export function compressInSteps(
  bytes: Uint8Array,
  output: Output,
  { codec, level }: Compression,
  stepBytes: number,
): Generator<void> {
  return ENCODERS[codec](bytes, output, stepBytes, level);
}

/** As much as takes about ten milliseconds to compress, or less. */
export function stepBytesOf({ codec, level = 0 }: Compression): number {
  if (codec === Codec.Gzip) return level > 6 ? 64 * KIB : 256 * KIB;
  if (codec === Codec.Lz4 && level !== FAST_LZ4_LEVEL) return LZ4_BLOCK_BYTES;
  if (codec === Codec.Zstd && level > 3) return level > 12 ? 16 * KIB : 128 * KIB;
  return LONGEST_STEP_BYTES;
}

function* copy(bytes: Uint8Array, output: Output, stepBytes: number): Generator<void> {
  for (let start = 0; start < bytes.length; start += stepBytes) {
    if (start > 0) yield;
    output.append(bytes.subarray(start, start + stepBytes));
  }
}

const DECODERS: Partial<Record<Codec, (bytes: Uint8Array, output: Output) => void>> = {
  [Codec.Gzip]: decodeGzip,
  [Codec.Snappy]: decodeSnappy,
  [Codec.Lz4]: decodeLz4,
  [Codec.Zstd]: decodeZstd,
};

/**
 * Throws `MalformedError`; its subclass `ExpansionError` if the result would exceed `maxBytes`.
 * `Codec.None` returns `bytes` itself.
 */
export function decompress(codec: Codec, bytes: Uint8Array, maxBytes: number): Uint8Array {
  return withDecompressed(codec, bytes, maxBytes, (plain) => codec === Codec.None ? plain : plain.slice());
}

/** Like `decompress`, but lends `use` the result in scratch memory. `use` must not keep it, nor decompress more. */
export function withDecompressed<T>(
  codec: Codec,
  bytes: Uint8Array,
  maxBytes: number,
  use: (plain: Uint8Array) => T,
): T {
  if (codec === Codec.None) {
    if (bytes.length > maxBytes) throw new ExpansionError(maxBytes);
    return use(bytes);
  }
  const decode = DECODERS[codec];
  if (!decode) throw new MalformedError(`compression codec ${codec} is unknown`);
  const output = new Output(maxBytes);
  try {
    decode(bytes, output);
    return use(output.bytes.subarray(0, output.length));
  } finally {
    output.release();
  }
}
