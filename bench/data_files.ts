import { closeSync, openSync, readdirSync, statSync } from "node:fs";
import { basename, join } from "node:path";
import { run } from "../scripts/harness/command.ts";
import { sum } from "./statistics.ts";

const POSIX_FADV_DONTNEED = 4;
/** About what the host takes back while a round runs. */
const CACHE_MARGIN_MEGABYTES = 1500;

/** Counts blocks, as `du` does. Files may come and go meanwhile. */
export function diskMegabytes(directory: string): number {
  return sum(filesUnder(directory).map((path) => statSync(path, { throwIfNoEntry: false })?.blocks ?? 0)) / 2048;
}

/** The whole file system that holds the directory. */
export async function syncDisk(directory: string): Promise<void> {
  await run(["sync", "--file-system", directory], { timeoutMs: 600_000 });
}

/** Has Linux forget its cached pages of these files alone, so that the next read of them goes to the disk. */
export function evictFromPageCache(directory: string): void {
  using cleanup = new DisposableStack();
  const libc = Deno.dlopen("libc.so.6", { posix_fadvise: { parameters: ["i32", "i64", "i64", "i32"], result: "i32" } });
  cleanup.defer(() => libc.close());
  for (const path of filesUnder(directory)) {
    try {
      const descriptor = openSync(path, "r");
      libc.symbols.posix_fadvise(descriptor, 0n, 0n, POSIX_FADV_DONTNEED);
      closeSync(descriptor);
    } catch (error) {
      // Retention may just have deleted it.
      if ((error as NodeJS.ErrnoException).code !== "ENOENT") throw error;
    }
  }
}

/**
 * Writes out what earlier rounds have left, and then fills and frees this much of the page cache. A virtual machine gives free
 * memory back to its host, and the first touch of it would cost more than all that a broker does.
 */
export async function preparePageCache(megabytes: number): Promise<void> {
  await run(["sync"], { timeoutMs: 600_000 });
  const path = await Deno.makeTempFile();
  using file = await Deno.open(path, { write: true });
  await Deno.remove(path);
  const megabyte = new Uint8Array(1e6);
  for (let written = 0; written < megabytes + CACHE_MARGIN_MEGABYTES; written++) file.writeSync(megabyte);
}

/** The segments of partition 0, oldest first. Both brokers name them by their base offset. */
export function segmentsOf(dataDir: string, topic: string): { path: string; baseOffset: number; size: number }[] {
  return filesUnder(join(dataDir, `${topic}-0`)).filter((path) => path.endsWith(".log")).sort().map((path) => ({
    path,
    baseOffset: parseInt(basename(path), 10),
    size: statSync(path, { throwIfNoEntry: false })?.size ?? 0,
  }));
}

export function filesUnder(directory: string): string[] {
  try {
    return readdirSync(directory, { withFileTypes: true }).flatMap((entry) =>
      entry.isDirectory() ? filesUnder(join(directory, entry.name)) : join(directory, entry.name)
    );
  } catch (error) {
    // Its topic may just have been deleted.
    if ((error as NodeJS.ErrnoException).code === "ENOENT") return [];
    throw error;
  }
}
