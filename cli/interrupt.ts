/** Ctrl-C and SIGTERM, for commands that have something to finish first. */
import { note } from "./print.ts";

export const EXIT_CODE_FOR_INTERRUPT = 130;
const GRACE_MS = 5000;

/** A second signal does not cut the grace short, since `deno task` passes on the Ctrl-C that both got. */
export function interruption(unfinished: string): AbortSignal {
  const controller = new AbortController();
  for (const signal of ["SIGINT", "SIGTERM", "SIGHUP"] as const) {
    Deno.addSignalListener(signal, () => {
      controller.abort();
      setTimeout(() => {
        note(`Interrupted, and no broker answered in ${GRACE_MS / 1000} s: ${unfinished}`);
        Deno.exit(EXIT_CODE_FOR_INTERRUPT);
      }, GRACE_MS);
    });
  }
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
