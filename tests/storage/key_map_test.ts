import assert from "node:assert/strict";
import { KeyMap } from "../../storage/compaction/key_map.ts";

const keyOf = (number: number, length: number) => new TextEncoder().encode(`${number}`.padStart(length, "k"));

Deno.test("a key map keeps the latest offset of keys of any length, as its arena and its table grow", () => {
  using map = new KeyMap(7, 0);
  const keys = [
    new Uint8Array(),
    keyOf(0, 70_000),
    ...Array.from({ length: 5000 }, (_, at) => keyOf(at, 250 + at % 10)),
  ];
  for (const base of [0, 2 ** 52]) {
    keys.forEach((key, at) => map.set(key, base + at));
    keys.forEach((key, at) => assert.equal(map.get(key), base + at));
  }
  assert.equal(map.get(keyOf(5000, 250)), undefined);
});

Deno.test("a key map takes at most 20 bytes besides each key", () => {
  using map = new KeyMap(7, 1024);
  for (let at = 0; at < 50_000; at++) map.set(keyOf(at, 10), at);
  assert.ok(map.peakBytes <= 50_000 * 30);
});
