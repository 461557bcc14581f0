import { canCallLibc, LIBC } from "./libc.ts";

const SIGUSR1 = 10;
const SIG_IGN = 1n;

/**
 * Under `deno run`, SIGUSR1 opens a debugger on a loopback port with no login, through which any user of the machine
 * could run code as this process. Log rotation often sends that signal. `--inspect` still works.
 */
export function ignoreDebuggerSignal(): void {
  if (!canCallLibc()) return;
  // Deno installs its handler for a signal once, for the first listener. Its own listener may not have come yet, and
  // would otherwise undo what follows.
  Deno.addSignalListener("SIGUSR1", () => {});
  const library = Deno.dlopen(LIBC, { signal: { parameters: ["i32", "usize"], result: "usize" } });
  library.symbols.signal(SIGUSR1, SIG_IGN);
  library.close();
}
