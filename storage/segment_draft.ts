import type { Disk, DiskFile } from "../host/mod.ts";
import { readBatchHeader } from "../protocol/batch.ts";
import { extended, INDEX_INTERVAL_BYTES, startOf } from "./segment.ts";
import type { IndexEntry } from "./segment_index.ts";

export const DRAFT_FILE = "rewrite.tmp";

const BUFFER_BYTES = 256 * 1024;
/** Batches whose ages differ by more get an index entry between them, so that rewriting makes no record younger. */
const AGE_STEP_MS = 60_000;

/** A segment being written to take the place of others. A log has at most one at a time. */
export class SegmentDraft implements AsyncDisposable {
  readonly path: string;
  readonly entries: IndexEntry[] = [];
  end: IndexEntry;
  readonly #file: DiskFile;
  readonly #buffer = new Uint8Array(BUFFER_BYTES);
  #buffered = 0;

  constructor(private readonly disk: Disk, directory: string, readonly baseOffset: number) {
    this.path = `${directory}/${DRAFT_FILE}`;
    this.#file = disk.create(this.path);
    this.end = startOf(baseOffset);
  }

  append(batch: Uint8Array, writtenMs: number): void {
    const indexed = this.entries.at(-1);
    const isDue = !indexed || this.end.position - indexed.position >= INDEX_INTERVAL_BYTES ||
      (this.end !== indexed && writtenMs - indexed.writtenMs > AGE_STEP_MS);
    if (isDue && this.end.position > 0) this.entries.push(this.end);
    this.end = extended(this.end, readBatchHeader(batch), writtenMs);

    if (this.#buffered + batch.length > BUFFER_BYTES) this.#flush();
    if (batch.length > BUFFER_BYTES) return this.#file.write(batch, this.#file.size);
    this.#buffer.set(batch, this.#buffered);
    this.#buffered += batch.length;
  }

  async finish(): Promise<void> {
    this.entries.push(this.end);
    this.#flush();
    await this.#file.sync();
    this.#file[Symbol.dispose]();
  }

  /** Removes the file, unless it has taken its place. */
  async [Symbol.asyncDispose](): Promise<void> {
    this.#file[Symbol.dispose]();
    await this.disk.remove(this.path);
  }

  #flush(): void {
    this.#file.write(this.#buffer.subarray(0, this.#buffered), this.#file.size);
    this.#buffered = 0;
  }
}
