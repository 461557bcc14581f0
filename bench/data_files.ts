import { closeSync, openSync, readdirSync, statSync } from "node:fs";
import { join } from "node:path";
import { sum } from "./statistics.ts";

const POSIX_FADV_DONTNEED = 4;

/** Counts blocks, as `du` does. Files may come and go meanwhile. */
export function diskMegabytes(directory: string): number {
  return sum(filesUnder(directory).map((path) => statSync(path, { throwIfNoEntry: false })?.blocks ?? 0)) / 2048;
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

function filesUnder(directory: string): string[] {
  return readdirSync(directory, { withFileTypes: true }).flatMap((entry) =>
    entry.isDirectory() ? filesUnder(join(directory, entry.name)) : join(directory, entry.name)
  );
}
