import { Cleanup } from "../async.ts";

/** `setTimeout` fires at once if asked to wait longer than this. */
const MAX_TIMEOUT_MS = 2 ** 31 - 1;
/** A timer that is this long may be late by up to `SLOT_MS`. */
const LONG_MS = 3000;
const SLOT_MS = 50;

/** One of Deno's timers takes most of a kilobyte, and each busy partition has several long ones. So those share. */
export class Timers {
  readonly #slots = new Map<number, Slot>();

  after(delayMs: number, callback: () => void): Disposable {
    if (!(delayMs >= LONG_MS)) return nativeTimer(delayMs, callback);
    const nowMs = performance.now();
    const dueMs = Math.ceil((nowMs + delayMs) / SLOT_MS) * SLOT_MS;
    const slot = this.#slots.get(dueMs) ?? this.#open(dueMs, nowMs);
    const timer = new SharedTimer(slot, callback);
    slot.timers.add(timer);
    return timer;
  }

  #open(dueMs: number, nowMs: number): Slot {
    const native = nativeTimer(dueMs - nowMs, () => {
      this.#slots.delete(dueMs);
      // Each in a task of its own, so that one that throws does not silence the rest.
      for (const timer of slot.timers) queueMicrotask(() => slot.timers.delete(timer) && timer.callback());
    });
    const close = () => {
      native[Symbol.dispose]();
      if (this.#slots.get(dueMs) === slot) this.#slots.delete(dueMs);
    };
    const slot: Slot = { timers: new Set(), close };
    this.#slots.set(dueMs, slot);
    return slot;
  }
}

interface Slot {
  readonly timers: Set<SharedTimer>;
  close(): void;
}

class SharedTimer implements Disposable {
  constructor(private readonly slot: Slot, readonly callback: () => void) {}

  [Symbol.dispose](): void {
    if (this.slot.timers.delete(this) && this.slot.timers.size === 0) this.slot.close();
  }
}

function nativeTimer(delayMs: number, callback: () => void): Disposable {
  let timer: ReturnType<typeof setTimeout>;
  const wait = (leftMs: number) => {
    timer = leftMs > MAX_TIMEOUT_MS
      ? setTimeout(wait, MAX_TIMEOUT_MS, leftMs - MAX_TIMEOUT_MS)
      : setTimeout(callback, Math.max(0, Math.ceil(leftMs)));
  };
  wait(delayMs);
  return new Cleanup(() => clearTimeout(timer));
}
