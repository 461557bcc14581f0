import assert from "node:assert/strict";
import * as fc from "fast-check";
import { snappyCompress } from "hysnappy";
import {
  Codec,
  compress,
  compressInSteps,
  decompress,
  encoderOutput,
  ExpansionError,
  withDecompressed,
} from "../../protocol/compression/mod.ts";
import { xxhash32 } from "../../protocol/compression/xxhash32.ts";
import { MalformedError } from "../../protocol/reader.ts";
import { concat } from "../../protocol/writer.ts";
import { check, CODECS, damage, join, noise, unlessThrown, utf8 } from "./support.ts";

const LIMIT = 1 << 20;
const TEXT = utf8("rivulet ".repeat(12));

/** Stretches that repeat a pattern, of every kind from one long run to no repetition at all. */
const compressible = fc
  .array(fc.tuple(
    fc.oneof(fc.integer({ min: 1, max: 40 }), fc.integer({ min: 1, max: 70_000 })),
    fc.oneof(fc.nat(300), fc.nat(70_000)),
    fc.nat(9),
  ))
  .map((stretches) =>
    concat(stretches.map(([period, length, seed]) => {
      const pattern = noise(period, seed);
      return new Uint8Array(length).map((_, i) => pattern[i % period]);
    }))
  );

for (const codec of CODECS) {
  Deno.test(`${Codec[codec]}: gives back what was compressed, within a limit of exactly its length`, async () => {
    await check(150, compressible, (bytes) => {
      const compressed = compress(codec, bytes);
      assert.deepEqual(decompress(codec, compressed, bytes.length), bytes);
      if (bytes.length > 0) assert.throws(() => decompress(codec, compressed, bytes.length - 1), ExpansionError);
    });
  });
}

Deno.test("zstd: the highest level takes little memory, also in steps", () => {
  const [bytes, output] = [noise(40_000), encoderOutput(40_000)];
  compress(Codec.Zstd, bytes);
  const before = Deno.memoryUsage().rss;
  const steps = compressInSteps(bytes, output, { codec: Codec.Zstd, level: 22 }, 16_384);
  for (const _ of steps) assert.ok(Deno.memoryUsage().rss - before < 32 << 20);
  assert.deepEqual(decompress(Codec.Zstd, output.bytes.slice(0, output.length), bytes.length), bytes);
});

Deno.test("lz4: the levels that search give back what was compressed", async () => {
  await check(60, compressible, (bytes) => {
    for (const level of [1, 17]) {
      assert.deepEqual(decompress(Codec.Lz4, compress(Codec.Lz4, bytes, level), bytes.length), bytes);
    }
  });
});

for (const codec of CODECS.slice(1)) {
  const name = Codec[codec];
  const sample = compress(codec, join(TEXT, noise(40), TEXT, new Uint8Array(300), noise(20)));

  Deno.test(`${name}: shrinks repetitive data`, () => {
    assert.ok(compress(codec, utf8("rivulet ".repeat(20_000))).length < 16_000);
  });

  Deno.test(`${name}: output may fill the reused scratch memory, or outgrow it`, () => {
    for (const excess of [-1, 0, 1, 3_000_000]) {
      const bytes = concat([noise(100_000), new Uint8Array((2 << 20) - 200_000 + excess), noise(100_000, 3)]);
      assert.deepEqual(decompress(codec, compress(codec, bytes), 8 << 20), bytes);
    }
  });

  Deno.test(`${name}: large scratch memory is freed at once, and small is reused`, () => {
    const scratchFor = (length) =>
      withDecompressed(codec, compress(codec, new Uint8Array(length)), 8 << 20, (plain) => plain.buffer);
    assert.ok(scratchFor(5 << 20).detached);
    assert.equal(scratchFor(1000), scratchFor(500_000));
  });

  Deno.test(`${name}: refuses a bomb`, () => {
    assert.throws(() => decompress(codec, compress(codec, new Uint8Array(32 << 20)), LIMIT), ExpansionError);
  });

  Deno.test(`${name}: refuses data that is cut short or followed by more`, () => {
    for (let length = 0; length < sample.length; length++) {
      if (codec === Codec.Snappy && length === 16) continue; // The xerial header alone is a stream of no blocks.
      assert.throws(() => decompress(codec, sample.subarray(0, length), LIMIT), MalformedError, `length ${length}`);
    }
    for (const more of [[0], [1], [0, 0, 0, 0], noise(30)]) {
      assert.throws(() => decompress(codec, join(sample, more), LIMIT), MalformedError);
    }
  });

  Deno.test(`${name}: damaged data only ever throws MalformedError, and does no lasting harm`, async () => {
    const expected = decompress(codec, sample, LIMIT);
    await check(5000, damage, (apply) => {
      const output = unlessThrown(MalformedError, () => decompress(codec, apply(sample), 1000));
      assert.ok(!output || output.length <= 1000);
    });
    assert.deepEqual(decompress(codec, sample, LIMIT), expected);
  });
}

Deno.test("refuses an unknown codec", () => {
  assert.throws(() => decompress(5, TEXT, LIMIT), { name: "MalformedError", message: /codec 5/ });
});

Deno.test("gzip members and zstd frames are all decoded, under one limit", () => {
  for (const codec of [Codec.Gzip, Codec.Zstd]) {
    const three = join(compress(codec, TEXT), compress(codec, utf8("")), compress(codec, noise(50)));
    assert.deepEqual(decompress(codec, three, LIMIT), join(TEXT, noise(50)));
    assert.throws(() => decompress(codec, three, TEXT.length + 49), ExpansionError);
    assert.throws(() => decompress(codec, three.subarray(0, -1), LIMIT), MalformedError);
  }
});

Deno.test("zstd: reads the zstd tool's frames, and checks their checksum", () => {
  const checksummed = Uint8Array.fromHex("28b52ffd24607d000040726976756c6574200100b5a97001441efc15");
  const streamed = Uint8Array.fromHex("28b52ffd00587d000040726976756c6574200100b5a97001");
  assert.deepEqual(decompress(Codec.Zstd, join(checksummed, streamed), LIMIT), join(TEXT, TEXT));
  assert.throws(() => decompress(Codec.Zstd, checksummed.with(-1, 0), LIMIT), /checksum/);
});

Deno.test("snappy: writes the xerial header, and also reads a raw block of any size", () => {
  assert.equal(compress(Codec.Snappy, TEXT).subarray(0, 16).toHex(), "82534e41505059000000000100000001");
  for (const bytes of [TEXT, new Uint8Array(5 << 20).fill(7)]) {
    assert.deepEqual(decompress(Codec.Snappy, snappyCompress(bytes), 8 << 20), bytes);
  }
});

Deno.test("snappy: a block must hold exactly the length that it declares", () => {
  const declaring = (...length) => () => decompress(Codec.Snappy, join(length, [8, 1, 2, 3]), 2 ** 31 - 1);
  assert.deepEqual(declaring(3)(), Uint8Array.of(1, 2, 3));
  assert.throws(declaring(2), MalformedError);
  assert.throws(declaring(4), MalformedError);
  assert.throws(declaring(0xff, 0xff, 0xff, 0xff, 0x07), /cannot hold the 2147483647/);
});

Deno.test("snappy: refuses a xerial version that Java consumers refuse", () => {
  assert.throws(() => decompress(Codec.Snappy, compress(Codec.Snappy, TEXT).with(11, 0), LIMIT), /version/);
});

const lz4 = (frame) => decompress(Codec.Lz4, frame, LIMIT);
const word = (value) => [value, value >> 8, value >> 16, value >> 24];

function lz4Frame(blocks, descriptor = [0x60, 0x40]) {
  const header = join(word(0x184d2204), descriptor, [xxhash32(join(descriptor)) >> 8]);
  return join(header, ...blocks.map((block) => join(word(block.length), block)), word(0));
}

Deno.test("lz4: reads the lz4 tool's frame with every optional field, and notices any change to it", () => {
  const frame = Uint8Array.fromHex(
    "04224d187c406000000000000000f6120000008f726976756c65742008004050756c6574200bd1e9d90000000072602e71",
  );
  assert.deepEqual(lz4(frame), TEXT);
  frame.forEach((byte, at) => assert.throws(() => lz4(frame.with(at, byte ^ 1)), MalformedError, `byte ${at}`));
});

Deno.test("lz4: refuses frames that consumers cannot read", () => {
  const block = [0x10, 7];
  assert.deepEqual(lz4(lz4Frame([block, block], [0x60, 0x70])), Uint8Array.of(7, 7));
  assert.throws(() => lz4(lz4Frame([block], [0x40, 0x40])), /linked blocks/);
  assert.throws(() => lz4(lz4Frame([block], [0x61, 0x40, ...word(1)])), /dictionary/);
  assert.throws(() => lz4(lz4Frame([block], [0xa0, 0x40])), /unknown version/);
  assert.throws(() => lz4(lz4Frame([block], [0x60, 0x30])), /block size/);
  assert.throws(() => lz4(lz4Frame([block], [0x68, 0x40, ...word(1), ...word(1)])), /declares 4294967297 bytes/);
  assert.throws(() => lz4(lz4Frame([noise(65_537)])), /larger than its frame allows/);
  assert.throws(() => lz4(lz4Frame([[], block]).with(10, 0x80)), /follows an empty one/);
});

Deno.test("lz4: a block can neither read nor write outside itself", () => {
  const tail = [0x50, 1, 2, 3, 4, 5];
  const run = (length) => [0x1f, 9, 1, 0, ...Array(Math.floor((length - 25) / 255)).fill(255), (length - 25) % 255];
  assert.deepEqual(lz4(lz4Frame([[0x10, 9, 1, 0, ...tail]])), Uint8Array.of(9, 9, 9, 9, 9, 1, 2, 3, 4, 5));
  assert.equal(lz4(lz4Frame([[...run(65_536), ...tail]])).length, 65_536);
  const badBlocks = {
    "a distance of zero": [0x10, 9, 0, 0, ...tail],
    "a distance into the previous block": [0x10, 9, 2, 0, ...tail],
    "more output than a block may have": [...run(65_537), ...tail],
    "literals past the end": [0x60, 1, 2, 3, 4, 5],
    "a literal count that never ends": [0xf0, 255, 255],
    "a match length that never ends": [0x1f, 9, 1, 0, ...Array(10).fill(255)],
    "a match at the very end": [0x10, 9, 1, 0],
  };
  for (const [fault, block] of Object.entries(badBlocks)) {
    assert.throws(() => lz4(lz4Frame([tail, block])), /does not decode/, fault);
  }
});

Deno.test("lz4: the largest block, made of literals alone, fits the decoder", () => {
  const literals = noise(4_177_000);
  const count = [...Array(Math.floor((literals.length - 15) / 255)).fill(255), (literals.length - 15) % 255];
  const block = concat([join([0xf0], count), literals]);
  const frame = concat([lz4Frame([], [0x60, 0x70]).subarray(0, 7), join(word(block.length)), block, join(word(0))]);
  assert.deepEqual(decompress(Codec.Lz4, frame, 8 << 20), literals);
});

Deno.test("zstd: a window of over 8 MiB halves the limit, since the decoder fills that as well", () => {
  const zerosWithWindow = (descriptor) => Uint8Array.fromHex(`28b52ffd00${descriptor}${"02001000".repeat(79)}03001000`);
  assert.equal(decompress(Codec.Zstd, zerosWithWindow("68"), 16 << 20).length, 10 << 20);
  assert.throws(() => decompress(Codec.Zstd, zerosWithWindow("69"), 16 << 20), /expands to more than/);
  assert.equal(decompress(Codec.Zstd, zerosWithWindow("88"), 20 << 20).length, 10 << 20);
});
