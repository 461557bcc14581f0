import type { Clock } from "../../host/mod.ts";

/** What goes unused, as while a transaction commits, may be made up for within this long. */
const CATCH_UP_MS = 1000;

export class Throttle {
  /** When all that has been sent is paid for. */
  #paidMs = -Infinity;

  constructor(private readonly clock: Clock, readonly bytesPerSecond: number) {}

  /** How long to wait before sending more. */
  get delayMs(): number {
    return Math.max(0, this.#paidMs - this.clock.monotonicMs());
  }

  count(bytes: number): void {
    this.#paidMs = Math.max(this.#paidMs, this.clock.monotonicMs() - CATCH_UP_MS) + 1000 * bytes / this.bytesPerSecond;
  }
}
