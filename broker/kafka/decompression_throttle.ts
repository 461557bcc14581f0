import { Alarm } from "../../host/async.ts";
import type { Clock } from "../../host/mod.ts";

/** A request that keeps the thread for this long is slow. */
const SLOW_MS = 50;
/** After a slow request, the throttle pauses for this share of the time that the request took. */
const PAUSE_SHARE = 1 / 4;

/**
 * A few bytes can take long to decompress, and nothing else runs meanwhile. So after a slow request, producers that are
 * not known to be quick go one at a time, with pauses in which all other clients are served.
 */
export class DecompressionThrottle implements Disposable {
  readonly #waiting: (() => void)[] = [];
  readonly #alarm: Alarm;
  #pausedUntilMs = -Infinity;

  constructor(private readonly clock: Clock) {
    this.#alarm = new Alarm(clock, () => this.#admitNext());
  }

  get isBusy(): boolean {
    return this.#waiting.length > 0 || this.clock.monotonicMs() < this.#pausedUntilMs;
  }

  turn(): Promise<void> {
    this.#alarm.ringWithin(0);
    return new Promise((resolve) => this.#waiting.push(resolve));
  }

  /** Call as soon as a request has run. Returns whether it was quick. */
  account(startMs: number): boolean {
    const nowMs = this.clock.monotonicMs();
    if (nowMs - startMs < SLOW_MS) return true;
    this.#pausedUntilMs = nowMs + PAUSE_SHARE * (nowMs - startMs);
    return false;
  }

  [Symbol.dispose](): void {
    this.#alarm[Symbol.dispose]();
    for (const admit of this.#waiting.splice(0)) admit();
  }

  #admitNext(): void {
    const pauseMs = this.#pausedUntilMs - this.clock.monotonicMs();
    if (pauseMs <= 0) this.#waiting.shift()?.();
    if (this.#waiting.length > 0) this.#alarm.ringWithin(Math.max(0, pauseMs));
  }
}
