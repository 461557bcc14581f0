/** Past the recovery point, a torn write is cut without a word, and damage is not. */
import assert from "node:assert/strict";
import { At } from "../../protocol/batch.ts";
import { batchOf } from "../support/records.ts";
import { LogRig } from "./support.ts";

/** Recovers a log of one batch for each value, all synced and none checkpointed, after `harm` has changed its bytes. */
async function recoverAfter(values, harm, options = {}) {
  const rig = await LogRig.open(options);
  for (const value of values) rig.append([value]);
  await rig.durable();
  rig.process.kill();
  const [path] = rig.files(".log");
  rig.drive.overwrite(path, harm(rig.drive.read(path)));
  await rig.reopen();
  return rig;
}

const flip = (position, mask = 1) => (bytes) => bytes.with(position, bytes[position] ^ mask);
const sizeOf = (value) => batchOf([value]).length;

Deno.test("a flipped bit anywhere in a batch but its epoch is damage, and the batch behind it is kept", async () => {
  const size = sizeOf("a");
  for (let bit = 0; bit < 8 * size; bit++) {
    if (bit >> 3 >= At.leaderEpoch && bit >> 3 < At.magic) continue;
    using rig = await recoverAfter("abc", flip(size + (bit >> 3), 1 << bit % 8));
    assert.deepEqual(rig.log.damagedTail, { offset: 1, reachesEnd: false }, `Bit ${bit}`);
    assert.deepEqual((await rig.read(2)).map(({ offset, value }) => [offset, value]), [[2, "c"]]);
  }
});

Deno.test("damage to the last batch is not taken for a short file", async () => {
  for (const position of [7, 8, 9, 11, 16, 18, 65]) {
    using rig = await recoverAfter("ab", flip(sizeOf("a") + position, 0x40));
    assert.deepEqual(rig.log.damagedTail, { offset: 1, reachesEnd: true }, `Byte ${position}`);
  }
});

Deno.test("damage is not taken for a torn write where a batch is rightly blank", async () => {
  using zeros = await recoverAfter(["\0".repeat(3000)], flip(1500));
  assert.equal(zeros.log.condition, "damaged");

  // The second batch has only the zeros with which its offset begins in the first sector.
  const first = "x".repeat(438);
  assert.equal(sizeOf(first), 508);
  using straddling = await recoverAfter([first, "b"], flip(508 + 65, 0x55));
  assert.equal(straddling.log.condition, "damaged");
});

Deno.test("a scrambled sector is damage, however many batches it takes", async () => {
  using rig = await recoverAfter(Array(30).fill("a"), (bytes) => bytes.fill(0xa5, 512, 1024));
  assert.deepEqual(rig.log.damagedTail, { offset: Math.floor(512 / sizeOf("a")), reachesEnd: false });
  assert.equal(rig.log.endOffset, 30);
});

Deno.test("the segments behind damage are kept", async () => {
  for (const position of [7, 65]) {
    using rig = await recoverAfter("abc", flip(position), { segmentBytes: 1 });
    assert.deepEqual(rig.log.damagedTail, { offset: 0, reachesEnd: false });
    assert.equal(rig.log.endOffset, 3);
  }
});

Deno.test("damage shows again after a stop, until it has been dealt with", async () => {
  using rig = await recoverAfter("ab", flip(sizeOf("a") + 65));
  await rig.world.sleep(10_000);
  await rig.log.close();
  await rig.reopen();
  assert.deepEqual(rig.log.damagedTail, { offset: 1, reachesEnd: true });
});

Deno.test("a short file or a blank sector is cut, and its bytes are kept", async () => {
  for (let length = 430; length < 445; length++) {
    const values = ["x".repeat(length), "y".repeat(1500), "z"];
    const start = sizeOf(values[0]);
    const harms = [
      (bytes) => bytes.subarray(0, start + 30),
      (bytes) => bytes.subarray(0, start + 1000),
      (bytes) => bytes.fill(0, start),
      (bytes) => bytes.fill(0, 1024, 1536),
      (bytes) => bytes.fill(0xff, start, 512 * Math.ceil((start + 1) / 512)),
    ];
    for (const harm of harms) {
      using rig = await recoverAfter(values, harm);
      assert.equal(rig.log.condition, "cut", `${harm} after ${start} bytes`);
      assert.deepEqual(await rig.values(), [values[0]]);
      assert.equal(rig.files(".torn").length, 1);
    }
  }
});
