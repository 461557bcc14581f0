/** Runs the seeds that `main.ts` sends, on a core of its own. */
import { runSeed } from "./cluster/run.ts";

Error.stackTraceLimit = 0; // Only messages go back, and stacks are slow to capture.

self.onmessage = async ({ data: seed }) =>
  self.postMessage(await runSeed(seed).then((result) => ({ result }), ({ message }) => ({ message })));
