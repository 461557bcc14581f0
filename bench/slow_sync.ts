import { join } from "node:path";
import { cachedDirectory } from "../scripts/harness/cache.ts";
import { run } from "../scripts/harness/command.ts";

const SOURCE = join(import.meta.dirname!, "slow_sync.c");
const LIBRARY = "slow_sync.so";

/** Returns the environment under which each sync of a process takes `delayMs` longer. Needs a C compiler. */
export async function slowSyncEnvironment(delayMs: number): Promise<Record<string, string>> {
  const delay = `-DDELAY_NANOSECONDS=${Math.round(delayMs * 1e6)}`;
  const directory = await cachedDirectory("slow-sync", [delay, await Deno.readTextFile(SOURCE)], async (cwd) => {
    await run(["cc", "-O2", "-Wall", "-shared", "-fPIC", delay, "-o", LIBRARY, SOURCE, "-ldl"], { cwd });
  });
  // LD_PRELOAD splits at spaces, which a directory's name may have.
  return { LD_PRELOAD: LIBRARY, LD_LIBRARY_PATH: directory };
}
