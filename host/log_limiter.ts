/** Keeps a fault that repeats, or that clients can cause at will, from flooding the log. */
import type { Clock } from "./mod.ts";

const MINUTE_MS = 60_000;
const REPEATS = { lines: 1, intervalMs: MINUTE_MS, burstLines: 5 };
const MAX_DISTINCT_LINES = 256;

type MonotonicClock = Pick<Clock, "monotonicMs">;

export interface LogRate {
  /** How many lines may be logged in each interval. */
  readonly lines: number;
  readonly intervalMs: number;
  /** How many may be logged at once after a quiet time. It is `lines` unless given. */
  readonly burstLines?: number;
}

/** A token bucket for one kind of line, which is refilled at most once in each interval. */
export class LogLimiter {
  #allowance = 0;
  #refilledMs = -Infinity;
  #leftOut = 0;

  constructor(private readonly clock: MonotonicClock, private readonly rate: LogRate) {}

  /** Undefined if the line must be left out. Otherwise says how many were left out since the last that was logged. */
  admit(): { leftOut: number } | undefined {
    const { lines, intervalMs, burstLines = lines } = this.rate;
    const nowMs = this.clock.monotonicMs();
    const intervals = (nowMs - this.#refilledMs) / intervalMs;
    if (intervals >= 1) {
      this.#allowance = Math.min(burstLines, this.#allowance + lines * intervals);
      this.#refilledMs = nowMs;
    }
    if (this.#allowance < 1) return void this.#leftOut++;
    const leftOut = this.#leftOut;
    this.#allowance--;
    this.#leftOut = 0;
    return { leftOut };
  }
}

/** Wraps a log function so that all its lines share one limit. */
export function limitLog(
  clock: MonotonicClock,
  linesPerMinute: number,
  log: (message: string) => void,
): (message: string) => void {
  const limiter = new LogLimiter(clock, { lines: linesPerMinute, intervalMs: MINUTE_MS });
  return (message) => {
    const admitted = limiter.admit();
    if (admitted) {
      log(admitted.leftOut > 0 ? `${message} (${admitted.leftOut} lines like this were left out)` : message);
    }
  };
}

/**
 * Gives each distinct line a limit of its own: a few times, and then once a minute for as long as it keeps coming. The
 * function that this returns gives the text to log, if any.
 */
export function limitRepeats(clock: MonotonicClock): (message: string) => string | undefined {
  /** Least recently used first. */
  const limiters = new Map<string, LogLimiter>();
  return (message) => {
    // Lines are the same if they differ only in a client's port, which is new for each attempt, or in `limitLog`'s count.
    const key = message.replace(/(?<=from \S+):\d+(?=:)| \(\d+ lines like this were left out\)$/g, "");
    const limiter = limiters.get(key) ?? new LogLimiter(clock, REPEATS);
    limiters.delete(key);
    limiters.set(key, limiter);
    if (limiters.size > MAX_DISTINCT_LINES) limiters.delete(limiters.keys().next().value!);

    const admitted = limiter.admit();
    if (!admitted) return undefined;
    return admitted.leftOut > 0
      ? `${message} (and at least ${admitted.leftOut} more since it was last logged)`
      : message;
  };
}
