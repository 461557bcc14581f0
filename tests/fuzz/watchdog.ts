/** Runs in a worker, because a parser that loops for ever leaves the main thread no chance to say so. */
const HANG_MS = 60_000;

globalThis.onmessage = ({ data: progress }) => {
  let last;
  setInterval(() => {
    const inputs = Atomics.load(progress, 0);
    if (inputs === last) {
      console.error(`Input ${inputs} hangs`);
      Deno.kill(Deno.pid, "SIGKILL");
    }
    last = inputs;
  }, HANG_MS);
};
