import { statfsSync } from "node:fs";
import type { Disk, DiskFile } from "../mod.ts";
import { DenoFile, DescriptorCache } from "./file.ts";
import type { Libc } from "./libc.ts";
import { SyncQueue } from "./sync_queue.ts";

export class DenoDisk implements Disk {
  readonly #descriptors = new DescriptorCache();
  readonly #syncs = new SyncQueue();

  constructor(private readonly libc: Libc | undefined) {}

  open(path: string): DiskFile {
    return new DenoFile(path, Deno.statSync(path).size, this.#descriptors, this.#syncs, this.libc);
  }

  create(path: string): DiskFile {
    Deno.openSync(path, { write: true, create: true, truncate: true, mode: 0o600 }).close();
    return new DenoFile(path, 0, this.#descriptors, this.#syncs, this.libc);
  }

  exists(path: string): boolean {
    try {
      Deno.lstatSync(path);
      return true;
    } catch (error) {
      if (error instanceof Deno.errors.NotFound) return false;
      throw error;
    }
  }

  list(directory: string): string[] {
    return Array.from(Deno.readDirSync(directory), (entry) => entry.name).sort();
  }

  makeDirectory(path: string): void {
    Deno.mkdirSync(path, { recursive: true, mode: 0o700 });
  }

  rename(from: string, to: string): void {
    Deno.renameSync(from, to);
  }

  async remove(path: string): Promise<void> {
    if (this.exists(path)) await Deno.remove(path, { recursive: true });
  }

  syncDirectory(path: string): Promise<void> {
    return this.#syncs.run(path, async () => {
      using directory = Deno.openSync(path);
      await directory.sync();
    });
  }

  lock(path: string): Disposable | undefined {
    const file = Deno.openSync(path, { write: true, create: true, mode: 0o600 });
    if (file.tryLockSync(true)) return file;
    file.close();
    return undefined;
  }

  space(path: string): { totalBytes: number; freeBytes: number } {
    const { bsize, blocks, bavail } = statfsSync(path);
    return { totalBytes: blocks * bsize, freeBytes: bavail * bsize };
  }
}
