import type { Clock } from "../../host/mod.ts";

/** What goes unused, as while a transaction commits, may be made up for within this long. */
const CATCH_UP_MS = 1000;

/** Keeps the uplink within `uplink.max.bytes.per.second`. */
export class Throttle {
  /** When the rate limit would have allowed all that has been sent. */
  #allowedMs = -Infinity;

  constructor(private readonly clock: Clock, readonly bytesPerSecond: number) {}

  /** How long to wait before sending more. */
  get delayMs(): number {
    return Math.max(0, this.#allowedMs - this.clock.monotonicMs());
  }

  count(bytes: number): void {
    this.#allowedMs = Math.max(this.#allowedMs, this.clock.monotonicMs() - CATCH_UP_MS) +
      1000 * bytes / this.bytesPerSecond;
  }
}
