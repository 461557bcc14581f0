import process from "node:process";
import { trimHeap } from "./libc.ts";

const LOOK_INTERVAL_MS = 5000;
const IDLE_CPU_MS = 100;
/** V8 frees its pages on another thread. */
const SETTLE_MS = 500;
const MAX_GARBAGE_BYTES = 8 * 1024 * 1024;

let garbageBytes = 0;
let onGarbage: (() => void) | undefined;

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
    collect({ type: "major", flavor: "last-resort" });
    Deno.unrefTimer(setTimeout(trimHeap, SETTLE_MS));
  }, LOOK_INTERVAL_MS);
  Deno.unrefTimer(timer);
}

/** Stops the process for up to 0.1 s. */
export function collectAll(): void {
  collect({ type: "major" });
}

/** For what is made and dropped fast. V8 would let 100 MB of buffers pile up, though a minor collection frees them. */
export function countGarbage(bytes: number): void {
  if ((garbageBytes += bytes) < MAX_GARBAGE_BYTES) return;
  garbageBytes = 0;
  collect({ type: "minor" });
  onGarbage?.();
}

/** Calls back after each few megabytes of counted garbage. */
export function watchGarbage(callback: () => void): void {
  onGarbage = callback;
}

/** It needs --expose-gc, which every way to run the program has but a bare `deno run`. */
function collect(options: object): void {
  (globalThis as { gc?: (options: object) => void }).gc?.(options);
}
