const BURST_LINES = 5;
const INTERVAL_MS = 60_000;
const MAX_REMEMBERED = 256;

/** Lets the same line through a few times, and then once a minute for as long as it keeps coming. */
export class Repeats {
  /** Least recently seen first. */
  readonly #lines = new Map<string, { allowance: number; seenMs: number; leftOut: number }>();

  /** The text to log, if any. */
  admit(text: string, nowMs: number): string | undefined {
    // A client has a new port for each attempt, and `throttled` adds a count to some lines.
    const key = text.replace(/(?<=from \S+):\d+(?=:)| \(\d+ lines like this were left out\)$/g, "");
    const line = this.#lines.get(key) ?? { allowance: BURST_LINES, seenMs: nowMs, leftOut: 0 };
    this.#lines.delete(key);
    this.#lines.set(key, line);
    if (this.#lines.size > MAX_REMEMBERED) this.#lines.delete(this.#lines.keys().next().value!);

    line.allowance = Math.min(BURST_LINES, line.allowance + (nowMs - line.seenMs) / INTERVAL_MS);
    line.seenMs = nowMs;
    if (line.allowance < 1) return void line.leftOut++;
    const { leftOut } = line;
    line.allowance--;
    line.leftOut = 0;
    return leftOut > 0 ? `${text} (and at least ${leftOut} more since it was last logged)` : text;
  }
}
