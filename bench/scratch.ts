import { rmSync } from "node:fs";
import { Process } from "../scripts/harness/command.ts";

const EXIT_CODES = { SIGINT: 130, SIGTERM: 143 };

/**
 * Makes the directory that holds every temporary file of a run, which can be gigabytes. `cleanup` removes it, and so
 * does a signal, which also ends the brokers and clients.
 */
export function scratchDirectory(cleanup: AsyncDisposableStack): string {
  const path = Deno.makeTempDirSync({ prefix: "rivulet-bench-" });
  Deno.env.set("TMPDIR", path);
  // A broker that has just been killed may still finish creating a file.
  const remove = () => rmSync(path, { recursive: true, force: true, maxRetries: 5 });
  cleanup.defer(remove);
  for (const [signal, code] of Object.entries(EXIT_CODES)) {
    // Synchronous, so that the scenario can neither start another process nor report the deaths as its failure.
    Deno.addSignalListener(signal as Deno.Signal, () => {
      Process.killAll();
      unmountUnder(path);
      remove();
      Deno.exit(code);
    });
  }
  return path;
}

/** Lazily, because a broker that has just been killed may still have files open there. */
function unmountUnder(directory: string): void {
  const prefix = `${Deno.realPathSync(directory)}/`;
  const mountPoints = Deno.readTextFileSync("/proc/self/mounts").split("\n").map((line) => line.split(" ")[1]);
  for (const path of mountPoints.filter((path) => path?.startsWith(prefix))) {
    new Deno.Command("umount", { args: ["--lazy", path] }).outputSync();
  }
}
