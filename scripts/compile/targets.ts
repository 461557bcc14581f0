import { join } from "node:path";
import { cachedDirectory } from "../harness/cache.ts";
import { run } from "../harness/command.ts";

export const DOWNLOAD_TIMEOUT_MS = 1_800_000;

/** By architecture, as `uname -m` names it. */
const DENO_PACKAGES = { x86_64: "@deno/linux-x64-glibc", aarch64: "@deno/linux-arm64-glibc" };

export type Target = keyof typeof DENO_PACKAGES;

export const TARGETS = Object.keys(DENO_PACKAGES) as Target[];

export function tripleOf(target: Target): string {
  return `${target}-unknown-linux-gnu`;
}

/** The path of this release of Deno for `target`: the running one if it fits, or else the one in Deno's npm package. */
export async function denoFor(target: Target): Promise<string> {
  if (tripleOf(target) === Deno.build.target) return Deno.execPath();
  const release = `${DENO_PACKAGES[target]}@${Deno.version.deno}`;
  const directory = await cachedDirectory(`deno-${target}`, [release], async (cwd) => {
    const { stdout } = await run(["npm", "pack", release], { cwd, timeoutMs: DOWNLOAD_TIMEOUT_MS });
    const tarball = join(cwd, stdout.trim());
    await run(["tar", "-xzf", tarball, "package/deno"], { cwd });
    await Deno.remove(tarball);
  });
  return join(directory, "package", "deno");
}
