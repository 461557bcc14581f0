import assert from "node:assert/strict";
import * as fc from "fast-check";
import { BLOCK_BYTES } from "../../../host/mod.ts";
import { Ring } from "../../../storage/journal/ring.ts";
import { entriesOf, roundAt, RoundBuilder } from "../../../storage/journal/round.ts";
import { unbudgetedMemory } from "../../../storage/storage_memory.ts";
import { utf8 } from "../../support/records.ts";

const steps = fc.array(
  fc.record({ action: fc.constantFrom("take", "take", "take", "free", "grow"), size: fc.integer({ min: 1, max: 4 }) }),
  { maxLength: 100, size: "max" },
);

Deno.test("a ring never hands out space that is in use, and an empty one always has room for a quarter", () =>
  fc.assert(
    fc.property(steps, (steps) => {
      const ring = new Ring(16);
      const live = [];
      for (const { action, size } of steps) {
        const fitted = ring.fits(size);
        if (action === "grow") ring.growTo(ring.capacity + 1);
        if (action === "free" && live.length > 0) ring.freeTo(live.splice(0, size).at(-1).end);
        assert(ring.fits(size) || (!fitted && live.length > 0));
        if (action !== "take" || !fitted) continue;
        const start = ring.take(size);
        const end = start + size;
        assert(end <= ring.capacity && live.every((other) => end <= other.start || start >= other.end));
        live.push({ start, end });
        assert(ring.usedBytes >= live.reduce((sum, { start, end }) => sum + end - start, 0));
      }
    }),
    { seed: 1, numRuns: 300 },
  ));

const entries = fc.array(
  fc.record({
    logName: fc.stringMatching(/^[\w.-]{1,20}$/),
    baseOffset: fc.maxSafeNat(),
    position: fc.nat(),
    batch: fc.integer({ min: 1, max: 5000 }).map((length) => Uint8Array.from({ length }, (_, i) => i + length)),
  }, { noNullPrototype: true }),
  { maxLength: 4 },
);

function parse(bytes, runId) {
  const round = roundAt(bytes, 0, runId);
  return round && entriesOf(bytes.subarray(0, round.length));
}

Deno.test("a round reads back as it was built, but not with a bit flipped, nor in another run", () => {
  const builder = new RoundBuilder(unbudgetedMemory().background);
  return fc.assert(
    fc.property(entries, fc.nat(), (entries, bit) => {
      let size = BLOCK_BYTES;
      for (const { logName, baseOffset, position, batch } of entries) {
        size = builder.sizeWith(utf8(logName), batch.length);
        builder.add(utf8(logName), baseOffset, position, batch);
      }
      const bytes = builder.finish({ runId: 7, sequence: 2 ** 40 }).slice();
      const { sequence, length } = roundAt(bytes, 0, 7);
      assert.deepEqual([bytes.length, bytes.length % BLOCK_BYTES, sequence], [size, 0, 2 ** 40]);
      assert(bytes.subarray(length).every((byte) => byte === 0));
      assert.deepEqual(parse(bytes, 7), entries);
      assert.equal(parse(bytes, 8), undefined);
      bytes[(bit >> 3) % length] ^= 1 << bit % 8;
      assert.equal(parse(bytes, 7), undefined);
    }),
    { seed: 1, numRuns: 200 },
  );
});
