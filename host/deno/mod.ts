import process from "node:process";
import type { Clock, Host, Logger, Random } from "../mod.ts";
import { DenoDisk } from "./disk.ts";
import { loadLibc } from "./libc.ts";
import { DenoNetwork } from "./network.ts";
import type { Watch } from "./process.ts";
import { countGarbage } from "./shed_memory.ts";
import { Timers } from "./timers.ts";

const scheduler = new Timers();

const timers: Omit<Clock, "synchronizedWallMs"> = {
  monotonicMs: () => performance.now(),
  wallMs: () => Date.now(),
  after: (delayMs, callback) => scheduler.after(delayMs, callback),
  nextTurn: () => new Promise((resolve) => setImmediate(resolve)),
};

const random: Random = {
  bytes: (length) => crypto.getRandomValues(new Uint8Array(length)),
  fraction: () => Math.random(),
};

/** The cache comes last, for a service whose sandbox hides its home. */
function stateDirectories(): string[] {
  const under = (variable: string, rest: string) => {
    const isReadable = Deno.permissions.querySync({ name: "env", variable }).state === "granted";
    const base = isReadable ? Deno.env.get(variable) : undefined;
    return base?.startsWith("/") ? [`${base}/${rest}`] : [];
  };
  return [
    ...under("XDG_STATE_HOME", "rivulet"),
    ...under("HOME", ".local/state/rivulet"),
    ...under("XDG_CACHE_HOME", "rivulet"),
  ];
}

/** The real machine. Without FFI, files are read in the thread pool and sent through buffers. */
export function denoHost(logger: Logger, { ffi } = { ffi: true }): Host & Disposable {
  const libc = ffi ? loadLibc() : undefined;
  const clock = { ...timers, synchronizedWallMs: () => libc?.isClockSynchronized() ? Date.now() : undefined };
  const ending = new AbortController();
  let watch: Watch | undefined;
  return {
    disk: new DenoDisk(libc, logger),
    network: new DenoNetwork(libc, clock, logger),
    clock,
    random,
    logger,
    stateDirectories: stateDirectories(),
    memoryLimitBytes: process.constrainedMemory() || Infinity,
    countGarbage,
    async measureProcess() {
      const { measureProcess, Watch } = await import("./process.ts");
      return measureProcess(watch ??= new Watch(ending.signal));
    },
    [Symbol.dispose]() {
      ending.abort();
      libc?.[Symbol.dispose]();
    },
  };
}
