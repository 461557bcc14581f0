import type { DiskFile } from "../host/mod.ts";
import { crc32c } from "../protocol/crc32c.ts";
import { int32At, int64At } from "../protocol/reader.ts";
import { NO_BYTES } from "../protocol/schema.ts";
import { setInt32, setInt64 } from "../protocol/writer.ts";

/** A place between two batches, or at either end of a segment. */
export interface Boundary {
  /** Every record before this place has a lower offset, and none after it has. */
  readonly offset: number;
  readonly position: number;
  /** The greatest record timestamp before this place in the segment, or -1. */
  readonly maxTimestamp: number;
}

export interface IndexEntry extends Boundary {
  /** The running time by which everything before this place had been written. */
  readonly writtenMs: number;
}

/** Offset (8), position (4), timestamp (8), running time (8), and the CRC-32C of those (4). */
const ENTRY_BYTES = 32;
const CHECKED_BYTES = ENTRY_BYTES - 4;
const PAGE_ENTRIES = 4096 / ENTRY_BYTES;
const MAX_UNWRITTEN_ENTRIES = PAGE_ENTRIES;

/** Consecutive entries as they are on disk. */
interface Chunk {
  readonly first: number;
  readonly bytes: Uint8Array;
}

/**
 * A sparse list of one segment's boundaries. All their fields rise together, so it is both the offset index and the
 * time index. It is searched on disk. A lost or damaged entry only lengthens a scan.
 */
export class SegmentIndex implements Disposable {
  #writtenCount: number;
  #unwritten: IndexEntry[] = [];
  #last?: IndexEntry;

  constructor(private readonly file: DiskFile) {
    this.#writtenCount = Math.floor(file.size / ENTRY_BYTES);
  }

  get lastPosition(): number {
    return this.#last?.position ?? 0;
  }

  add(entry: IndexEntry): void {
    this.#unwritten.push(this.#last = entry);
  }

  get needsFlush(): boolean {
    return this.#unwritten.length >= MAX_UNWRITTEN_ENTRIES;
  }

  flush(): void {
    if (this.#unwritten.length === 0) return;
    const bytes = new Uint8Array(this.#unwritten.length * ENTRY_BYTES);
    this.#unwritten.forEach((entry, i) => encodeEntry(entry, bytes.subarray(i * ENTRY_BYTES)));
    this.file.write(bytes, this.#writtenCount * ENTRY_BYTES);
    this.#writtenCount += this.#unwritten.length;
    this.#unwritten = [];
  }

  sync(): Promise<void> {
    return this.file.sync();
  }

  /** The last entry that `holds` for, given that it holds up to some entry and for none after. */
  async findLast(holds: (entry: IndexEntry) => boolean): Promise<IndexEntry | undefined> {
    if (this.#last && holds(this.#last)) return this.#last;
    return this.#unwritten.findLast(holds) ?? (await this.#search(holds)).entry;
  }

  /** The entry after the last that `holds` for. */
  async findFirstAfter(holds: (entry: IndexEntry) => boolean): Promise<IndexEntry | undefined> {
    const { count } = await this.#search(holds);
    return count < this.#writtenCount ? await this.#read(count) : this.#unwritten.find((entry) => !holds(entry));
  }

  /**
   * Returns a function that gives the offset recorded for each of a rising series of positions after `start`: "none" where
   * there is no entry, and "unknown" where there may have been one.
   */
  reader(start: number): (position: number) => Promise<number | "none" | "unknown"> {
    let next: number | undefined;
    let chunk: Chunk = { first: 0, bytes: NO_BYTES };
    const entryAt = async (index: number) => {
      if (index >= this.#writtenCount) return this.#unwritten[index - this.#writtenCount];
      if ((index - chunk.first + 1) * ENTRY_BYTES > chunk.bytes.length) {
        chunk = await this.#readChunk(index, Math.min(PAGE_ENTRIES, this.#writtenCount - index));
      }
      return entryIn(chunk, index);
    };
    let followsBadEntry = false;
    return async (position) => {
      next ??= (await this.#search((entry) => entry.position <= start)).count;
      for (; next < this.#writtenCount + this.#unwritten.length; next++) {
        const entry = await entryAt(next);
        if (entry && entry.position >= position) {
          return entry.position === position ? entry.offset : followsBadEntry ? "unknown" : "none";
        }
        followsBadEntry = !entry;
      }
      // An index that has been dropped for a rewrite says nothing.
      return followsBadEntry || !this.#last ? "unknown" : "none";
    };
  }

  async isIntact(): Promise<boolean> {
    const { bytes } = await this.#readChunk(0, this.#writtenCount);
    for (let at = 0; at < bytes.length; at += ENTRY_BYTES) if (!hasValidCrc(bytes.subarray(at))) return false;
    return true;
  }

  get size(): number {
    return this.file.size;
  }

  async first(): Promise<IndexEntry | undefined> {
    return this.#writtenCount > 0 ? await this.#read(0) : this.#unwritten[0];
  }

  /** Drops the entries after the last that `holds` for, and returns that one. */
  async keepWhile(holds: (entry: IndexEntry) => boolean): Promise<IndexEntry | undefined> {
    this.#unwritten = this.#unwritten.filter(holds);
    const { entry, count } = await this.#search(holds);
    this.#writtenCount = count;
    this.#last = this.#unwritten.at(-1) ?? entry;
    if (this.file.size > count * ENTRY_BYTES) this.file.truncate(count * ENTRY_BYTES);
    return this.#last;
  }

  [Symbol.dispose](): void {
    this.file[Symbol.dispose]();
  }

  async #search(holds: (entry: IndexEntry) => boolean): Promise<{ entry?: IndexEntry; count: number }> {
    let found: IndexEntry | undefined;
    let low = 0;
    let high = this.#writtenCount;
    let page: Chunk | undefined;
    // The first probe is the last entry, which is the answer when a segment is opened.
    for (let probe = high - 1; low < high; probe = (low + high) >>> 1) {
      if (high - low <= PAGE_ENTRIES) page ??= await this.#readChunk(low, high - low);
      const entry = page ? entryIn(page, probe) : await this.#read(probe);
      if (entry && holds(entry)) [found, low] = [entry, probe + 1];
      else high = probe;
    }
    return { entry: found, count: low };
  }

  async #read(index: number): Promise<IndexEntry | undefined> {
    return entryIn(await this.#readChunk(index, 1), index);
  }

  async #readChunk(first: number, count: number): Promise<Chunk> {
    const bytes = new Uint8Array(count * ENTRY_BYTES);
    await this.file.read(bytes, first * ENTRY_BYTES);
    return { first, bytes };
  }
}

function entryIn({ first, bytes }: Chunk, index: number): IndexEntry | undefined {
  return decodeEntry(bytes.subarray((index - first) * ENTRY_BYTES));
}

function decodeEntry(bytes: Uint8Array): IndexEntry | undefined {
  if (!hasValidCrc(bytes)) return undefined;
  return {
    offset: int64At(bytes, 0),
    position: int32At(bytes, 8),
    maxTimestamp: int64At(bytes, 12),
    writtenMs: int64At(bytes, 20),
  };
}

function hasValidCrc(entry: Uint8Array): boolean {
  return int32At(entry, CHECKED_BYTES) >>> 0 === crc32c(entry.subarray(0, CHECKED_BYTES));
}

function encodeEntry(entry: IndexEntry, bytes: Uint8Array): void {
  setInt64(bytes, 0, entry.offset);
  setInt32(bytes, 8, entry.position);
  setInt64(bytes, 12, entry.maxTimestamp);
  setInt64(bytes, 20, Math.ceil(entry.writtenMs));
  setInt32(bytes, CHECKED_BYTES, crc32c(bytes.subarray(0, CHECKED_BYTES)));
}
