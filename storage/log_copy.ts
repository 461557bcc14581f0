/**
 * A copy of a log's files on another disk, made while the log is in use. Between two rewrites a segment's files only grow,
 * so each pass adds what is new, and starts over with a segment that has been cut or replaced. Nothing in the copy counts
 * until `finish` has run on the closed log, and `LogStore.move` has put it in place.
 */
import type { DiskFile } from "../host/mod.ts";
import { makeDirectoryDurably } from "./data_directory.ts";
import { fileName } from "./file_names.ts";
import { MOVING } from "./folders.ts";
import type { Log } from "./log.ts";
import type { Segment } from "./segment.ts";
import type { Volume } from "./volume.ts";

const CHUNK_BYTES = 256 * 1024;
/** A larger sync would hold up those of the target's own logs. */
const SYNC_BYTES = 8 * 1024 * 1024;

/** Is called before each chunk is written. It may wait, or throw to end the pass. */
type Admit = (bytes: number) => Promise<void>;

interface CopiedFile {
  readonly segment: Segment;
  readonly rewriteCount: number;
  bytes: number;
}

export class LogCopy {
  readonly directory: string;
  /** The copy has the records below this, as far as they have not changed since. */
  endOffset = 0;
  /** By name. */
  readonly #files = new Map<string, CopiedFile>();

  constructor(readonly log: Log, readonly target: Volume, name: string) {
    this.directory = `${target.path}/${MOVING}/${name}`;
  }

  /** The bytes of records in it. */
  get size(): number {
    return this.log.segments.reduce((sum, segment) => sum + (this.#progressOf(segment, "log")?.bytes ?? 0), 0);
  }

  /** Copies what the log held when it was called. If it throws, the copy is of no further use. */
  async catchUp(admit: Admit): Promise<void> {
    const { log } = this;
    await this.#onTarget(() => makeDirectoryDurably(this.target.host, this.directory, this.target.path));
    await this.#keepOnly([...this.#files].filter(([, { segment }]) => !segment.isClosed).map(([name]) => name));
    for (const segment of [...log.segments]) {
      const { offset, position } = segment.end;
      await this.#extend(segment, "log", segment.file, position, admit);
      this.endOffset = offset;
      const isIndexComplete = segment !== log.segments.at(-1) && offset <= log.recoveryPoint;
      if (!isIndexComplete || segment.isClosed || this.#progressOf(segment, "idx")) continue;
      using index = this.#openSource(fileName(segment.baseOffset, "idx"));
      await this.#extend(segment, "idx", index, index.size, admit);
    }
  }

  /** Makes the copy durable, and the same as the directory of the log, which must be closed. */
  async finish(): Promise<void> {
    const { disk } = this.target.host;
    const names = this.#onSource(() => disk.list(this.log.directory)).filter((name) => !name.endsWith(".tmp"));
    await this.#keepOnly(names);
    const segments = new Set(this.log.segments);
    for (const name of names) {
      using source = this.#openSource(name);
      const known = this.#files.get(name);
      const isValid = known && segments.has(known.segment) && known.rewriteCount === known.segment.rewriteCount;
      if (isValid && known.bytes === source.size) continue;
      const progress = { bytes: isValid && name.endsWith(".log") && known.bytes < source.size ? known.bytes : 0 };
      await this.#copy(name, source, progress, source.size);
    }
    await this.#onTarget(() => disk.syncDirectory(this.directory));
  }

  #progressOf(segment: Segment, extension: "log" | "idx"): CopiedFile | undefined {
    const known = this.#files.get(fileName(segment.baseOffset, extension));
    return known?.segment === segment && known.rewriteCount === segment.rewriteCount ? known : undefined;
  }

  async #extend(
    segment: Segment,
    extension: "log" | "idx",
    source: DiskFile,
    size: number,
    admit: Admit,
  ): Promise<void> {
    const name = fileName(segment.baseOffset, extension);
    const known = this.#progressOf(segment, extension);
    if (segment.isClosed || (known && known.bytes >= size)) return;
    const progress = known ?? { segment, rewriteCount: segment.rewriteCount, bytes: 0 };
    this.#files.set(name, progress);
    await this.#copy(name, source, progress, size, { admit, isGone: () => segment.isClosed });
  }

  /** Goes on from `progress`, and syncs. The source of a log that is `open` may be cut or removed meanwhile. */
  async #copy(
    name: string,
    source: DiskFile,
    progress: { bytes: number },
    size: number,
    open?: { readonly admit: Admit; isGone(): boolean },
  ): Promise<void> {
    const { disk } = this.target.host;
    const path = `${this.directory}/${name}`;
    using copy = await this.#onTarget(() => progress.bytes > 0 ? disk.open(path) : disk.create(path));
    let syncedBytes = progress.bytes;
    while (progress.bytes < size) {
      const length = Math.min(CHUNK_BYTES, size - progress.bytes);
      await open?.admit(length);
      const count = await this.log.storage.scratch.lend(async (buffer) => {
        const count = await Promise.try(() => source.read(buffer.subarray(0, length), progress.bytes)).catch(
          (error) => {
            if (open?.isGone()) return 0;
            this.log.storage.reportFault(error);
            throw error;
          },
        );
        await this.#onTarget(() => copy.write(buffer.subarray(0, count), progress.bytes));
        return count;
      });
      progress.bytes += count;
      if (count < length && open) break;
      if (count < length) throw new Error(`${this.log.directory}/${name} has become shorter`);
      if (progress.bytes - syncedBytes < SYNC_BYTES) continue;
      await this.#onTarget(() => copy.sync());
      syncedBytes = progress.bytes;
    }
    await this.#onTarget(() => copy.sync());
  }

  async #keepOnly(names: readonly string[]): Promise<void> {
    const { disk } = this.target.host;
    const kept = new Set(names);
    await this.#onTarget(async () => {
      for (const name of disk.list(this.directory).filter((name) => !kept.has(name))) {
        this.#files.delete(name);
        await disk.remove(`${this.directory}/${name}`);
      }
    });
  }

  #openSource(name: string): DiskFile {
    return this.#onSource(() => this.target.host.disk.open(`${this.log.directory}/${name}`));
  }

  #onSource<T>(step: () => T): T {
    try {
      return step();
    } catch (error) {
      this.log.storage.reportFault(error);
      throw error;
    }
  }

  async #onTarget<T>(step: () => T | Promise<T>): Promise<T> {
    try {
      return await step();
    } catch (error) {
      this.target.reportFault(error);
      throw error;
    }
  }
}
