/**
 * `deno task sim [FIRST [LAST]]` runs those seeds, by default 1 to 2000. `SIM_LOG=1` shows what happens in them. A large
 * range uses every core, or `DENO_JOBS` of them.
 */
import { runSeed } from "./cluster/run.ts";

const MIN_SEEDS_PER_WORKER = 25;

const [first = 1, last = Deno.args.length === 0 ? 2000 : first] = Deno.args.map(Number);
if (!(Number.isInteger(first) && first <= last)) throw new Error("Usage: deno task sim [FIRST [LAST]]");
const cores = Number(Deno.env.get("DENO_JOBS") ?? navigator.hardwareConcurrency);
const workerCount = Math.min(cores, Math.floor((last - first + 1) / MIN_SEEDS_PER_WORKER));
const faults = {};
let acknowledged = 0;
let committed = 0;
let failed = 0;
let nextSeed = first;

async function runSeeds(run) {
  for (let seed; (seed = nextSeed++) <= last;) {
    try {
      const result = await run(seed);
      acknowledged += result.acknowledged;
      committed += result.committed;
      for (const [kind, count] of Object.entries(result.faults)) faults[kind] = (faults[kind] ?? 0) + count;
    } catch (error) {
      failed++;
      console.error(first === last ? error : error.message.slice(0, 400));
      if (Deno.env.has("SIM_STOP_AT_FIRST_FAILURE")) Deno.exit(1);
    }
    if (seed % 100 === 0 && seed < last) console.log(`Seed ${seed} of ${last}`);
  }
}

function startWorker() {
  const worker = new Worker(import.meta.resolve("./worker.ts"), { type: "module" });
  return (seed) =>
    new Promise((resolve, reject) => {
      worker.onmessage = ({ data: { result, message } }) => result ? resolve(result) : reject(new Error(message));
      worker.postMessage(seed);
    });
}

await Promise.all((workerCount > 1 ? Array.from({ length: workerCount }, startWorker) : [runSeed]).map(runSeeds));
console.log(
  `${acknowledged} batches acknowledged and ${committed} transactions committed under ${
    Object.entries(faults).map((entry) => entry.toReversed().join(" ")).join(", ")
  }`,
);
console.log(`${last - first + 1 - failed} passed, ${failed} failed`);
Deno.exit(failed > 0 ? 1 : 0);
