import assert from "node:assert/strict";
import { BATCH_HEADER_BYTES, readBatchHeader } from "../../protocol/batch.ts";
import { BatchCursor, USUAL_BATCH_BYTES } from "../../storage/batch_cursor.ts";
import { batchOf } from "../support/records.ts";
import { LogRig } from "./support.ts";

const VALUE = "x".repeat(3_500_000);

Deno.test("a large batch is checked in pieces, and a flipped bit in any of them is found", async () => {
  const batch = batchOf([VALUE]);
  const outline = () => {
    const read = (into, position) => {
      assert(into.length <= USUAL_BATCH_BYTES);
      into.set(batch.subarray(position, position + into.length));
      return into.length;
    };
    return new BatchCursor({ read }, 0, batch.length, 4096).checkedOutline(readBatchHeader(batch));
  };
  assert.deepEqual(await outline(), batch.slice(0, BATCH_HEADER_BYTES));
  for (const at of [30, 100, 2_000_000, batch.length - 1]) {
    batch[at] ^= 1;
    assert.equal(await outline(), undefined);
    batch[at] ^= 1;
  }
});

Deno.test("a large batch in the tail is recovered with its producer", async () => {
  const rig = await LogRig.open({ segmentBytes: 1 << 30 });
  rig.append([VALUE], { producerId: 7, producerEpoch: 0, baseSequence: 0 });
  rig.append(["after"]);
  await rig.durable();
  rig.process.kill();
  await rig.reopen();
  assert.deepEqual((await rig.values()).map(({ length }) => length), [VALUE.length, 5]);
  assert(rig.log.producers.has(7));
});
