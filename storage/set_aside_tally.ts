import { isIoError, type StorageContext } from "./context.ts";

const COPY_KINDS = ["torn", "damaged", "cut", "undecided"] as const;
export type CopyKind = typeof COPY_KINDS[number];

/** After a power cut every partition may have a copy, and measuring them all at once would hold up clients. */
const PATHS_PER_REVIEW = 64;

const tallies = new WeakMap<StorageContext, SetAsideTally>();

/** The size of what one directory keeps for its operator: `set-aside/`, and the copies of bytes that have left a segment. */
export class SetAsideTally {
  /** By path, the one that was measured longest ago first. */
  readonly #sizes = new Map<string, number>();
  #bytes = 0;

  private constructor(private readonly storage: StorageContext) {}

  static of(storage: StorageContext): SetAsideTally {
    return tallies.getOrInsertComputed(storage, () => new SetAsideTally(storage));
  }

  get bytes(): number {
    return this.#bytes;
  }

  get largestPath(): string | undefined {
    return this.#sizes.entries().reduce((a, b) => b[1] > a[1] ? b : a, ["", 0])[0] || undefined;
  }

  measure(path: string): void {
    const bytes = orIfUnreadable(0, () => this.storage.host.disk.sizeOf(path));
    this.#bytes += bytes - (this.#sizes.get(path) ?? 0);
    this.#sizes.delete(path);
    if (bytes > 0) this.#sizes.set(path, bytes);
  }

  /** Counts the copies that earlier runs have left beside a log's segments. */
  findCopiesIn(directory: string): void {
    for (const path of this.#pathsIn(directory)) {
      if (COPY_KINDS.some((kind) => path.endsWith(`.${kind}`))) this.measure(path);
    }
  }

  /** Counts what is new in the folder, and measures some of the rest again, since the operator may have removed it. */
  review(folder: string): void {
    const oldest = [...this.#sizes.keys().take(PATHS_PER_REVIEW)];
    const added = this.#pathsIn(folder).filter((path) => !this.#sizes.has(path));
    for (const path of [...oldest, ...added]) this.measure(path);
  }

  #pathsIn(directory: string): string[] {
    const { disk } = this.storage.host;
    const names = orIfUnreadable([], () => disk.exists(directory) ? disk.list(directory) : []);
    return names.map((name) => `${directory}/${name}`);
  }
}

/** The operator works on these files, so a failure to read one says nothing about the disk. */
function orIfUnreadable<T>(fallback: T, read: () => T): T {
  try {
    return read();
  } catch (error) {
    if (!isIoError(error)) throw error;
    return fallback;
  }
}
