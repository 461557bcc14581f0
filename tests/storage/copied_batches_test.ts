import assert from "node:assert/strict";
import { batchesIn, Codec, hasValidCrc, readBatchHeader, stampBatch } from "../../protocol/batch.ts";
import { committedStretch } from "../../protocol/client/stretch.ts";
import { filterBatch } from "../../protocol/filter_batch.ts";
import { encodeMarker } from "../../protocol/marker.ts";
import { concat } from "../../protocol/writer.ts";
import { batchesToAppend } from "../../storage/copied_batches.ts";
import { batchOf, recordsOf } from "../support/records.ts";

const at = (offset, batch) => (stampBatch(batch, offset, 7), batch);
const stretchOf = (offset, batches, aborted = []) =>
  committedStretch(concat(batches), { topic: "t", partition: 0, offset }, aborted);

/** Checks that the batches are sound and leave no gap, and returns their records. */
function appended(stretch, endOffset) {
  const records = [];
  for (const batch of batchesToAppend(stretch, endOffset)) {
    const { baseOffset, nextOffset, producerId, transactional } = readBatchHeader(batch);
    assert.deepEqual([baseOffset, producerId, transactional, hasValidCrc(batch)], [endOffset, -1, false, true]);
    records.push(...recordsOf(batch).map(({ offset, value }) => `${offset}:${value}`));
    endOffset = nextOffset;
  }
  assert(endOffset >= stretch.nextOffset);
  return records;
}

Deno.test("markers and aborted records become part of the batch before them, and are no holes", () => {
  const data = (value, producerId) =>
    batchOf([value], { producerId, producerEpoch: 0, baseSequence: 0, transactional: true });
  const marker = (producerId, isCommit) =>
    encodeMarker({ producerId, producerEpoch: 0, isCommit, coordinatorEpoch: 0 }, 0);
  const log = [data("a", 1), data("b", 2), marker(2, false), data("c", 2), marker(1, true), marker(2, true)];
  const stretch = stretchOf(0, log.map((batch, offset) => at(offset, batch)), [{ producerId: 2, firstOffset: 1 }]);
  assert.deepEqual([stretch.nextOffset, stretch.hasHoles, [...batchesIn(stretch.bytes)].length], [6, false, 2]);
  assert.deepEqual([0, 2, 6].map((end) => appended(stretch, end)), [["0:a", "3:c"], ["3:c"], []]);
});

Deno.test("a compacted batch that begins below the log's end gives only its later records", () => {
  const batch = () => filterBatch(at(10, batchOf([..."abcdef"], { codec: Codec.Zstd })), ({ offset }) => offset !== 13);
  assert.equal(stretchOf(12, [batch()]).hasHoles, true);
  assert.deepEqual(appended(stretchOf(12, [batch()]), 12), ["12:c", "14:e", "15:f"]);
  assert.deepEqual(appended(stretchOf(10, [batch()]), 13), ["14:e", "15:f"]);
});

Deno.test("a gap may be wider than a batch can span", () => {
  const stretch = stretchOf(0, [at(0, batchOf(["a"])), at(1e10, batchOf(["b"]))]);
  assert.deepEqual(appended(stretch, 0), ["0:a", "10000000000:b"]);
});

Deno.test("a stretch that starts past the end, or is damaged, is refused", () => {
  const stretch = stretchOf(5, [at(5, batchOf(["a"]))]);
  assert.throws(() => appended(stretch, 4), /ends at offset 4/);
  stretch.bytes[stretch.bytes.length - 2] ^= 1;
  assert.throws(() => appended(stretch, 5), /not whole and plain/);
  assert.throws(() => stretchOf(5, [stretch.bytes]), /checksum is wrong/);
});
