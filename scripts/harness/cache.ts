import { createHash } from "node:crypto";
import { existsSync } from "node:fs";
import { join } from "node:path";

export const PROJECT_ROOT: string = join(import.meta.dirname!, "..", "..");
export const CACHE: string = join(PROJECT_ROOT, ".cache");

/**
 * Returns a directory under `.cache/` that `build` filled for these `inputs`, building it on first use. It appears
 * under its final name only when complete, so an interrupted build never leaves half of one behind.
 */
export async function cachedDirectory(
  name: string,
  inputs: string[],
  build: (directory: string) => Promise<void>,
): Promise<string> {
  const digest = createHash("sha256").update(JSON.stringify(inputs)).digest("hex").slice(0, 12);
  const directory = join(CACHE, `${name}-${digest}`);
  if (existsSync(directory)) return directory;

  await Deno.mkdir(CACHE, { recursive: true });
  // Test files run side by side, and one that finds another at work waits for its result.
  using lock = await Deno.open(`${directory}.lock`, { create: true, write: true });
  await lock.lock(true);
  if (existsSync(directory)) return directory;

  const draft = await Deno.makeTempDir({ dir: CACHE, prefix: "draft-" });
  try {
    await build(draft);
    await Deno.rename(draft, directory);
  } catch (error) {
    await Deno.remove(draft, { recursive: true });
    throw error;
  }
  return directory;
}
