/** Kafka's compression codecs, all synchronous. */
import { MalformedError } from "../reader.ts";
import { decodeLz4 } from "./lz4_decode.ts";
import { encodeLz4 } from "./lz4_encode.ts";
import { ExpansionError, Output } from "./output.ts";
import { decodeSnappy, encodeSnappy } from "./snappy.ts";
import { decodeGzip, decodeZstd, encodeGzip, encodeZstd } from "./zlib.ts";

export { ExpansionError };

/** Numbered as in a batch's attributes. */
export enum Codec {
  None,
  Gzip,
  Snappy,
  Lz4,
  Zstd,
}

/** `Codec.None` returns `bytes` itself. */
export function compress(codec: Codec, bytes: Uint8Array): Uint8Array {
  switch (codec) {
    case Codec.None:
      return bytes;
    case Codec.Gzip:
      return encodeGzip(bytes);
    case Codec.Snappy:
      return encodeSnappy(bytes);
    case Codec.Lz4:
      return encodeLz4(bytes);
    case Codec.Zstd:
      return encodeZstd(bytes);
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
