import type { Random } from "../../host/mod.ts";

/** Release 0.1.0 counts its ids up from 0, and never gets this far. */
const LEAST_ID = 2 ** 40;

/**
 * Ids are random, since a node that is restored from a backup would count the same ones again, and the new producer's
 * first batch would pass for a retry of the old one's. Against a million known producers, the odds of that are 1 in 10^10.
 */
export function newProducerId(random: Random): number {
  const bytes = random.bytes(8);
  const id = Number(new DataView(bytes.buffer, bytes.byteOffset).getBigUint64(0) >> 11n);
  return id < LEAST_ID ? newProducerId(random) : id;
}
