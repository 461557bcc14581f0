import assert from "node:assert/strict";
import {
  batchesIn,
  Codec,
  hasValidCrc,
  isPlausible,
  readBatchHeader,
  stampBatch,
  stampLogAppendTime,
} from "../../protocol/batch.ts";
import { javaBatch } from "./java_batches.ts";
import { rawBatch } from "./raw_batch.ts";
import { join } from "./support.ts";

const JAVA_HEADER = {
  baseOffset: 0,
  nextOffset: 3,
  size: 119,
  leaderEpoch: -1,
  magic: 2,
  codec: Codec.Lz4,
  logAppendTime: false,
  transactional: false,
  control: false,
  baseTimestamp: 1_700_000_000_000,
  maxTimestamp: 1_700_000_009_000,
  producerId: 4321,
  producerEpoch: 3,
  baseSequence: 70,
  recordCount: 3,
};

Deno.test("reads a header that the Java client wrote, wherever it lies", () => {
  assert.deepEqual(readBatchHeader(javaBatch(Codec.Lz4)), JAVA_HEADER);
  assert.deepEqual(readBatchHeader(join([9, 9, 9], javaBatch(Codec.Lz4)), 3), JAVA_HEADER);
});

Deno.test("reads each flag on its own, and -1 for no producer", () => {
  const plain = readBatchHeader(rawBatch());
  assert.deepEqual([plain.producerId, plain.producerEpoch, plain.baseSequence], [-1, -1, -1]);
  for (const [name, flags] of [["logAppendTime", 0x08], ["transactional", 0x10], ["control", 0x20]]) {
    assert.deepEqual(readBatchHeader(rawBatch({ flags })), { ...plain, [name]: true });
  }
});

Deno.test("a header is plausible only with format 2, room for itself and offsets that advance", () => {
  assert.ok(isPlausible(readBatchHeader(rawBatch({ records: [], lastOffsetDelta: 0 }))));
  for (const fault of [{ magic: 1 }, { lengthError: -11 }, { baseOffset: -1n }, { lastOffsetDelta: -1 }]) {
    assert.equal(isPlausible(readBatchHeader(rawBatch(fault))), false, Object.keys(fault)[0]);
  }
  assert.equal(isPlausible(readBatchHeader(new Uint8Array(61))), false);
});

Deno.test("the CRC notices a change to any byte from itself on, and any cut", () => {
  const batch = javaBatch(Codec.None);
  assert.ok(hasValidCrc(batch));
  for (let at = 0; at < batch.length; at++) {
    assert.equal(hasValidCrc(batch.with(at, batch[at] ^ 1)), at < 17, `byte ${at}`);
    assert.equal(hasValidCrc(batch.subarray(0, at)), false);
  }
});

Deno.test("stamping sets the offset, epoch and append time, and keeps the CRC valid", () => {
  const batch = javaBatch(Codec.Lz4);
  stampBatch(batch, 2 ** 40 + 5, 9);
  const stamped = { ...JAVA_HEADER, baseOffset: 2 ** 40 + 5, nextOffset: 2 ** 40 + 8, leaderEpoch: 9 };
  assert.deepEqual(readBatchHeader(batch), stamped);
  assert.ok(hasValidCrc(batch));

  stampLogAppendTime(batch, 1_800_000_000_000);
  assert.deepEqual(readBatchHeader(batch), { ...stamped, logAppendTime: true, maxTimestamp: 1_800_000_000_000 });
  assert.ok(hasValidCrc(batch));
});

Deno.test("lists the whole batches before any cut, as views", () => {
  const [first, second] = [javaBatch(Codec.None), javaBatch(Codec.Gzip)];
  const bytes = join(first, second);
  for (let length = 0; length < bytes.length; length++) {
    assert.deepEqual([...batchesIn(bytes.subarray(0, length))], length < first.length ? [] : [first]);
  }
  assert.deepEqual([...batchesIn(bytes)], [first, second]);
  assert.ok(batchesIn(bytes).every((batch) => batch.buffer === bytes.buffer));
});

Deno.test("listing stops at a length that no batch can have", () => {
  for (const lengthError of [-11, -71, -1000]) {
    assert.deepEqual([...batchesIn(join(rawBatch(), rawBatch({ lengthError }), rawBatch()))], [rawBatch()]);
  }
});
