import * as fc from "fast-check";
import { Codec } from "../../protocol/compression/mod.ts";

export const CODECS = [Codec.None, Codec.Gzip, Codec.Snappy, Codec.Lz4, Codec.Zstd];

export const utf8 = (text) => new TextEncoder().encode(text);
export const join = (...parts) => Uint8Array.from(parts.flatMap((part) => [...part]));

/** Runs a property with a fixed seed. Await it. */
export function check(numRuns, ...arbitrariesAndPredicate) {
  return fc.assert(fc.property(...arbitrariesAndPredicate), { seed: 2024, numRuns });
}

/** Bytes that do not compress, the same for the same seed. */
export function noise(length, seed = 1) {
  const bytes = new Uint8Array(length);
  for (let i = 0, state = seed | 1; i < length; i++) {
    state ^= state << 13;
    state ^= state >>> 17;
    state ^= state << 5;
    bytes[i] = state >> 8;
  }
  return bytes;
}

/** Functions that return a copy of some bytes, with a few of them overwritten, inserted or removed. */
export const damage = fc
  .array(
    fc.record({
      where: fc.noBias(fc.nat()),
      removed: fc.constantFrom(1, 1, 1, 0, 4),
      inserted: fc.oneof(
        { weight: 3, arbitrary: fc.array(fc.nat(255), { minLength: 1, maxLength: 1 }) },
        fc.constantFrom([], [0], [0xff], [0x7f, 0xff, 0xff, 0xff], [0x80, 0, 0, 0], [0xff, 0xff, 0xff, 0xff, 0x0f]),
      ),
    }),
    { minLength: 1, maxLength: 3 },
  )
  .map((edits) => (bytes) => {
    const damaged = [...bytes];
    for (const { where, removed, inserted } of edits) damaged.splice(where % (bytes.length || 1), removed, ...inserted);
    return Uint8Array.from(damaged);
  });

/** The result of `action`, or undefined if it throws `errorClass`. Any other error fails the test. */
export function unlessThrown(errorClass, action) {
  try {
    return action();
  } catch (error) {
    if (!(error instanceof errorClass)) throw error;
  }
}
