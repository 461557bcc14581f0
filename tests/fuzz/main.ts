/**
 * Feeds mutated input to the broker's parsers, and fails on a crash, a hang or growth of memory.
 *
 *     deno task fuzz [COUNT] [SEED]
 *
 * Each round has the next seed, so `deno task fuzz 5100 SEED` replays the one that failed.
 */
import { SeededRandom } from "../sim/random.ts";
import { batches, lz4, snappy, snappyElements } from "./batch_targets.ts";
import { requests, saslTokens } from "./broker_targets.ts";
import { peerShapes, peerValues } from "./peer_body_target.ts";
import { discoveryPackets, peerHandshakes, peerMessages } from "./peer_targets.ts";

/** Each makes something whose `run` tries one input, and tells whether it was accepted. With its inputs in a round. */
const TARGETS = [
  [requests, 1800],
  [batches, 800],
  [lz4, 600],
  [snappy, 400],
  [snappyElements, 200],
  [peerHandshakes, 250],
  [peerMessages, 250],
  [peerShapes, 200],
  [peerValues, 100],
  [discoveryPackets, 300],
  [saslTokens, 200],
];
const ROUND_INPUTS = TARGETS.reduce((sum, [, inputs]) => sum + inputs, 0);
/** Over what was live after the first round. */
const MAX_GROWTH_MB = 16;
/** While the broker of a round still runs, with all that its requests have made. */
const MAX_HELD_MB = 128;

const [count = 100_000, firstSeed = 1] = Deno.args.map(Number);
if (!(Number.isInteger(count) && count > 0 && Number.isInteger(firstSeed))) {
  console.error("Usage: deno task fuzz [COUNT] [SEED]");
  Deno.exit(2);
}

function liveMegabytes() {
  globalThis.gc();
  globalThis.gc(); // Buffers are freed in the background, and the next collection waits for that.
  const { heapUsed, external } = Deno.memoryUsage();
  return (heapUsed + external) / 2 ** 20;
}

const progress = new Int32Array(new SharedArrayBuffer(4));
const watchdog = new Worker(new URL("watchdog.ts", import.meta.url), { type: "module" });
watchdog.postMessage(progress);

const tallies = Object.fromEntries(TARGETS.map(([{ name }]) => [name, { inputs: 0, accepted: 0 }]));
const liveAfterRounds = [];
let place;
addEventListener("unhandledrejection", () => console.error(`Failed in ${place}`));

for (let seed = firstSeed; progress[0] < count; seed++) {
  for (const [open, inputs] of TARGETS) {
    place = `${open.name}, in the round of ${ROUND_INPUTS} inputs with seed ${seed}`;
    try {
      const target = await open(new SeededRandom(seed));
      for (let i = 0; i < inputs && progress[0] < count; i++, Atomics.add(progress, 0, 1)) {
        tallies[open.name].inputs++;
        if (await target.run()) tallies[open.name].accepted++;
      }
      if (open === requests && liveMegabytes() > MAX_HELD_MB) throw new Error(`It holds over ${MAX_HELD_MB} MB`);
      await (target[Symbol.asyncDispose] ?? target[Symbol.dispose])?.();
    } catch (cause) {
      throw new Error(`Failed in ${place}`, { cause });
    }
  }
  await new Promise((resolve) => setTimeout(resolve)); // Lets the simulated worlds of this round run out.
  liveAfterRounds.push(liveMegabytes());
  const growth = liveAfterRounds.at(-1) - liveAfterRounds[0];
  if (growth > MAX_GROWTH_MB) throw new Error(`Live memory has grown by ${growth.toFixed()} MB, at seed ${seed}`);
}

watchdog.terminate();
console.table(tallies);
const [first, last] = [liveAfterRounds[0], liveAfterRounds.at(-1)].map((megabytes) => megabytes.toFixed(1));
console.log(
  `${count} inputs passed. Live memory was ${first} MB after the first round, and ${last} MB after the last.`,
);
