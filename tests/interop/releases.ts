/** Earlier releases, built from this repository's history. */
import { join } from "node:path";
import { cachedDirectory, PROJECT_ROOT } from "../../scripts/harness/cache.ts";
import { run, tryRun } from "../../scripts/harness/processes.ts";

/** Every release that can be upgraded to this code directly. Add a line after tagging one. */
export const RELEASES = [
  { version: "0.1.0", commit: "3822173337ef130b8a122e12f1e592ccfd8827de", format: 1, protocol: 1 },
];

/** Returns what stands for `rivulet` in that release, with the dependencies that it was released with. */
export async function releasedCommand({ version, commit }) {
  const directory = await cachedDirectory("release", [commit], async (directory) => {
    const git = ["git", "-C", PROJECT_ROOT];
    const { code, stderr } = await tryRun([...git, "cat-file", "-e", commit]);
    if (code !== 0) {
      throw new Error(
        `Cannot build release ${version}: this copy of the project lacks commit ${commit}; ` +
          `in a shallow clone, run git fetch --unshallow\n${stderr}`,
      );
    }
    const archive = join(directory, "source.tar");
    await run([...git, "archive", "--output", archive, commit]);
    await run(["tar", "-xf", archive], { cwd: directory });
    await Deno.remove(archive);
    await run([Deno.execPath(), "install", "--frozen", "--entrypoint", "main.ts"], { cwd: directory });
  });
  return [Deno.execPath(), "run", "-A", "--quiet", "--node-modules-dir=manual", join(directory, "main.ts")];
}
