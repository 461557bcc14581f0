import { StartupError } from "../host/mod.ts";
import { oneLine } from "./one_line.ts";

/** The most that a terminal takes as one line. */
const TERMINAL_LINE_BYTES = 4096;

/** Returns only if the operator agrees, or has done so with `--yes`. */
export function requireConsent(question: string, { yes }: { yes?: boolean }): void {
  if (yes) return;
  if (!Deno.stdin.isTerminal()) {
    throw new StartupError("Nothing was changed: there is no terminal to ask on; pass --yes to go ahead");
  }
  if (/^y(es)?$/i.test(ask(`${question} [y/N] `))) return;
  throw new StartupError("Nothing was changed: the answer was not yes");
}

/** Not `prompt`, which asks on standard output: that may be a file or a pipe, where nobody sees the question. */
function ask(question: string): string {
  Deno.stderr.writeSync(new TextEncoder().encode(oneLine(question)));
  const line = new Uint8Array(TERMINAL_LINE_BYTES);
  return new TextDecoder().decode(line.subarray(0, Deno.stdin.readSync(line) ?? 0)).trim();
}
