import assert from "node:assert/strict";
import * as fc from "fast-check";
import { cursorsAlong, formatCursor } from "../../../broker/http/cursor.ts";
import { brokerWith, valuesOf } from "./support.ts";

const PATH = "/topics/orders/records";
const ACCEPT = { accept: "application/x-ndjson" };

async function linesOf(reply) {
  const text = await (await reply).text();
  assert(text.endsWith("\n"));
  return text.slice(0, -1).split("\n").map((line) => JSON.parse(line));
}

const read = (sim, query = "") => linesOf(sim.http.send("GET", PATH + query, undefined, ACCEPT));

Deno.test("NDJSON has every record, ends with a mark, and goes on from any line", async () => {
  using sim = await brokerWith([[1, 2, 3], [], [4, 5]]);
  const lines = await read(sim, "?max_bytes=80");
  const { end, cursor } = lines.pop();
  assert.deepEqual([end, valuesOf(lines)], [true, [1, 2, 3, 4, 5]]);
  assert.deepEqual(await read(sim, `?cursor=${cursor}`), [{ end: true, cursor }]);

  const whole = (await read(sim)).slice(0, -1);
  assert.deepEqual(whole.map(({ cursor: _, ...record }) => record), (await sim.http.get(PATH)).records);
  for (const [at, { cursor }] of whole.entries()) {
    assert.deepEqual(valuesOf((await read(sim, `?cursor=${cursor}`)).slice(0, -1)), valuesOf(whole.slice(at + 1)));
  }
  assert.deepEqual((await read(sim, "?limit=2")).map(({ value, end }) => value ?? end), [1, 2, true]);
});

Deno.test("NDJSON waits out its timeout for more, and keeps stored JSON on one line", async () => {
  using sim = await brokerWith([[]]);
  const reading = read(sim, "?timeout=5000");
  for (const value of ['{\r\n"a":\n"é\\n"}\n', "no\njson"]) {
    await sim.sleep(4000);
    await sim.http.post(PATH, value);
  }
  assert.deepEqual((await reading).map(({ value, end }) => value ?? end), [{ a: "é\n" }, "no\njson", true]);
});

Deno.test("NDJSON that fails midway ends with the error and a cursor, not with the mark", async () => {
  using sim = await brokerWith([[1]]);
  const reading = read(sim, "?timeout=5000");
  await sim.sleep(1000);
  await sim.http.delete("/topics/orders");
  const [record, last, ...rest] = await reading;
  assert.deepEqual([last.error_code, last.cursor, last.end, rest], [40901, record.cursor, undefined, []]);
});

Deno.test("the last cursor of NDJSON commits it in a group", async () => {
  using sim = await brokerWith([[1], [2]]);
  const lines = await read(sim, "?group=g");
  assert.equal(lines.length, 3);
  assert.deepEqual((await read(sim, "?group=g"))[0].leased, [0, 1]);
  await sim.http.post(`/groups/g/commit?cursor=${lines[2].cursor}`);
  assert.deepEqual((await read(sim, "?group=g")).map(({ end, leased }) => [end, leased]), [[true, undefined]]);
});

Deno.test("a stream's cursors are those of a page", () => {
  const start = fc.oneof(fc.nat(1100), fc.maxSafeNat().map((offset) => Math.floor(offset / 2)));
  fc.assert(fc.property(fc.string(), fc.nat(12), start, fc.array(fc.nat(20)), (topicId, index, offset, steps) => {
    const cursor = { topicId, offsets: { 1: 7, 11: 1234 }, resetNumber: 0 };
    const cursorAt = cursorsAlong(cursor, index);
    for (const step of steps) {
      const offsets = { ...cursor.offsets, [index]: offset += step };
      assert.equal(new TextDecoder().decode(cursorAt(offset)), formatCursor({ ...cursor, offsets }));
    }
  }));
});
