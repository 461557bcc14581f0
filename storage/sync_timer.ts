import { Alarm, Cleanup } from "../host/async.ts";
import type { Clock } from "../host/mod.ts";

const TICK_MS = 250;
/** A slow sync is remembered for one to two of these. */
const WINDOW_MS = 5000;

/**
 * Tells how slow a disk is at present. It counts the ticks of a timer rather than read the clock, so that a process
 * that was paused or starved in the middle of a sync does not blame its disk.
 */
export class SyncTimer implements Disposable {
  readonly #ticker: Alarm;
  /** Oldest first. */
  readonly #running = new Set<{ startTick: number }>();
  #tick = 0;
  #windowStartMs = -Infinity;
  #lastMs = 0;
  #slowestInWindowMs = 0;
  #slowestInLastWindowMs = 0;

  constructor(private readonly clock: Clock) {
    this.#ticker = new Alarm(clock, () => {
      this.#tick++;
      if (this.#running.size > 0) this.#ticker.ringWithin(TICK_MS);
    });
  }

  /** Of the running and the recent syncs, rounded down. Only faster syncs lower it, since an idle disk proves nothing. */
  get slowestMs(): number {
    return Math.max(this.latestMs, this.#slowestInWindowMs, this.#slowestInLastWindowMs);
  }

  /** Of the last sync, or of one that is running if that has taken longer. Rounded down. */
  get latestMs(): number {
    const [oldest] = this.#running;
    return Math.max(oldest ? this.#elapsedMs(oldest) : 0, this.#lastMs);
  }

  /** Times a sync until the result is disposed of. */
  start(): Disposable {
    const sync = { startTick: this.#tick };
    this.#running.add(sync);
    this.#ticker.ringWithin(TICK_MS);
    return new Cleanup(() => {
      this.#running.delete(sync);
      this.#record(this.#elapsedMs(sync));
    });
  }

  [Symbol.dispose](): void {
    this.#ticker[Symbol.dispose]();
  }

  #elapsedMs({ startTick }: { startTick: number }): number {
    // The first tick may come at once.
    return Math.max(0, this.#tick - startTick - 1) * TICK_MS;
  }

  #record(durationMs: number): void {
    const nowMs = this.clock.monotonicMs();
    this.#lastMs = durationMs;
    if (nowMs - this.#windowStartMs >= WINDOW_MS) {
      this.#windowStartMs = nowMs;
      this.#slowestInLastWindowMs = this.#slowestInWindowMs;
      this.#slowestInWindowMs = 0;
    }
    this.#slowestInWindowMs = Math.max(this.#slowestInWindowMs, durationMs);
  }
}
