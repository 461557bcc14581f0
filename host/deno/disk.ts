import fs from "node:fs";
import { basename, dirname, join, resolve } from "node:path";
import { Cleanup } from "../async.ts";
import type { Disk, DiskFile, DurableFile, Logger } from "../mod.ts";
import { DenoDurableFile } from "./durable_file.ts";
import { DenoFile, DescriptorCache } from "./file.ts";
import type { Libc } from "./libc.ts";
import { LockedDirectories } from "./locked_directories.ts";
import { SyncQueue } from "./sync_queue.ts";

/** As in Linux. */
const MAX_LINKS = 40;

export class DenoDisk implements Disk {
  readonly #locked = new LockedDirectories();
  readonly #descriptors = new DescriptorCache((path) => this.#locked.check(path));
  readonly #syncs = new SyncQueue();

  constructor(private readonly libc: Libc | undefined, private readonly logger?: Logger) {}

  open(path: string): DiskFile {
    return this.#open(path, this.#syncs);
  }

  create(path: string): DiskFile {
    this.#locked.check(path);
    Deno.openSync(path, { write: true, create: true, truncate: true, mode: 0o600 }).close();
    return new DenoFile(path, 0, this.#descriptors, this.#syncs, this.libc);
  }

  openDurable(path: string): DurableFile {
    // In the common queue, each of its writes could wait behind the syncs of thousands of segments.
    return new DenoDurableFile(path, this.#open(path, new SyncQueue()), this.libc, this.logger);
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

  realPath(path: string): string {
    return followLinks(resolve(path), MAX_LINKS);
  }

  readFile(path: string): Promise<Uint8Array> {
    return Deno.readFile(path);
  }

  list(directory: string): string[] {
    return Array.from(Deno.readDirSync(directory), (entry) => entry.name).sort();
  }

  makeDirectory(path: string): void {
    this.#locked.check(path);
    Deno.mkdirSync(path, { recursive: true, mode: 0o700 });
  }

  rename(from: string, to: string): void {
    this.#locked.check(from);
    Deno.renameSync(from, to);
  }

  async remove(path: string): Promise<void> {
    this.#locked.check(path);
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
    if (!file.tryLockSync(true)) return void file.close();
    const watch = this.#locked.add(dirname(path));
    return new Cleanup(() => {
      watch[Symbol.dispose]();
      file[Symbol.dispose]();
    });
  }

  allocate(path: string, bytes: number): void {
    this.#locked.check(path);
    const file = fs.openSync(path, "a", 0o600);
    try {
      const { size, blocks } = fs.fstatSync(file);
      if (size === bytes && 512 * blocks >= bytes) return;
      fs.ftruncateSync(file, 0);
      // Writing takes the space on a file system that cannot reserve it, and otherwise gives the reason for the failure.
      if (bytes > 0 && !this.libc?.fallocate(file, bytes)) {
        fs.ftruncateSync(file, 0);
        fs.writeFileSync(file, new Uint8Array(bytes));
      }
    } finally {
      fs.closeSync(file);
    }
  }

  sizeOf(path: string): number {
    const info = fs.lstatSync(path, { throwIfNoEntry: false });
    if (!info?.isDirectory()) return info?.size ?? 0;
    return this.list(path).reduce((sum, name) => sum + this.sizeOf(`${path}/${name}`), 0);
  }

  space(path: string): { totalBytes: number; freeBytes: number } {
    this.#locked.check(path);
    // Blocks are counted in `f_frsize`, which Deno does not report. On virtiofs, `bsize` is 256 times as much.
    const space = this.libc?.space(path);
    if (space) return space;
    const { bsize, blocks, bavail } = fs.statfsSync(path);
    return { totalBytes: blocks * bsize, freeBytes: bavail * bsize };
  }

  #open(path: string, syncs: SyncQueue): DiskFile {
    this.#locked.check(path);
    return new DenoFile(path, Deno.statSync(path).size, this.#descriptors, syncs, this.libc);
  }
}

/** `Deno.realPath` fails on a path that does not exist, as one does whose disk is not mounted. */
function followLinks(path: string, linksLeft: number): string {
  if (path === "/") return path;
  const place = join(followLinks(dirname(path), linksLeft), basename(path));
  try {
    return linksLeft > 0 ? followLinks(resolve(dirname(place), Deno.readLinkSync(place)), linksLeft - 1) : place;
  } catch {
    return place; // It is no link, or is not there.
  }
}
