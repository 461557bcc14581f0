import assert from "node:assert/strict";
import * as fc from "fast-check";
import { Codec, stampBatch, stampLogAppendTime } from "../../protocol/batch.ts";
import { MalformedError } from "../../protocol/reader.ts";
import { encodeBatch, recordsIn } from "../../protocol/records.ts";
import { validateProducedBatch } from "../../protocol/validate_batch.ts";
import { JAVA_RECORDS, javaBatch } from "./java_batches.ts";
import { rawBatch, rawRecord, varint } from "./raw_batch.ts";
import { check, CODECS, damage, noise, unlessThrown } from "./support.ts";

const bytes = fc.oneof(
  { weight: 20, arbitrary: fc.uint8Array() },
  fc.constantFrom(63, 64, 4096, 8191, 8192, 70_000).map((length) => noise(length)), // Round the varint sizes.
);
const records = fc.array(
  fc.record({
    key: fc.option(bytes),
    value: fc.option(bytes),
    headers: fc.array(fc.record({ key: bytes, value: fc.option(bytes) }, { noNullPrototype: true }), { maxLength: 3 }),
    timestamp: fc.oneof(fc.maxSafeInteger(), fc.nat(200).map((ms) => 1.7e12 + ms), fc.constantFrom(-1, 2 ** 63)),
  }),
  { minLength: 1 },
);

Deno.test("writes the same bytes as the Java client", () => {
  const options = { producerId: 4321, producerEpoch: 3, baseSequence: 70 };
  assert.deepEqual(encodeBatch(JAVA_RECORDS, options), javaBatch(Codec.None));
});

for (const codec of CODECS) {
  Deno.test(`${Codec[codec]}: reads what the Java client wrote`, () => {
    assert.deepEqual([...recordsIn(javaBatch(codec))], JAVA_RECORDS);
  });

  Deno.test(`${Codec[codec]}: an encoded batch is valid as it is, and gives its records back`, async () => {
    await check(150, records, fc.nat(), (given, baseOffset) => {
      const batch = encodeBatch(given, { codec });
      const validated = batch.slice();
      validateProducedBatch(validated, { maxBytes: batch.length, allowZstd: true, requireKeys: false });
      assert.deepEqual(validated, batch);
      stampBatch(batch, baseOffset, 0);
      assert.deepEqual([...recordsIn(batch)], given.map((record, i) => ({ ...record, offset: baseOffset + i })));
    });
  });

  Deno.test(`${Codec[codec]}: a cut or damaged batch only ever throws MalformedError`, async () => {
    const batch = javaBatch(codec);
    for (let length = 0; length < batch.length; length++) {
      assert.throws(() => [...recordsIn(batch.subarray(0, length))], MalformedError);
    }
    await check(2000, damage, (apply) => void unlessThrown(MalformedError, () => [...recordsIn(apply(batch))]));
  });
}

Deno.test("records stay intact while other batches are decompressed", () => {
  for (const codec of CODECS) {
    const kept = [...recordsIn(javaBatch(codec))];
    Array.from(recordsIn(encodeBatch([{ key: null, value: new Uint8Array(500), timestamp: 0 }], { codec })));
    assert.deepEqual(kept, JAVA_RECORDS);
  }
});

Deno.test("a LogAppendTime batch gives every record the batch's time", () => {
  const batch = javaBatch(Codec.None);
  stampLogAppendTime(batch, 42);
  assert.deepEqual([...recordsIn(batch)].map((record) => record.timestamp), [42, 42, 42]);
});

Deno.test("reads batches that compaction has thinned or emptied", () => {
  const survivors = [2, 9000].map((delta) => rawRecord({ offsetDelta: varint(delta) }));
  const thinned = rawBatch({ records: survivors, baseOffset: 100n, lastOffsetDelta: 9999 });
  assert.deepEqual([...recordsIn(thinned)].map((record) => record.offset), [102, 9100]);
  assert.deepEqual([...recordsIn(rawBatch({ records: [], flags: Codec.Gzip, lastOffsetDelta: 5 }))], []);
});

Deno.test("expansion can be limited for a batch from elsewhere", () => {
  assert.throws(() => [...recordsIn(javaBatch(Codec.Zstd), 100)], /expands to more than 100 bytes/);
});

Deno.test("a batch needs a record", () => {
  assert.throws(() => encodeBatch([]), /without records/);
});
