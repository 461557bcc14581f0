import { note } from "./print.ts";

const CLEAR_LINE = "\r\x1b[K";
const TERMINAL_INTERVAL_MS = 500;
export const LOG_INTERVAL_MS = 5000;

/**
 * Until disposed of, shows `describe()` on standard error: in place on a terminal, else as a line now and then.
 * With `lineIntervalMs`, a terminal gets lines too.
 */
export function showProgress(describe: () => string, lineIntervalMs?: number): Disposable {
  if (lineIntervalMs !== undefined || !Deno.stderr.isTerminal()) {
    const timer = setInterval(() => note(describe()), lineIntervalMs ?? LOG_INTERVAL_MS);
    return { [Symbol.dispose]: () => clearInterval(timer) };
  }
  // Without wrapping, since only the last row of a wrapped line would be cleared.
  const show = (line: string) =>
    Deno.stderr.writeSync(new TextEncoder().encode(`${CLEAR_LINE}\x1b[?7l${line}\x1b[?7h`));
  const timer = setInterval(() => show(describe()), TERMINAL_INTERVAL_MS);
  return {
    [Symbol.dispose]() {
      clearInterval(timer);
      show("");
    },
  };
}
