import assert from "node:assert/strict";
import * as fc from "fast-check";
import { crc32c } from "../../protocol/crc32c.ts";
import { check, noise, utf8 } from "./support.ts";

function advanceBitwise(state, byte) {
  state ^= byte;
  for (let bit = 0; bit < 8; bit++) state = state & 1 ? (state >>> 1) ^ 0x82f63b78 : state >>> 1;
  return state;
}

const bitwise = (bytes) => ~bytes.reduce(advanceBitwise, -1) >>> 0;

Deno.test("gives the standard check values", () => {
  assert.equal(crc32c(utf8("")), 0);
  assert.equal(crc32c(utf8("123456789")), 0xe3069283);
  assert.equal(crc32c(new Uint8Array(32)), 0x8a9136aa);
});

Deno.test("agrees with the bitwise definition at every length up to three chunks", () => {
  const bytes = noise(52_000);
  for (let length = 0, state = -1; length < bytes.length; state = advanceBitwise(state, bytes[length++])) {
    assert.equal(crc32c(bytes.subarray(0, length)), ~state >>> 0, `length ${length}`);
  }
});

Deno.test("does not depend on alignment or on earlier inputs, and leaves its input alone", async () => {
  await check(200, fc.nat(16), fc.noBias(fc.nat(70_000)), fc.nat(), (start, length, seed) => {
    const bytes = noise(start + length, seed).subarray(start);
    const expected = bitwise(bytes);
    assert.equal(crc32c(bytes), expected);
    assert.equal(bitwise(bytes), expected);
  });
});

Deno.test("takes inputs far larger than its memory", () => {
  const bytes = noise(5_000_003);
  assert.equal(crc32c(bytes), bitwise(bytes));
});
