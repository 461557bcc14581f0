import { type RivuletOptions, type RivuletProcess, startRivulet } from "../scripts/harness/processes.ts";
import type { Contender } from "./contenders.ts";

type Options = Pick<RivuletOptions, "dataDir" | "properties">;

/** `wrapper` is a command that runs the broker in its own place, such as `prlimit`. */
export type Launch = (options?: Options, wrapper?: string[]) => Promise<RivuletProcess>;

/** Starts the Rivulet under test once, which also unpacks it, and returns a way to start it with other options. */
export async function launcherOf(rivulet: Contender): Promise<Launch> {
  await using first = await rivulet.start();
  const read = (file: string) => Deno.readTextFileSync(`/proc/${first.pid}/${file}`).split("\0").slice(0, -1);
  const env = Object.fromEntries(read("environ").map((entry) => entry.split(/=(.*)/s)));
  const words = read("cmdline");
  const command = words.slice(0, words.indexOf("serve"));
  return (options, wrapper = []) => startRivulet({ ...options, command: [...wrapper, ...command], env });
}
