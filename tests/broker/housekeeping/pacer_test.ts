import assert from "node:assert/strict";
import { pacer } from "../../../broker/partitions/chores.ts";

/** The delays of the timers that one slice of a chore waits for, if a turn of the event loop takes `turnMs`. */
async function timersOfSlice(turnMs, bytesPerSecond) {
  const timers = [];
  let nowMs = 0;
  const clock = {
    monotonicMs: () => nowMs,
    nextTurn: () => Promise.resolve(nowMs += turnMs),
    after(delayMs, callback) {
      timers.push(delayMs);
      queueMicrotask(callback);
      return new DisposableStack();
    },
  };
  await pacer(clock, bytesPerSecond, new AbortController().signal)(1e6);
  return timers;
}

Deno.test("a chore rests between slices only if others have work, or it has a rate", async () => {
  assert.deepEqual(await timersOfSlice(0.01, Infinity), []);
  assert.deepEqual(await timersOfSlice(1, Infinity), [0]);
  assert.deepEqual(await timersOfSlice(0.01, 2e6), [500]);
});
