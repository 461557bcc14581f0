import type { Clock } from "../../host/mod.ts";

/** What goes unused, as while a transaction commits, may be made up for within this long. */
const CATCH_UP_MS = 1000;
/** What the remote has acknowledged counts for less and less, and after this long for about a third. */
const MEMORY_MS = 5000;
const MIN_WINDOW_BYTES = 64 * 1024;

/** Keeps the uplink within `uplink.max.bytes.per.second`, and within the remote's quota. */
export class Throttle {
  /** When the rate limit would have allowed all that has been sent. */
  #allowedMs = -Infinity;
  #pausedUntilMs = -Infinity;
  #acknowledged = { bytes: 0, atMs: -Infinity };

  constructor(private readonly clock: Clock, readonly bytesPerSecond: number) {}

  /** How long to wait before sending more. */
  get delayMs(): number {
    return Math.max(0, Math.max(this.#allowedMs, this.#pausedUntilMs) - this.clock.monotonicMs());
  }

  /**
   * How much may be on its way. A quota shows only once it is exceeded, and all that has been sent by then must still get
   * through before the transaction times out. So this is what the remote has lately taken in a few seconds.
   */
  get windowBytes(): number {
    return MIN_WINDOW_BYTES + this.#recentBytes / 2;
  }

  /** `throttleMs` is the pause that the remote asks for. */
  noteAnswer(bytes: number, throttleMs: number): void {
    const nowMs = this.clock.monotonicMs();
    this.#acknowledged = { bytes: this.#recentBytes + bytes, atMs: nowMs };
    this.#pausedUntilMs = Math.max(this.#pausedUntilMs, nowMs + throttleMs);
  }

  get #recentBytes(): number {
    const { bytes, atMs } = this.#acknowledged;
    return bytes * Math.exp((atMs - this.clock.monotonicMs()) / MEMORY_MS);
  }

  count(bytes: number): void {
    this.#allowedMs = Math.max(this.#allowedMs, this.clock.monotonicMs() - CATCH_UP_MS) +
      1000 * bytes / this.bytesPerSecond;
  }
}
