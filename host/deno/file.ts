import fs from "node:fs";
import { ClosedError, type DiskFile, errnoOf, type FileSlice } from "../mod.ts";
import type { Libc } from "./libc.ts";
import type { SyncQueue } from "./sync_queue.ts";

/** Each holds up to three descriptors, which leaves most of a limit of 1,024 to connections. */
const MAX_OPEN_FILES = 128;
const PROBE_HOLDS_MS = 5;

/** Takes the descriptors of the files that were used longest ago. They reopen when needed. */
export class DescriptorCache {
  readonly #files = new Set<DenoFile>();
  #newest?: DenoFile;

  /** `checkPath` throws if a path no longer leads where it did. */
  constructor(readonly checkPath: (path: string) => void) {}

  touch(file: DenoFile): void {
    if (file === this.#newest) return;
    this.#newest = file;
    this.#files.delete(file);
    this.#files.add(file);
    if (this.#files.size > MAX_OPEN_FILES) this.evict(this.#files.values().next().value!);
  }

  evict(file: DenoFile): void {
    if (file === this.#newest) this.#newest = undefined;
    this.#files.delete(file);
    file.releaseDescriptors();
  }
}

export class DenoFile implements DiskFile {
  cacheMisses = 0;
  #writer?: Deno.FsFile;
  #writerPosition = 0;
  /** Apart from the writer, because Deno lends a handle to its pending operation. */
  #syncer?: Deno.FsFile;
  /** A bare descriptor, because `FsFile` can neither read at a position nor serve `sendfile`. */
  #reader?: number;
  #readsInProgress = 0;
  #liveSlices = 0;
  #lastCached?: { readonly position: number; readonly endPosition: number; readonly atMs: number };
  #cached = false;
  #closed = false;

  constructor(
    private readonly path: string,
    public size: number,
    private readonly cache: DescriptorCache,
    private readonly syncs: SyncQueue,
    private readonly libc: Libc | undefined,
  ) {}

  write(bytes: Uint8Array, position: number): void {
    const writer = this.#openWriter();
    if (position !== this.#writerPosition) this.#writerPosition = writer.seekSync(position, Deno.SeekMode.Start);
    for (let rest = bytes;; rest = bytes.subarray(this.#writerPosition - position)) {
      this.#writerPosition += writer.writeSync(rest);
      this.size = Math.max(this.size, this.#writerPosition);
      if (this.#writerPosition === position + bytes.length) return;
    }
  }

  async read(into: Uint8Array, position: number): Promise<number> {
    const wanted = into.subarray(0, Math.max(0, this.size - position));
    if (wanted.length === 0) return 0;
    let filled = this.libc?.readCached(this.#openReader(), wanted, position) ?? 0;
    while (filled < wanted.length) {
      this.cacheMisses++;
      const count = await this.withReader((reader) => readInPool(reader, wanted.subarray(filled), position + filled));
      if (count === 0) break;
      filled += count;
    }
    return filled;
  }

  isCached(position: number, length: number): boolean {
    const isCached = this.libc?.isCached(this.#openReader(), position, length) ?? false;
    if (isCached) this.#lastCached = { position, endPosition: position + length, atMs: performance.now() };
    else this.cacheMisses++;
    return isCached;
  }

  /** As `isCached`, but it goes by an answer from a moment ago, since a range is mostly sent right after it was probed. */
  wasJustCached(position: number, length: number): boolean {
    const last = this.#lastCached;
    const isKnown = last && last.position <= position && position + length <= last.endPosition &&
      performance.now() - last.atMs < PROBE_HOLDS_MS;
    return isKnown || this.isCached(position, length);
  }

  truncate(size: number): void {
    this.#openWriter().truncateSync(size);
    this.size = size;
  }

  sync(): Promise<void> {
    return this.syncs.run(this.path, () => {
      this.#use();
      return (this.#syncer ??= Deno.openSync(this.path)).syncData();
    });
  }

  slice(position: number, length: number): FileSlice {
    if (this.#closed) throw new ClosedError(`${this.path} is closed`);
    this.#liveSlices++;
    return new DenoSlice(this, position, length, () => {
      this.#liveSlices--;
      this.#releaseReader();
    });
  }

  /** Keeps the descriptor open, and so not reused, until `task` ends. */
  async withReader<T>(task: (reader: number) => Promise<T>): Promise<T> {
    const reader = this.#openReader();
    this.#readsInProgress++;
    try {
      return await task(reader);
    } finally {
      this.#readsInProgress--;
      this.#releaseReader();
    }
  }

  releaseDescriptors(): void {
    this.#writer?.close();
    this.#syncer?.close();
    this.#writer = this.#syncer = undefined;
    this.#cached = false;
    this.#releaseReader();
  }

  [Symbol.dispose](): void {
    if (this.#closed) return;
    try {
      if (this.#liveSlices > 0) this.#openReader(); // The path may be gone by the time they are sent.
    } catch {
      // Sending them fails instead, and their clients ask again.
    }
    this.#closed = true;
    this.cache.evict(this);
  }

  #use(): void {
    if (this.#closed) throw new ClosedError(`${this.path} is closed`);
    this.#cached = true;
    this.cache.touch(this);
  }

  #openWriter(): Deno.FsFile {
    this.#use();
    if (this.#writer) return this.#writer;
    this.cache.checkPath(this.path);
    this.#writerPosition = 0;
    return this.#writer = Deno.openSync(this.path, { write: true });
  }

  #openReader(): number {
    if (this.#closed && this.#reader !== undefined) return this.#reader;
    this.#use();
    return this.#reader ??= openForReading(this.path);
  }

  #releaseReader(): void {
    const needed = this.#cached || this.#readsInProgress > 0 || (this.#closed && this.#liveSlices > 0);
    if (needed || this.#reader === undefined) return;
    fs.closeSync(this.#reader);
    this.#reader = undefined;
  }
}

export class DenoSlice implements FileSlice {
  constructor(
    readonly file: DenoFile,
    readonly position: number,
    readonly length: number,
    private release: (() => void) | undefined,
  ) {}

  async read(into: Uint8Array, skip: number): Promise<void> {
    if (await this.file.read(into, this.position + skip) < into.length) {
      throw Object.assign(new Error("The file was truncated"), { code: "EIO" });
    }
  }

  [Symbol.dispose](): void {
    this.release?.();
    this.release = undefined;
  }
}

/** Access times would make an idle node's scrub write to the disk. Only a file's owner may leave them alone. */
function openForReading(path: string): number {
  try {
    return fs.openSync(path, fs.constants.O_NOATIME ?? "r");
  } catch (error) {
    if (errnoOf(error) !== "EPERM") throw error;
    return fs.openSync(path, "r");
  }
}

function readInPool(descriptor: number, into: Uint8Array, position: number): Promise<number> {
  return new Promise((resolve, reject) =>
    fs.read(descriptor, into, 0, into.length, position, (error, count) => error ? reject(error) : resolve(count))
  );
}
