import assert from "node:assert/strict";
import { runSeed } from "./run.ts";

Deno.test("a quick set of seeds keeps every promise", async () => {
  const faults = new Set();
  for (let seed = 1; seed <= 25; seed++) Object.keys((await runSeed(seed)).faults).forEach((kind) => faults.add(kind));
  assert(faults.size >= 17, [...faults].join());
});

Deno.test("a seed replays exactly, whatever ran before it", async () => {
  const [first, other, again] = [await runSeed(7), await runSeed(8), await runSeed(7)];
  assert.equal(again.fingerprint, first.fingerprint);
  assert.notEqual(other.fingerprint, first.fingerprint);
});
