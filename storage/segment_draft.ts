import type { Disk, DiskFile } from "../host/mod.ts";
import { type BatchHeader, readBatchHeader } from "../protocol/batch.ts";
import { extended, needsEntry, startOf } from "./segment.ts";
import type { IndexEntry } from "./segment_index.ts";

export const DRAFT_FILE = "rewrite.tmp";

const BUFFER_BYTES = 256 * 1024;
/** Batches whose ages differ by more get an index entry between them, so that rewriting makes no record younger. */
const AGE_STEP_MS = 60_000;
/** A draft leaves this much of the disk, or a hundredth of a small one, to metadata and committed offsets. */
const SPARED_BYTES = 4 * 1024 * 1024;

/** A draft has been given up before it could fill the disk. */
export class NoRoom extends Error {}

/** The index of a segment that is being rewritten. */
export class IndexDraft {
  end: IndexEntry;
  readonly #entries: IndexEntry[] = [];

  constructor(baseOffset: number) {
    this.end = startOf(baseOffset);
  }

  add(header: BatchHeader, writtenMs: number): void {
    const before = this.end;
    const indexed = this.#entries.at(-1);
    if (indexed && indexed !== before && writtenMs - indexed.writtenMs > AGE_STEP_MS) this.#entries.push(before);
    this.end = extended(before, header, writtenMs);
    if (needsEntry(before, header, this.#entries.at(-1)?.position ?? 0)) this.#entries.push(this.end);
  }

  finish(): readonly IndexEntry[] {
    if (this.#entries.at(-1) !== this.end) this.#entries.push(this.end);
    return this.#entries;
  }
}

/** A segment being written to take the place of others. A log has at most one at a time. */
export class SegmentDraft implements AsyncDisposable {
  readonly path: string;
  /** The offset of the last batch that has a gap before it. */
  lastGapEnd = 0;
  readonly #index: IndexDraft;
  readonly #file: DiskFile;
  readonly #buffer = new Uint8Array(BUFFER_BYTES);
  #buffered = 0;

  constructor(private readonly disk: Disk, private readonly directory: string, baseOffset: number) {
    this.path = `${directory}/${DRAFT_FILE}`;
    this.#file = disk.create(this.path);
    this.#index = new IndexDraft(baseOffset);
  }

  get end(): IndexEntry {
    return this.#index.end;
  }

  append(batch: Uint8Array, writtenMs: number): void {
    const header = readBatchHeader(batch);
    if (header.baseOffset > this.end.offset) this.lastGapEnd = header.baseOffset;
    this.#index.add(header, writtenMs);
    if (this.#buffered + batch.length > BUFFER_BYTES) this.#flush();
    if (batch.length > BUFFER_BYTES) return this.#write(batch);
    this.#buffer.set(batch, this.#buffered);
    this.#buffered += batch.length;
  }

  /** Makes the file durable, and returns its index. */
  async finish(): Promise<readonly IndexEntry[]> {
    this.#flush();
    await this.#file.sync();
    this.#file[Symbol.dispose]();
    return this.#index.finish();
  }

  /** Removes the file, unless it has taken its place. */
  async [Symbol.asyncDispose](): Promise<void> {
    this.#file[Symbol.dispose]();
    await this.disk.remove(this.path);
  }

  #flush(): void {
    this.#write(this.#buffer.subarray(0, this.#buffered));
    this.#buffered = 0;
  }

  #write(bytes: Uint8Array): void {
    const { freeBytes, totalBytes } = this.disk.space(this.directory);
    if (freeBytes - bytes.length < Math.min(SPARED_BYTES, totalBytes / 100)) throw new NoRoom();
    this.#file.write(bytes, this.#file.size);
  }
}
