import assert from "node:assert/strict";
import * as fc from "fast-check";
import { Codec, hasValidCrc } from "../../protocol/batch.ts";
import { compress } from "../../protocol/compression/mod.ts";
import { ErrorCode, KafkaError } from "../../protocol/errors.ts";
import { encodeBatch, recordsIn } from "../../protocol/records.ts";
import { validateProducedBatch } from "../../protocol/validate_batch.ts";
import { field, rawBatch, rawRecord, varint } from "./raw_batch.ts";
import { check, CODECS, damage, join, noise, unlessThrown } from "./support.ts";

const { CorruptMessage, InvalidRecord, InvalidTimestamp, MessageTooLarge, UnsupportedCompressionType } = ErrorCode;
const RULES = { maxBytes: 1_048_588, allowZstd: true, requireKeys: false };

function assertRefused(batch, code, message, rules = {}) {
  assert.throws(() => validateProducedBatch(batch, { ...RULES, ...rules }), { name: "KafkaError", code, message });
}

const BAD_BATCHES = [
  ["no bytes", new Uint8Array(0), InvalidRecord, /got 0 bytes/],
  ["a cut header", rawBatch().subarray(0, 30), InvalidRecord, /only 30 were sent/],
  ["a length beyond the bytes sent", rawBatch({ lengthError: 1 }), InvalidRecord, /only 71 were sent/],
  ["a length within the header", rawBatch({ lengthError: -50 }), CorruptMessage, /less than its header/],
  ["a negative length", rawBatch({ lengthError: -100 }), CorruptMessage, /less than its header/],
  ["two batches", join(rawBatch(), rawBatch()), InvalidRecord, /71 bytes follow/],
  ["bytes after the batch", join(rawBatch(), [0]), InvalidRecord, /1 bytes follow/],
  ["message format 0", rawBatch({ magic: 0 }), InvalidRecord, /format 0 is not supported/],
  ["message format 1", rawBatch({ magic: 1 }), InvalidRecord, /format 1 is not supported/],
  ["message format 3", rawBatch({ magic: 3 }), CorruptMessage, /format 3 is unknown/],
  ["a wrong CRC", rawBatch({ crcError: 1 }), CorruptMessage, /CRC/],
  ["a base offset", rawBatch({ baseOffset: 5n }), InvalidRecord, /base offset is 5/],
  ["no records", rawBatch({ records: [] }), InvalidRecord, /at least one/],
  ["a negative count", rawBatch({ recordCount: -1, lastOffsetDelta: 0 }), InvalidRecord, /at least one/],
  ["more offsets than records", rawBatch({ lastOffsetDelta: 1 }), InvalidRecord, /1 records for 2 offsets/],
  ["a control batch", rawBatch({ flags: 0x20 }), InvalidRecord, /control/],
  ["a producer without a sequence", rawBatch({ producerId: 7n, producerEpoch: 0 }), InvalidRecord, /sequence -1/],
  ["LogAppendTime", rawBatch({ flags: 0x08 }), InvalidTimestamp, /LogAppendTime/],
  ["an unknown codec", rawBatch({ flags: 5 }), UnsupportedCompressionType, /codec 5/],
];

for (const [name, batch, code, message] of BAD_BATCHES) {
  Deno.test(`refuses ${name}`, () => assertRefused(batch, code, message));
}

const one = (parts) => ({ records: [rawRecord(parts)] });
const BAD_RECORDS = [
  ["fewer records than declared", { recordCount: 2 }, /fewer records/],
  ["a huge count", { recordCount: 0x7fffffff }, /fewer records/],
  ["more records than declared", { records: [rawRecord(), rawRecord()], recordCount: 1 }, /10 bytes follow/],
  ["a repeated offset", { records: [rawRecord(), rawRecord()] }, /Record 1 has the offset delta 0/],
  ["a skipped offset", one({ offsetDelta: varint(1) }), /Record 0 has the offset delta 1/],
  ["a record longer than the batch", one({ lengthError: 1 }), /length of 10 does not fit/],
  ["a record shorter than its fields", one({ lengthError: -1 }), /do not add up/],
  ["a negative record length", one({ lengthError: -10 }), /length of -1 does not fit/],
  ["padding in a record", one({ headers: [0, 0] }), /do not add up/],
  ["a cut varint", one({ headers: [0x80] }), /cut short/],
  ["a key longer than its record", one({ key: varint(100) }), /key of 100 bytes/],
  ["a value of 2 GiB", one({ value: varint(0x7fffffff) }), /value of 2147483647 bytes/],
  ["a length below -1", one({ value: varint(-2) }), /value of -2 bytes/],
  ["a negative header count", one({ headers: varint(-1) }), /-1 headers/],
  ["a huge header count", one({ headers: varint(0x7fffffff) }), /cut short/],
  ["a null header key", one({ headers: join(varint(1), field(null), field([1])) }), /key is null/],
  ["a header value longer than its record", one({ headers: join(varint(1), field([1]), varint(9)) }), /header value/],
  ["an overlong varint", one({ offsetDelta: [0x80, 0x80, 0x80, 0x80, 0x80, 0] }), /32 bits/],
  ["an overlong timestamp", one({ timestampDelta: [...Array(10).fill(0x80), 0] }), /64 bits/],
];

for (const [name, parts, message] of BAD_RECORDS) {
  Deno.test(`refuses ${name}, under every codec`, () => {
    for (const codec of CODECS) assertRefused(rawBatch({ ...parts, codec }), InvalidRecord, message);
  });
}

Deno.test("refuses data that does not decompress, with a code that clients do not retry", () => {
  for (const codec of CODECS.slice(1)) {
    assertRefused(rawBatch({ codec, body: noise(50) }), InvalidRecord, /Cannot read/);
  }
});

Deno.test("a batch may be exactly as large as the limit", () => {
  validateProducedBatch(rawBatch(), { ...RULES, maxBytes: 71 });
  assertRefused(rawBatch(), MessageTooLarge, /71 bytes, but max.message.bytes is 70/, { maxBytes: 70 });
});

Deno.test("zstd alone needs a recent Produce version", () => {
  validateProducedBatch(rawBatch({ codec: Codec.Lz4 }), { ...RULES, allowZstd: false });
  assertRefused(rawBatch({ codec: Codec.Zstd }), UnsupportedCompressionType, /version 7/, { allowZstd: false });
});

Deno.test("a compacted topic takes an empty key, but not a null one", () => {
  validateProducedBatch(rawBatch(one({ key: field([]) })), { ...RULES, requireKeys: true });
  assertRefused(rawBatch(one({ key: field(null) })), InvalidRecord, /A record has no key/, { requireKeys: true });
});

Deno.test("a transactional batch is left to the caller, unchanged", () => {
  const make = () => rawBatch({ flags: 0x10, producerId: 7n, producerEpoch: 0, baseSequence: 0 });
  const batch = make();
  validateProducedBatch(batch, RULES);
  assert.deepEqual(batch, make());
});

Deno.test("the max timestamp ends up exact, whatever was sent", async () => {
  const near = (center) => fc.bigInt(-3n, 3n).map((offset) => BigInt.asIntN(64, center + offset));
  const long = fc.oneof(
    fc.bigInt(-(2n ** 63n), 2n ** 63n - 1n),
    ...[0n, 2n ** 41n, 2n ** 52n, -(2n ** 52n), 2n ** 53n, 2n ** 63n].map(near),
  );
  await check(5000, long, fc.array(long, { minLength: 1, maxLength: 4 }), long, (baseTimestamp, deltas, sent) => {
    const records = deltas.map((delta, i) => rawRecord({ timestampDelta: varint(delta), offsetDelta: varint(i) }));
    const timestamps = deltas.map((delta) => BigInt.asIntN(64, baseTimestamp + delta));
    const maxTimestamp = timestamps.reduce((max, timestamp) => timestamp > max ? timestamp : max, -1n);
    for (const given of [sent, -1n, maxTimestamp, maxTimestamp ^ 1n]) {
      const batch = rawBatch({ records, baseTimestamp, maxTimestamp: given });
      validateProducedBatch(batch, RULES);
      assert.deepEqual(batch, rawBatch({ records, baseTimestamp, maxTimestamp }));
    }
  });
});

Deno.test("an unset max timestamp is corrected under every codec, where the batch lies", () => {
  const records = [5, 9, -3].map((delta, i) => rawRecord({ timestampDelta: varint(delta), offsetDelta: varint(i) }));
  for (const codec of CODECS) {
    const request = join([1, 2, 3], rawBatch({ records, codec, maxTimestamp: -1n }), [4]);
    validateProducedBatch(request.subarray(3, -1), RULES);
    assert.deepEqual(request, join([1, 2, 3], rawBatch({ records, codec, maxTimestamp: 1009n }), [4]));
  }
});

for (const codec of CODECS) {
  Deno.test(`${Codec[codec]}: a damaged batch is refused with a KafkaError, or else can be read`, async () => {
    const headers = join(varint(2), field([1]), field(null), field([]), field([2, 2]));
    const records = [0, 1, 2].map((i) => rawRecord({ offsetDelta: varint(i), value: field(noise(20)), headers }));
    const plain = join(...records);
    const intact = rawBatch({ records, codec });
    let accepted = 0;
    await check(1500, damage, (apply) => {
      const batches = [
        apply(intact),
        rawBatch({ records, codec, body: apply(intact.subarray(61)) }),
        rawBatch({ records, codec, body: compress(codec, apply(plain)) }),
      ];
      for (const batch of batches) {
        if (!unlessThrown(KafkaError, () => (validateProducedBatch(batch, RULES), true))) continue;
        assert.ok(hasValidCrc(batch));
        assert.equal([...recordsIn(batch)].length, 3);
        accepted++;
      }
    });
    assert.ok(accepted > 100, "damage to a value should pass");
  });
}

for (const codec of CODECS.slice(1)) {
  Deno.test(`${Codec[codec]}: a batch may expand past 32 MiB only if the limit on batches is higher`, () => {
    const batch = encodeBatch([{ key: null, value: new Uint8Array(32 << 20), timestamp: 0 }], { codec });
    assertRefused(batch, MessageTooLarge, /expands to more than 33554432 bytes/, { maxBytes: 8 << 20 });
    validateProducedBatch(batch, { ...RULES, maxBytes: 33 << 20 });
  });
}
