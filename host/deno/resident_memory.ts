/**
 * The budget's shares count what is in use. V8 and malloc also keep what was used before, and neither knows the limit. So
 * a process that is one node watches what it really holds, and gives the rest back in time.
 */
import type { ResidentMemory } from "../mod.ts";
import { trimHeap } from "./libc.ts";
import { collectAll, watchGarbage } from "./shed_memory.ts";

const MIB = 1024 * 1024;
/** For the pages of the executable that a busy node runs, and what the kernel holds for it. */
const CODE_BYTES = 48 * MIB;
const LOOK_INTERVAL_MS = 250;
/** With less room than this, the process is looked at ten times as often. */
const TIGHT_BYTES = 32 * MIB;
/** V8 frees most buffers a little after a collection, on another thread. */
const SETTLE_MS = 20;
/** What is promised is written, and so resident, by then. */
const PROMISE_MS = 500;
/** A burst of work may let no timer fire, so whoever asks has the process looked at, but only this often. */
const FRESH_MS = 5;
/** Clients are served for this many times as long as a collection took, before the next. */
const REST_FACTOR = 2;
/** A node that is full of state gains nothing from collecting sooner. */
const MIN_GROWTH_BYTES = 6 * MIB;
/** Trimming malloc's heap takes a millisecond or two, and a busy node soon needs some of those pages again. */
const TRIM_INTERVAL_MS = 200;

/** Undefined where the system does not tell, which Deno also requires every permission for. */
export function residentMemory(): ResidentMemory | undefined {
  try {
    return new ProcessMemory(Deno.openSync("/proc/self/status"));
  } catch {
    return undefined;
  }
}

class ProcessMemory implements ResidentMemory {
  readonly #buffer = new Uint8Array(4096);
  #ceilingBytes = Infinity;
  #heldBytes = 0;
  /** The least that has been held since the last collection. */
  #liveBytes = 0;
  /** What `makeRoom` has promised last, as what the process will then hold. */
  #promise = { heldBytes: 0, untilMs: 0 };
  #measuredMs = -Infinity;
  #restedMs = 0;
  #lastTrim = { heldBytes: 0, ms: 0 };

  /** The file stays open, since descriptors may run out. */
  constructor(private readonly status: Deno.FsFile) {}

  roomBytes(): number {
    if (performance.now() - this.#measuredMs > FRESH_MS) this.#look();
    const promisedBytes = this.#measuredMs < this.#promise.untilMs ? this.#promise.heldBytes : 0;
    return this.#ceilingBytes - Math.max(this.#heldBytes, promisedBytes);
  }

  keepWithin(limitBytes: number): void {
    this.#ceilingBytes = limitBytes - CODE_BYTES;
    watchGarbage(() => this.#look());
    const watch = () => later(this.roomBytes() < TIGHT_BYTES ? LOOK_INTERVAL_MS / 10 : LOOK_INTERVAL_MS, watch);
    watch();
  }

  makeRoom(bytes: number, limitBytes?: number): boolean {
    const ceilingBytes = limitBytes === undefined ? this.#ceilingBytes : limitBytes - CODE_BYTES;
    const fits = () => this.#heldBytes + bytes <= ceilingBytes;
    this.#measure();
    if (!fits() && this.#heldBytes - this.#liveBytes > MIN_GROWTH_BYTES) this.#shed();
    if (!fits()) return false;
    this.#promise = { heldBytes: this.#heldBytes + bytes, untilMs: this.#measuredMs + PROMISE_MS };
    return true;
  }

  /** Sheds at half the way from what is live to the ceiling. */
  #look(): void {
    this.#measure();
    this.#trimIfGrown();
    const allowedGrowth = Math.max(MIN_GROWTH_BYTES, (this.#ceilingBytes - this.#liveBytes) / 2);
    if (this.#heldBytes - this.#liveBytes > allowedGrowth && this.#measuredMs >= this.#restedMs) this.#shed();
  }

  /** Buffers of changing sizes leave malloc with ten megabytes and more that it does not use. */
  #trimIfGrown(): void {
    const last = this.#lastTrim;
    last.heldBytes = Math.min(last.heldBytes, this.#heldBytes);
    if (this.#heldBytes - last.heldBytes <= MIN_GROWTH_BYTES || this.#measuredMs - last.ms < TRIM_INTERVAL_MS) return;
    trimHeap();
    this.#measure();
    this.#lastTrim = { heldBytes: this.#heldBytes, ms: this.#measuredMs };
  }

  #shed(): void {
    const startMs = performance.now();
    collectAll();
    trimHeap();
    later(SETTLE_MS, trimHeap);
    this.#liveBytes = Infinity;
    this.#measure();
    this.#restedMs = this.#measuredMs + REST_FACTOR * (this.#measuredMs - startMs);
  }

  /** Anonymous memory is what the kernel cannot take back. */
  #measure(): void {
    this.status.seekSync(0, Deno.SeekMode.Start);
    const text = new TextDecoder().decode(this.#buffer.subarray(0, this.status.readSync(this.#buffer) ?? 0));
    this.#heldBytes = 1024 * Number(/^RssAnon:\s+(\d+)/m.exec(text)?.[1] ?? 0);
    this.#measuredMs = performance.now();
    this.#liveBytes = Math.min(this.#liveBytes, this.#heldBytes);
  }
}

function later(delayMs: number, callback: () => void): void {
  Deno.unrefTimer(setTimeout(callback, delayMs));
}
