import assert from "node:assert/strict";
import { At, BATCH_HEADER_BYTES, readBatchHeader, stampCrc } from "../../protocol/batch.ts";
import { Codec, compress, decompress } from "../../protocol/compression/mod.ts";
import { decodeSnappyElements } from "../../protocol/compression/snappy_in_place.ts";
import { KafkaError } from "../../protocol/errors.ts";
import { MalformedError, Reader } from "../../protocol/reader.ts";
import { encodeBatch, recordsIn } from "../../protocol/records.ts";
import { validateProducedBatch } from "../../protocol/validate_batch.ts";
import { concat, setInt32 } from "../../protocol/writer.ts";
import { rawBatch } from "../protocol/raw_batch.ts";
import { CODECS } from "../protocol/support.ts";
import { utf8 } from "../support/records.ts";
import { isAccepted, mutate } from "./mutate.ts";

const MAX_BYTES = 100_000;
const XERIAL_PREFIX_BYTES = 20;

const content = (random) => utf8(random.bytes(random.integer(1, 12)).toHex().repeat(random.integer(0, 30)));

export function batches(random) {
  const record = () => ({
    key: random.pick([null, utf8("key")]),
    value: content(random),
    timestamp: 1000,
    headers: [],
  });
  const plain = encodeBatch([record(), { ...record(), headers: [{ key: "h", value: utf8("v") }] }, record()]);
  const records = plain.subarray(BATCH_HEADER_BYTES);
  const seeds = CODECS.map((codec) => rawBatch({ codec, body: compress(codec, records), recordCount: 3 }));
  return {
    run() {
      const codec = random.pick([Codec.None, Codec.Snappy, Codec.Lz4]);
      const batch = random.chance(0.5)
        ? mutate(random, random.pick(seeds))
        : rawBatch({ codec, body: compress(codec, mutate(random, records)), recordCount: 3 });
      // Without a true length and CRC, little else would be looked at.
      if (batch.length >= BATCH_HEADER_BYTES && random.chance(0.9)) {
        setInt32(batch, At.length, batch.length - At.leaderEpoch);
        stampCrc(batch);
      }
      return isAccepted([KafkaError], () => {
        validateProducedBatch(batch, { maxBytes: MAX_BYTES, allowZstd: true, requireKeys: false });
        assert.equal([...recordsIn(batch)].length, readBatchHeader(batch).recordCount);
      });
    },
  };
}

function decoder(random, codec, formsOf = (bytes) => [bytes]) {
  const seeds = Array.from({ length: 8 }, () => formsOf(compress(codec, content(random)))).flat();
  const decode = () => assert(decompress(codec, mutate(random, random.pick(seeds)), MAX_BYTES).length <= MAX_BYTES);
  return { run: () => isAccepted([MalformedError], decode) };
}

/** The decoder that is otherwise for large blocks only. What both it and the library accept, they must read alike. */
export function snappyElements(random) {
  const plain = concat([content(random), random.bytes(random.integer(1, 300)), content(random), content(random)]);
  const seed = compress(Codec.Snappy, plain).subarray(XERIAL_PREFIX_BYTES);
  const decode = (block) => {
    const reader = new Reader(block);
    const into = new Uint8Array(reader.unsignedVarint() % MAX_BYTES);
    decodeSnappyElements(reader, into);
    return into;
  };
  assert.deepEqual(decode(seed), plain);
  return {
    async run() {
      const block = mutate(random, seed);
      if (!await isAccepted([MalformedError], () => decode(block))) return false;
      await isAccepted(
        [MalformedError],
        () => assert.deepEqual(decompress(Codec.Snappy, block, MAX_BYTES), decode(block)),
      );
      return true;
    },
  };
}

export const lz4 = (random) => decoder(random, Codec.Lz4);
export const snappy = (random) =>
  decoder(random, Codec.Snappy, (framed) => [framed, framed.subarray(XERIAL_PREFIX_BYTES)]);
