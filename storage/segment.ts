import type { Disk, DiskFile } from "../host/mod.ts";
import { At, BATCH_HEADER_BYTES, type BatchHeader } from "../protocol/batch.ts";
import { BatchCursor } from "./batch_cursor.ts";
import type { EpochMarkers } from "./epoch_markers.ts";
import { fileName, offsetsIn } from "./file_names.ts";
import { GatheredFile, type WriteBuffers } from "./gathered_file.ts";
import { type Boundary, type IndexEntry, SegmentIndex } from "./segment_index.ts";
import { WithholdingFile } from "./withholding_file.ts";

const INDEX_INTERVAL_BYTES = 8192;
const SEEK_READ_AHEAD_BYTES = INDEX_INTERVAL_BYTES + BATCH_HEADER_BYTES;
const SCAN_READ_AHEAD_BYTES = 128 * 1024;

/** One `.log` file of record batches, exactly as Kafka stores them, with its index. */
export class Segment implements Disposable {
  /** Where the batches known to be good end. Until recovery is through, the file may be longer. */
  end: IndexEntry;
  /** Set once it has been removed or replaced. A read that fails then should start again. */
  isClosed = false;
  #isSuspect = false;
  #rewriteCount = 0;
  /** The first entry that the index had, where that lay past the recovery point. It is believed only if its batch is found. */
  #formerFirst?: IndexEntry;
  readonly file: GatheredFile;
  readonly #withholding: WithholdingFile;
  readonly #start: IndexEntry;

  private constructor(
    private readonly disk: Disk,
    readonly directory: string,
    readonly baseOffset: number,
    file: DiskFile,
    private readonly index: SegmentIndex,
  ) {
    this.file = new GatheredFile(this.#withholding = new WithholdingFile(file));
    this.end = this.#start = startOf(baseOffset);
  }

  static create(disk: Disk, directory: string, baseOffset: number): Segment {
    // The index comes first: if the disk is full, an index without a log is harmless.
    const index = new SegmentIndex(disk.create(`${directory}/${fileName(baseOffset, "idx")}`));
    return new Segment(disk, directory, baseOffset, disk.create(`${directory}/${fileName(baseOffset, "log")}`), index);
  }

  /** Opens a segment that ends at its last index entry up to `trustedOffset`. Recovery takes it from there. */
  static async open(disk: Disk, directory: string, baseOffset: number, trustedOffset: number): Promise<Segment> {
    const indexPath = `${directory}/${fileName(baseOffset, "idx")}`;
    const index = new SegmentIndex(disk.exists(indexPath) ? disk.open(indexPath) : disk.create(indexPath));
    const file = disk.open(`${directory}/${fileName(baseOffset, "log")}`);
    const segment = new Segment(disk, directory, baseOffset, file, index);
    if (baseOffset >= trustedOffset) segment.#formerFirst = await index.first();
    segment.end = await index.keepWhile(({ offset, position }) => offset <= trustedOffset && position <= file.size) ??
      segment.end;
    return segment;
  }

  /** Opens a file that has just been put in place. Its index is empty on disk until `syncIndex`. */
  static adopt(disk: Disk, directory: string, baseOffset: number, entries: readonly IndexEntry[]): Segment {
    const index = new SegmentIndex(disk.open(`${directory}/${fileName(baseOffset, "idx")}`));
    const segment = new Segment(
      disk,
      directory,
      baseOffset,
      disk.open(`${directory}/${fileName(baseOffset, "log")}`),
      index,
    );
    segment.fillIndex(entries);
    return segment;
  }

  get diskBytes(): number {
    return this.file.size + this.index.size;
  }

  get path(): string {
    return `${this.directory}/${fileName(this.baseOffset, "log")}`;
  }

  get size(): number {
    return this.end.position;
  }

  /** Rises once either of its files has been cut. In between they only grow. */
  get rewriteCount(): number {
    return this.#rewriteCount;
  }

  /** Whether somebody has met damage in it, which the repair has yet to look into. */
  get isSuspect(): boolean {
    return this.#isSuspect;
  }

  markSuspect(): void {
    this.#isSuspect = true;
  }

  markIntact(): void {
    this.#isSuspect = false;
  }

  /**
   * Stores the batch whole or not at all. With `buffers`, it may reach the file a moment later. With `markers`, it begins
   * an epoch, which is added to them, and stays blank in the file until `showEpoch`.
   */
  append(
    batch: Uint8Array,
    header: BatchHeader,
    runningMs: number,
    buffers?: WriteBuffers,
    markers?: EpochMarkers,
  ): void {
    if (this.index.needsFlush) this.index.flush();
    try {
      if (markers) this.#withholding.withhold(batch.subarray(At.leaderEpoch, At.magic), this.size + At.leaderEpoch);
      if (buffers) this.file.gather(batch, this.size, buffers);
      else this.file.write(batch, this.size);
      // The marker comes last, so that a failed write leaves none.
      markers?.add({ epoch: header.leaderEpoch, startOffset: header.baseOffset });
    } catch (error) {
      // This comes first, since the cut can fail for the same reason, and the next batch would then get this one's epoch.
      this.#withholding.forgetFrom(this.size);
      this.file.truncate(this.size);
      throw error;
    }
    this.extendOver(header, runningMs);
  }

  /** Lets the epoch of the batch at `position` reach the disk. */
  showEpoch(position: number): void {
    this.#withholding.release(position, At.magic);
  }

  /** Takes in the batch that lies in the file at the segment's end. */
  extendOver(header: BatchHeader, writtenMs: number): void {
    const isIndexed = needsEntry(this.end, header, this.index.lastPosition);
    this.end = extended(this.end, header, writtenMs);
    if (isIndexed) this.index.add(this.end);
  }

  /**
   * As `extendOver`, for a batch past the recovery point, which counts as written now. The first keeps its time if that is
   * known, since a ring buffer drops segments in the order of those.
   */
  extendOverRecovered(header: BatchHeader, nowMs: number): void {
    const first = this.size === 0 ? this.#formerFirst : undefined;
    const isSame = first?.offset === header.nextOffset && first.position === header.size &&
      first.maxTimestamp === header.maxTimestamp;
    this.extendOver(header, isSame ? first.writtenMs : nowMs);
  }

  /** Takes in damaged bytes up to a good batch, which the index then leads to. */
  skipTo(offset: number, position: number): void {
    this.markSuspect();
    if (this.size > this.index.lastPosition) this.index.add(this.end);
    this.index.add(this.end = { ...this.end, offset, position });
  }

  /** Writes out the index up to the very end, so that opening the segment needs no scan. */
  flushIndex(): void {
    if (this.size > this.index.lastPosition) this.index.add(this.end);
    this.index.flush();
  }

  /** Entries up to the recovery point are trusted, so no older ones may be left on the disk where they belong. */
  async syncIndex(): Promise<void> {
    this.flushIndex();
    await this.index.sync();
  }

  /** Durably empties the index, ahead of the file being replaced. */
  async dropIndex(): Promise<void> {
    await this.index.keepWhile(() => false);
    this.#rewriteCount++;
    await this.index.sync();
  }

  /** Takes these entries in place of none. They are on disk after `syncIndex`. */
  fillIndex(entries: readonly IndexEntry[]): void {
    for (const entry of entries) this.index.add(this.end = entry);
  }

  async indexedBefore(offset: number): Promise<Boundary> {
    return offset > this.baseOffset && await this.index.findLast((entry) => entry.offset <= offset) || this.#start;
  }

  indexReader(position: number): ReturnType<SegmentIndex["reader"]> {
    return this.index.reader(position);
  }

  hasIntactIndex(): Promise<boolean> {
    return this.index.isIntact();
  }

  /** The first index entry after the record at `offset`, which tells by when that was written. */
  async entryAfter(offset: number): Promise<IndexEntry> {
    return await this.index.findFirstAfter((entry) => entry.offset <= offset) ?? this.end;
  }

  /** The running time at which the first batch was written. */
  async firstWrittenMs(): Promise<number> {
    return (await this.index.first() ?? this.end).writtenMs;
  }

  /**
   * The last boundary that `holds` for, or else the start, given that it holds up to some boundary and for none after.
   * Damage stops the search early.
   */
  async seek(holds: (boundary: Boundary) => boolean): Promise<Boundary> {
    const { end } = this;
    if (holds(end)) return end;
    let found: Boundary = await this.index.findLast(holds) ?? this.#start;
    const cursor = new BatchCursor(this.file, found.position, end.position, SEEK_READ_AHEAD_BYTES);
    for (let header; (header = await cursor.header());) {
      cursor.skip(header);
      const maxTimestamp = Math.max(found.maxTimestamp, header.maxTimestamp);
      const next = { offset: header.nextOffset, position: cursor.position, maxTimestamp };
      if (!holds(next)) break;
      found = next;
    }
    return found;
  }

  headerAt(position: number): Promise<BatchHeader | undefined> {
    return new BatchCursor(this.file, position, this.size, 0).header();
  }

  scan(position: number, endPosition = this.size, scratch?: Uint8Array): BatchCursor {
    return new BatchCursor(this.file, position, endPosition, SCAN_READ_AHEAD_BYTES, scratch);
  }

  /** Durably cuts the segment at a boundary. */
  async truncate(boundary: Boundary): Promise<void> {
    this.end = { ...boundary, writtenMs: this.end.writtenMs };
    await this.index.keepWhile(({ position }) => position <= boundary.position);
    this.file.truncate(boundary.position);
    this.#rewriteCount++;
    await this.file.sync();
  }

  /** Removes the files, durably so that segments cannot come back in another order than they went. */
  async remove(): Promise<void> {
    this[Symbol.dispose]();
    await this.disk.remove(`${this.directory}/${fileName(this.baseOffset, "idx")}`);
    await this.disk.remove(this.path);
    await this.disk.syncDirectory(this.directory);
  }

  [Symbol.dispose](): void {
    this.isClosed = true;
    this.file[Symbol.dispose]();
    this.index[Symbol.dispose]();
  }
}

/** The running time of the last index entry of a log that is not open, or 0. */
export async function lastIndexedMs(disk: Disk, directory: string): Promise<number> {
  for (const baseOffset of offsetsIn(disk.list(directory), "idx").toReversed()) {
    using index = new SegmentIndex(disk.open(`${directory}/${fileName(baseOffset, "idx")}`));
    const last = await index.findLast(() => true);
    if (last) return last.writtenMs;
  }
  return 0;
}

/** Whether any offsets from `offset` on are missing between two of the segments. */
export function hasGapAfter(segments: readonly Segment[], offset: number): boolean {
  return segments.some(({ baseOffset }, i) => i > 0 && baseOffset > Math.max(offset, segments[i - 1].end.offset));
}

export function startOf(baseOffset: number): IndexEntry {
  return { offset: baseOffset, position: 0, maxTimestamp: -1, writtenMs: 0 };
}

/** The first batch's entry tells the segment's age, and that of a batch after a gap vouches for its offset. */
export function needsEntry(before: Boundary, header: BatchHeader, indexedPosition: number): boolean {
  return before.position === 0 || header.baseOffset > before.offset ||
    before.position + header.size - indexedPosition >= INDEX_INTERVAL_BYTES;
}

/** The boundary after a batch that starts at `end`. */
export function extended(end: IndexEntry, header: BatchHeader, writtenMs: number): IndexEntry {
  return {
    offset: header.nextOffset,
    position: end.position + header.size,
    maxTimestamp: Math.max(end.maxTimestamp, header.maxTimestamp),
    writtenMs: Math.max(end.writtenMs, writtenMs),
  };
}
