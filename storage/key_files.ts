/**
 * A checkpoint holds the newest rows of a log's `RequestKeys`, and names the files that hold the rest. A new file takes in
 * those before it that are no larger, so there are few, and a row is written about ten times at most. A file is never
 * changed, and is durable before any checkpoint names it.
 */
import type { Disk } from "../host/mod.ts";
import { crc32c } from "../protocol/crc32c.ts";
import { fileName, offsetsIn } from "./file_names.ts";
import { type KeyFile, RequestKeys, ROW_BYTES } from "./request_keys.ts";

/** So few are not worth the syncs of a file. */
const MAX_LISTED_ROWS = 64;
const MAX_MERGED_ROWS = 16_384;

export interface StoredKeys {
  /** The first file may also have rows before this, which are forgotten. */
  readonly firstOffset: number;
  readonly files: readonly KeyFile[];
  /** In base64. */
  readonly rows: string;
}

export class KeyFiles {
  constructor(private readonly disk: Disk, private readonly directory: string) {}

  /** Undefined if a file is missing or damaged. */
  async load(stored: StoredKeys | undefined): Promise<RequestKeys | undefined> {
    if (!stored) return new RequestKeys();
    const listed = Uint8Array.fromBase64(stored.rows);
    const rows = new Uint8Array(stored.files.reduce((sum, { rowCount }) => sum + rowCount * ROW_BYTES, listed.length));
    let at = 0;
    for (const { offset, rowCount, crc } of stored.files) {
      if (!this.#exists(offset)) return undefined;
      using file = this.disk.open(this.#pathOf(offset));
      const part = rows.subarray(at, at += rowCount * ROW_BYTES);
      if (file.size !== part.length) return undefined;
      await file.read(part, 0);
      if (crc32c(part) !== crc) return undefined;
    }
    rows.set(listed, at);
    const keys = RequestKeys.of(rows, stored.firstOffset);
    rows.buffer.transfer(0);
    keys.files = stored.files;
    return keys;
  }

  /** Takes the keys as they are at the call, which is at `offset`. */
  async store(keys: RequestKeys | undefined, offset: number): Promise<StoredKeys | undefined> {
    if (!keys?.size) return undefined;
    const { firstOffset } = keys;
    const needed = keys.files.filter(({ offset }) => offset > firstOffset);
    const files = needed.every(({ offset }) => this.#exists(offset)) ? needed : [];
    const rest = () => keys.rowsBetween(files.at(-1)?.offset ?? 0, offset);
    // Another checkpoint may name the file that is at this offset.
    if (rest().length <= MAX_LISTED_ROWS * ROW_BYTES || this.#exists(offset)) {
      return { firstOffset, files, rows: rest().toBase64() };
    }
    while ((files.at(-1)?.rowCount ?? Infinity) <= Math.min(MAX_MERGED_ROWS, rest().length / ROW_BYTES)) files.pop();
    keys.files = [...files, await this.#write(rest(), offset)];
    return { firstOffset, files: keys.files, rows: "" };
  }

  /** The offsets of those on disk, some of which no checkpoint may name. */
  list(): number[] {
    return offsetsIn(this.disk.list(this.directory), "keys");
  }

  remove(offset: number): Promise<void> {
    return this.disk.remove(this.#pathOf(offset));
  }

  /** Writes before it first waits, so that the rows need not be copied. */
  async #write(rows: Uint8Array, offset: number): Promise<KeyFile> {
    const name = { offset, rowCount: rows.length / ROW_BYTES, crc: crc32c(rows) };
    using file = this.disk.create(this.#pathOf(offset));
    file.write(rows, 0);
    await file.sync();
    await this.disk.syncDirectory(this.directory);
    return name;
  }

  #exists(offset: number): boolean {
    return this.disk.exists(this.#pathOf(offset));
  }

  #pathOf(offset: number): string {
    return `${this.directory}/${fileName(offset, "keys")}`;
  }
}
