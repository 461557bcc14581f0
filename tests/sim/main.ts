/** `deno task sim [FIRST [LAST]]` runs those seeds, by default 1 to 2000. `SIM_LOG=1` shows what happens in them. */
import { runSeed } from "./cluster/run.ts";

const [first = 1, last = Deno.args.length === 0 ? 2000 : first] = Deno.args.map(Number);
const faults = {};
let acknowledged = 0;
let failed = 0;

for (let seed = first; seed <= last; seed++) {
  try {
    const result = await runSeed(seed);
    acknowledged += result.acknowledged;
    for (const [kind, count] of Object.entries(result.faults)) faults[kind] = (faults[kind] ?? 0) + count;
  } catch (error) {
    failed++;
    console.error(first === last ? error : error.message.slice(0, 400));
    if (Deno.env.has("SIM_STOP_AT_FIRST_FAILURE")) Deno.exit(1);
  }
  if (seed % 100 === 0 && seed < last) console.log(`Seed ${seed} of ${last}`);
}
console.log(
  `${acknowledged} batches acknowledged under ${
    Object.entries(faults).map((entry) => entry.toReversed().join(" ")).join(", ")
  }`,
);
console.log(`${last - first + 1 - failed} passed, ${failed} failed`);
Deno.exit(failed > 0 ? 1 : 0);
