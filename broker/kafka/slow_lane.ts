import { Alarm } from "../../host/async.ts";
import type { Clock } from "../../host/mod.ts";

/** A request that keeps the thread for this long is slow. */
const SLOW_MS = 50;
/** After one, this share of the time that it took belongs to everybody else. */
const REST_SHARE = 1 / 4;

/**
 * A few bytes can take long to decompress, and nothing else runs meanwhile. So after a slow request, producers that are
 * not known to be quick go one at a time, with rests in which all other clients are served.
 */
export class SlowLane implements Disposable {
  readonly #waiting: (() => void)[] = [];
  readonly #alarm: Alarm;
  #restUntilMs = -Infinity;

  constructor(private readonly clock: Clock) {
    this.#alarm = new Alarm(clock, () => this.#admitNext());
  }

  get isBusy(): boolean {
    return this.#waiting.length > 0 || this.clock.monotonicMs() < this.#restUntilMs;
  }

  turn(): Promise<void> {
    this.#alarm.ringWithin(0);
    return new Promise((resolve) => this.#waiting.push(resolve));
  }

  /** Call as soon as a request has run. Returns whether it was quick. */
  account(startMs: number): boolean {
    const nowMs = this.clock.monotonicMs();
    if (nowMs - startMs < SLOW_MS) return true;
    this.#restUntilMs = nowMs + REST_SHARE * (nowMs - startMs);
    return false;
  }

  [Symbol.dispose](): void {
    this.#alarm[Symbol.dispose]();
    for (const admit of this.#waiting.splice(0)) admit();
  }

  #admitNext(): void {
    const restMs = this.#restUntilMs - this.clock.monotonicMs();
    if (restMs <= 0) this.#waiting.shift()?.();
    if (this.#waiting.length > 0) this.#alarm.ringWithin(Math.max(0, restMs));
  }
}
