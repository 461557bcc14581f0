import process from "node:process";
import { trimHeap } from "./libc.ts";

const LOOK_INTERVAL_MS = 5000;
const IDLE_CPU_MS = 100;
/** V8 frees its pages on another thread. */
const SETTLE_MS = 500;

/**
 * Gives back what starting took: 9 MB, and 45 MB the first time, when Deno parses the program. Neither V8 nor malloc does so
 * unasked. Collecting stops the process for up to 0.1 s, so it waits for an idle moment, and happens once.
 */
export function shedStartupMemory(): void {
  trimHeap();
  let usage = process.cpuUsage();
  const timer = setInterval(() => {
    const { user, system } = process.cpuUsage(usage);
    usage = process.cpuUsage();
    if (user + system > 1000 * IDLE_CPU_MS) return;
    clearInterval(timer);
    // There under --expose-gc, which every way to run the program has but a bare `deno run`.
    (globalThis as { gc?: (options: object) => void }).gc?.({ type: "major", flavor: "last-resort" });
    Deno.unrefTimer(setTimeout(trimHeap, SETTLE_MS));
  }, LOOK_INTERVAL_MS);
  Deno.unrefTimer(timer);
}
