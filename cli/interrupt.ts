/** Ctrl-C and SIGTERM, for commands that have something to finish first. */
import { note } from "./print.ts";

export const EXIT_CODE_FOR_INTERRUPT = 130;
const GRACE_MS = 5000;

/** Asked as the program loads, since Deno soon puts a handler of its own in the place of what `nohup` set. */
const IGNORES_HANG_UP = isHangUpIgnored();

export function onStopSignal(listener: (signal: Deno.Signal) => void): void {
  for (const signal of ["SIGINT", "SIGTERM", "SIGHUP"] as const) {
    Deno.addSignalListener(signal, signal === "SIGHUP" && IGNORES_HANG_UP ? () => {} : () => listener(signal));
  }
}

function isHangUpIgnored(): boolean {
  try {
    return /^SigIgn:.*[13579bdf]$/m.test(Deno.readTextFileSync("/proc/self/status")); // The mask's lowest bit.
  } catch {
    return false; // There is no /proc to ask.
  }
}

/** A second signal does not cut the grace short, since `deno task` passes on the Ctrl-C that both got. */
export function interruption(unfinished: string): AbortSignal {
  const controller = new AbortController();
  onStopSignal(() => {
    controller.abort();
    setTimeout(() => {
      note(`Interrupted, and no broker answered in ${GRACE_MS / 1000} s: ${unfinished}`);
      Deno.exit(EXIT_CODE_FOR_INTERRUPT);
    }, GRACE_MS);
  });
  return controller.signal;
}

/** Undefined if `signal` aborts first. `work` is then left to itself. */
export function unlessAborted<Result>(signal: AbortSignal, work: Promise<Result>): Promise<Result | undefined> {
  return new Promise((resolve, reject) => {
    const giveUp = () => resolve(undefined);
    if (signal.aborted) giveUp();
    signal.addEventListener("abort", giveUp);
    work.then(resolve, reject).finally(() => signal.removeEventListener("abort", giveUp));
  });
}
