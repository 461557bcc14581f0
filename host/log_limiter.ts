import type { Clock } from "./mod.ts";

const WINDOW_MS = 60_000;

/** Wraps a log function so that a fault that repeats, or that clients can cause at will, cannot flood the log. */
export function limitLog(
  clock: Clock,
  linesPerMinute: number,
  log: (message: string) => void,
): (message: string) => void {
  let windowStartMs = -Infinity;
  let count = 0;
  return (message) => {
    if (clock.monotonicMs() - windowStartMs >= WINDOW_MS) {
      if (count > linesPerMinute) message += ` (${count - linesPerMinute} lines like this were left out)`;
      windowStartMs = clock.monotonicMs();
      count = 0;
    }
    if (++count <= linesPerMinute) log(message);
  };
}
