import assert from "node:assert/strict";
import { readBatchHeader, stampBatch } from "../../protocol/batch.ts";
import { readMark, stampKeptRows, stampMark } from "../../protocol/keyed_batch.ts";
import { encodeBatch } from "../../protocol/records.ts";
import { KeyFiles } from "../../storage/key_files.ts";
import { RequestKeys } from "../../storage/request_keys.ts";
import { World } from "../sim/world.ts";

const MINUTE_MS = 60_000;
const batch = encodeBatch([{ key: null, value: null, timestamp: 1 }]);
const markOf = (n) => ({
  key: [n, Math.imul(n, 0x9e3779b1)],
  fingerprint: 2 ** 37 - 1 - n,
  isFirst: true,
  isLast: n % 2 > 0,
  isSpread: n % 3 > 0,
});

function add(keys, n, { runningMs = 0, leadersRows = keys.size } = {}) {
  stampBatch(batch, n, 0);
  stampMark(batch, markOf(n));
  stampKeptRows(batch, leadersRows);
  keys.apply(batch, readBatchHeader(batch), runningMs);
}

function assertHolds(keys, from, end) {
  assert.equal(keys.size, end - from);
  for (let n = 0; n < end; n++) assert.equal(keys.newest(markOf(n).key)?.baseOffset, n < from ? undefined : n);
}

Deno.test("a mark is read as it was written, and its batch has no producer", () => {
  for (const n of [0, 1, 2 ** 30 - 1]) {
    stampMark(batch, markOf(n));
    assert.deepEqual(readMark(batch), markOf(n));
    assert(readBatchHeader(batch).producerId < -1);
  }
});

Deno.test("keys are forgotten by age, and never early", () => {
  const keys = new RequestKeys();
  for (let n = 0; n < 5000; n++) add(keys, n, { runningMs: n * 1000 * MINUTE_MS + 1 });
  for (const from of [0, 1, 100, 4000, 5000]) {
    keys.forgetBefore(from * 1000 * MINUTE_MS + 1);
    assertHolds(keys, from, 5000);
  }
});

Deno.test("a replica that replays many days at once keeps all that its leader had, and little more", () => {
  const keys = new RequestKeys();
  for (let n = 0; n < 70_000; n++) add(keys, n, { leadersRows: Math.min(n, 10_000) });
  assert(keys.size > 10_000 && keys.size < 12_000, `${keys.size}`);
  assertHolds(keys, 70_000 - keys.size, 70_000);
});

Deno.test("keys come back from few files, without those forgotten, and not from a damaged one", async () => {
  using world = new World({ seed: 1 });
  const { disk } = world.addMachine("box").spawn().host;
  const files = new KeyFiles(disk, "/");
  const keys = new RequestKeys();
  let stored;
  for (let n = 0; n < 5000; n++) {
    add(keys, n, { runningMs: n * MINUTE_MS });
    keys.forgetBefore((n - 2999) * MINUTE_MS);
    if (n % 40 === 39) stored = await files.store(keys, n + 1);
  }
  assert(stored.files.length < 8 && stored.rows.length > 0, JSON.stringify(stored));
  assertHolds(await files.load(stored), 2000, 5000);
  assert.equal(await files.load({ ...stored, files: stored.files.map((file) => ({ ...file, crc: 1 })) }), undefined);
  await files.remove(stored.files[0].offset);
  assert.equal(await files.load(stored), undefined);
  assertHolds(await files.load(await files.store(keys, 5001)), 2000, 5000);
});
