/** Kafka's compression codecs, all synchronous. */
import { MalformedError } from "../reader.ts";
import { ExpansionError } from "./limits.ts";
import { decodeLz4 } from "./lz4_decode.ts";
import { encodeLz4 } from "./lz4_encode.ts";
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

/**
 * Throws `MalformedError`; its subclass `ExpansionError` if the result would exceed `maxBytes`.
 * `Codec.None` returns `bytes` itself.
 */
export function decompress(codec: Codec, bytes: Uint8Array, maxBytes: number): Uint8Array {
  const output = decompressBriefly(codec, bytes, maxBytes);
  return codec === Codec.Lz4 ? output.slice() : output;
}

/** Like `decompress`, but the result may lie in scratch memory that the next call of either overwrites. */
export function decompressBriefly(codec: Codec, bytes: Uint8Array, maxBytes: number): Uint8Array {
  switch (codec) {
    case Codec.None:
      if (bytes.length > maxBytes) throw new ExpansionError(maxBytes);
      return bytes;
    case Codec.Gzip:
      return decodeGzip(bytes, maxBytes);
    case Codec.Snappy:
      return decodeSnappy(bytes, maxBytes);
    case Codec.Lz4:
      return decodeLz4(bytes, maxBytes);
    case Codec.Zstd:
      return decodeZstd(bytes, maxBytes);
    default:
      throw new MalformedError(`compression codec ${codec} is unknown`);
  }
}
