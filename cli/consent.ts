import { StartupError } from "../host/mod.ts";

/** Returns only if the operator agrees, or has done so with `--yes`. */
export function requireConsent(question: string, { yes }: { yes?: boolean }): void {
  if (yes) return;
  if (!Deno.stdin.isTerminal()) {
    throw new StartupError("Nothing was changed: there is no terminal to ask on; pass --yes to go ahead");
  }
  // Not `confirm`, which takes "yes" for a no.
  if (/^y(es)?$/i.test(prompt(`${question} [y/N]`)?.trim() ?? "")) return;
  throw new StartupError("Nothing was changed: the answer was not yes");
}
