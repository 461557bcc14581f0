import { createHash } from "node:crypto";
import { existsSync } from "node:fs";
import { join } from "node:path";

export const PROJECT_ROOT: string = join(import.meta.dirname!, "..", "..");

/**
 * Returns a directory under `.cache/` that `build` filled for these `inputs`, building it on first use. It appears
 * under its final name only when complete, so an interrupted or concurrent build never leaves half of one behind.
 */
export async function cachedDirectory(
  name: string,
  inputs: string[],
  build: (directory: string) => Promise<void>,
): Promise<string> {
  const cache = join(PROJECT_ROOT, ".cache");
  const digest = createHash("sha256").update(JSON.stringify(inputs)).digest("hex").slice(0, 12);
  const directory = join(cache, `${name}-${digest}`);
  if (existsSync(directory)) return directory;

  await Deno.mkdir(cache, { recursive: true });
  const draft = await Deno.makeTempDir({ dir: cache, prefix: "draft-" });
  try {
    await build(draft);
    await Deno.rename(draft, directory);
  } catch (error) {
    await Deno.remove(draft, { recursive: true });
    const builtByAnotherProcess = existsSync(directory);
    if (!builtByAnotherProcess) throw error;
  }
  return directory;
}
