import { GCProfiler } from "node:v8";
import { Histogram } from "../histogram.ts";
import type { ProcessFigures } from "../mod.ts";

const SAMPLE_INTERVAL_MS = 250;
/** A process that nobody asks any more goes back to sleep. */
const WATCH_MS = 600_000;

/** Deno keeps no totals of garbage collection or of the event loop's delay, so these are gathered while in demand. */
export class Watch {
  readonly delays = new Histogram();
  collections = 0;
  collectingMs = 0;
  #untilMs = 0;
  #isRunning = false;
  #cancelSample?: () => void;

  constructor(private readonly ended: AbortSignal) {
    ended.addEventListener("abort", () => this.#cancelSample?.());
  }

  prolong(): void {
    this.#untilMs = performance.now() + WATCH_MS;
    if (!this.#isRunning) this.#sample();
  }

  #sample(): void {
    this.#isRunning = !this.ended.aborted && performance.now() < this.#untilMs;
    this.#cancelSample = undefined;
    if (!this.#isRunning) return;
    const profiler = new GCProfiler();
    profiler.start();
    const dueMs = performance.now() + SAMPLE_INTERVAL_MS;
    const timer = setTimeout(() => {
      this.delays.observe(Math.max(0, performance.now() - dueMs));
      // The cost is in nanoseconds, where Node's is in microseconds.
      for (const { cost } of profiler.stop().statistics) {
        this.collections++;
        this.collectingMs += cost / 1e6;
      }
      this.#sample();
    }, SAMPLE_INTERVAL_MS);
    Deno.unrefTimer(timer);
    this.#cancelSample = () => {
      clearTimeout(timer);
      profiler.stop();
    };
  }
}

let idleMs = 0;

export function measureProcess(watch: Watch): ProcessFigures {
  watch.prolong();
  const { rss, heapUsed, heapTotal, external } = Deno.memoryUsage();
  const { user, system } = process.cpuUsage();
  return {
    cpuMs: (user + system) / 1000,
    residentBytes: rss,
    heapUsedBytes: heapUsed,
    heapTotalBytes: heapTotal,
    externalBytes: external,
    collections: watch.collections,
    collectingMs: watch.collectingMs,
    loopDelays: watch.delays,
    loopIdleMs: fromProc(measureIdleMs),
    openFiles: fromProc(() => Array.from(Deno.readDirSync("/proc/self/fd")).length),
    maxOpenFiles: numberIn("/proc/self/limits", /^Max open files +(\d+)/m),
    diskReadBytes: numberIn("/proc/self/io", /^read_bytes: (\d+)/m),
    diskWrittenBytes: numberIn("/proc/self/io", /^write_bytes: (\d+)/m),
  };
}

/** The time for which this thread neither ran nor waited for a core. Deno's `eventLoopUtilization` is always 0. */
function measureIdleMs(): number {
  const [runningNs, queuedNs] = Deno.readTextFileSync("/proc/thread-self/schedstat").split(" ").map(Number);
  // The kernel's figures lag by up to a tick, and a counter that fell would be taken for a restart.
  return idleMs = Math.max(idleMs, performance.now() - (runningNs + queuedNs) / 1e6);
}

function numberIn(path: string, pattern: RegExp): number | undefined {
  return fromProc(() => Number(pattern.exec(Deno.readTextFileSync(path))![1]));
}

/** Not every kernel has each file, and none can be opened once the descriptors have run out. */
function fromProc(read: () => number): number | undefined {
  try {
    return read();
  } catch {
    return undefined;
  }
}
