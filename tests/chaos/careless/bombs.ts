import { Codec, compress } from "../../../protocol/compression/mod.ts";
import { rawBatch } from "../../protocol/raw_batch.ts";

const MIB = 1024 * 1024;

/** A zstd frame of 128 MiB of zeros in 4 KB. It asks for the widest window, which the decoder fills as well. */
function zstdBomb() {
  return Uint8Array.fromHex(`28b52ffd0088${"02001000".repeat(1023)}03001000`);
}

/** One snappy block of under 1 MiB that expands as far as snappy can: 21 times. */
function snappyBomb() {
  return Uint8Array.fromHex(`8180800a0000${"fe0100".repeat(20 * MIB / 64)}`);
}

/** A small batch in each codec that expands to far more than it may. */
export function makeBombs() {
  const zeros = new Uint8Array(80 * MIB);
  return [
    { codec: Codec.Gzip, body: compress(Codec.Gzip, zeros) },
    { codec: Codec.Lz4, body: compress(Codec.Lz4, zeros) },
    { codec: Codec.Snappy, body: snappyBomb() },
    { codec: Codec.Zstd, body: zstdBomb() },
  ].map(rawBatch);
}
