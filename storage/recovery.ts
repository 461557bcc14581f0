/** Brings a log's files into a state that can be served, whatever stopped the last process. */
import { forEachConcurrently } from "../host/async.ts";
import {
  At,
  BATCH_HEADER_BYTES,
  type BatchHeader,
  hasValidCrc,
  isPlausible,
  readBatchHeader,
} from "../protocol/batch.ts";
import { setInt32 } from "../protocol/writer.ts";
import { Checkpoints } from "./checkpoints.ts";
import { dirtyFrom, follows, isOriginal, loadMarks, type Marks, saveMarks } from "./compaction/marks.ts";
import type { StorageContext } from "./context.ts";
import { EpochMarkers } from "./epoch_markers.ts";
import { offsetsIn } from "./file_names.ts";
import { History } from "./history.ts";
import { NO_EPOCH } from "./leader_epochs.ts";
import { findNextBatch } from "./resync.ts";
import { hasGapAfter, Segment } from "./segment.ts";
import { DRAFT_FILE } from "./segment_draft.ts";
import { chunksOf, setAside } from "./set_aside.ts";
import { moveStart, readStart } from "./start_marker.ts";
import { isTornWrite } from "./torn_write.ts";
import { WatermarkFile } from "./watermark_file.ts";

const CONCURRENT_OPENS = 16;
/** Only this much of a scratch buffer has to become resident. */
const REWRITE_BYTES = 128 * 1024;
/** As a batch's first byte, this makes its offset negative, and does not look like a blank sector. */
const SPOILED_OFFSET = Uint8Array.of(0xa5);

/** Damage past the recovery point. It is left in place, since the records there may have been acknowledged. */
export interface DamagedTail {
  /** Where the first damage begins. */
  readonly offset: number;
  /** Whether the log ends in damage, so that nobody knows how many offsets it has given out. */
  readonly reachesEnd: boolean;
}

export interface Recovered {
  /** At least one, all synced. */
  readonly segments: Segment[];
  readonly checkpoints: Checkpoints;
  readonly markers: EpochMarkers;
  readonly history: History;
  readonly marks: Marks;
  readonly highWatermark: number;
  /** How much lay past the recovery point. */
  readonly tailBytes: number;
  /** `cut`: a torn tail was removed. `damaged`: records that were synced, or may have been, are missing. */
  readonly condition: "whole" | "cut" | "damaged";
  readonly damagedTail?: DamagedTail;
}

/** `mayLackMarkers` is for a log that has missed rounds of its journal, in which an epoch's marker may have been. */
export async function recover(context: StorageContext, directory: string, mayLackMarkers: boolean): Promise<Recovered> {
  const { disk } = context.host;
  // After kill -9, what is read here may not be durable yet, and what is removed below relies on it.
  await disk.syncDirectory(directory);
  await disk.remove(`${directory}/${DRAFT_FILE}`);
  const checkpoints = await Checkpoints.open(disk, directory);
  let marks = await loadMarks(disk, directory, checkpoints.recoveryPoint);
  const markers = new EpochMarkers(disk, directory);
  const recovery = new Recovery(context, directory, checkpoints.recoveryPoint, marks, markers, mayLackMarkers);
  try {
    await recovery.openTrusted();
    const checkpoint = await checkpoints.load();
    const history = await History.replay(checkpoint, recovery.segments, marks, context.runningMs());
    await recovery.verifyTail(history);
    const { segments, tailBytes, condition, damagedTail } = recovery;
    for (const [i, segment] of segments.slice(0, -1).entries()) {
      if (segment.end.offset < segments[i + 1].baseOffset) segment.markSuspect();
    }
    if (hasGapAfter(segments, checkpoint.offset)) history.transactions.markPartial();
    const endOffset = segments.at(-1)!.end.offset;
    if (endOffset < marks.cleanOffset) {
      // The log has lost its end, and what is copied in its place may not be compacted.
      marks = { ...marks, ...dirtyFrom(marks, endOffset) };
      await saveMarks(disk, directory, marks);
    }
    const saved = await WatermarkFile.of(context, directory).read(directory, history.epochs, endOffset);
    const highWatermark = Math.max(checkpoint.highWatermark, saved);
    return { segments, checkpoints, markers, history, marks, highWatermark, tailBytes, condition, damagedTail };
  } catch (error) {
    for (const segment of [...recovery.opened, ...recovery.segments]) segment?.[Symbol.dispose]();
    throw error;
  }
}

class Recovery {
  readonly opened: Segment[] = [];
  segments: Segment[] = [];
  tailBytes = 0;
  condition: Recovered["condition"] = "whole";
  damagedTail?: DamagedTail;

  constructor(
    private readonly context: StorageContext,
    private readonly directory: string,
    private readonly recoveryPoint: number,
    private readonly marks: Marks,
    private readonly markers: EpochMarkers,
    private readonly mayLackMarkers: boolean,
  ) {}

  /** Below the recovery point the batches are trusted, and only what the indexes lack is scanned. */
  async openTrusted(): Promise<void> {
    const { context, directory, recoveryPoint } = this;
    const { disk } = context.host;
    const baseOffsets = offsetsIn(disk.list(directory), "log");
    const marked = readStart(disk, directory);
    const startOffset = marked ?? baseOffsets[0] ?? recoveryPoint;
    // An empty segment stands in for a first one that is missing, or has not been made yet.
    if (!baseOffsets.includes(startOffset)) {
      Segment.create(disk, directory, startOffset)[Symbol.dispose]();
      baseOffsets.splice(baseOffsets.findLastIndex((offset) => offset < startOffset) + 1, 0, startOffset);
      await moveStart(disk, directory, startOffset);
    } else if (marked === undefined) await moveStart(disk, directory, startOffset);

    // Each costs a read of its index, and a large log has hundreds.
    await forEachConcurrently(baseOffsets.entries(), CONCURRENT_OPENS, async ([i, baseOffset]) => {
      this.opened[i] = await Segment.open(disk, directory, baseOffset, recoveryPoint);
    });
    for (const segment of this.opened) {
      // Retention, or a compaction that merged it into the one before, was stopped before it could remove it.
      if (segment.baseOffset < (this.segments.at(-1)?.end.offset ?? startOffset)) {
        await segment.remove();
        continue;
      }
      this.segments.push(segment);
      do await this.#extendTrusted(segment); while (await this.#skipDamage(segment));
    }
  }

  /** Past it, the log is good up to the first write that a crash has torn. */
  async verifyTail(history: History): Promise<void> {
    const { context, directory, recoveryPoint } = this;
    let endOffset = this.segments[0].baseOffset;
    for (const segment of [...this.segments]) {
      if (segment.baseOffset > endOffset && endOffset < recoveryPoint) {
        this.#reportGap(endOffset, endOffset = segment.baseOffset);
      }
      if (segment.baseOffset > recoveryPoint && segment.baseOffset !== endOffset) {
        await this.#cut(segment);
        await segment.remove();
        this.segments = this.segments.filter((other) => other !== segment);
        continue;
      }
      if (segment.end.offset >= recoveryPoint) await this.#verify(segment, history);
      if (segment.size < segment.file.size) await this.#cut(segment);
      endOffset = segment.end.offset;
    }

    // Offsets that were given out are never given out again.
    if (endOffset < recoveryPoint) {
      this.#reportGap(endOffset, recoveryPoint);
      this.segments.push(Segment.create(context.host.disk, directory, recoveryPoint));
      await context.host.disk.syncDirectory(directory);
    }
    await this.markers.dropFrom(this.segments.at(-1)!.end.offset);
  }

  /** Extends a segment over the batches that follow in sequence, up to the recovery point. */
  async #extendTrusted(segment: Segment): Promise<void> {
    const cursor = segment.scan(segment.size, segment.file.size);
    for (let header; (header = await cursor.header()); cursor.skip(header)) {
      if (!follows(header, segment.end.offset, this.marks) || header.nextOffset > this.recoveryPoint) return;
      segment.extendOver(header, this.context.runningMs());
    }
  }

  /** Leaves the bad bytes in place for a repair, so that the batches after them can be read meanwhile. */
  async #skipDamage(segment: Segment): Promise<boolean> {
    const from = segment.end.offset;
    if (from >= this.recoveryPoint) return false;
    const next = await findNextBatch(segment, segment.size, segment.file.size, { from, to: this.recoveryPoint });
    if (next) this.#reportGap(from, next.offset);
    if (next) segment.skipTo(next.offset, next.position);
    return next !== undefined;
  }

  /** After kill -9 or a failed sync, what reads back may be in the page cache only, so it is written and synced again. */
  async #verify(segment: Segment, history: History): Promise<void> {
    const start = segment.size;
    if (start < segment.file.size) {
      await this.context.scratch.lend(async (scratch) => {
        do await this.#extendChecked(segment, history, scratch); while (await this.#skipTailDamage(segment, history));
        const chunks = chunksOf(segment, start, segment.size, scratch.subarray(0, REWRITE_BYTES));
        for await (const [chunk, position] of chunks) segment.file.write(chunk, position);
      });
    }
    await segment.file.sync();
    this.tailBytes += segment.size - start;
  }

  /** Extends a segment over the good batches that follow. A tail may have a million, so the usual one awaits nothing. */
  async #extendChecked(segment: Segment, history: History, scratch: Uint8Array): Promise<void> {
    const { marks, markers } = this;
    const runningMs = this.context.runningMs();
    const cursor = segment.scan(segment.size, segment.file.size, scratch);
    for (let header; (header = cursor.heldHeader() ?? await cursor.header()); cursor.skip(header)) {
      // The CRC covers neither the offset nor the epoch.
      if (!follows(header, segment.end.offset, marks)) return;
      const held = cursor.heldBatch(header);
      const batch = held ? hasValidCrc(held) && held : await cursor.checkedOutline(header);
      if (!batch) return;
      if (header.leaderEpoch !== markers.at(header.baseOffset)?.epoch) {
        const leaderEpoch = await this.#trueEpochOf(segment, header, history.epochs.latest);
        if (leaderEpoch === undefined) return;
        if (leaderEpoch !== header.leaderEpoch) this.#correctEpoch(segment, header, leaderEpoch);
        header = { ...header, leaderEpoch };
      }
      history.apply(batch, header, runningMs, isOriginal(header, segment.end.offset, marks));
      segment.extendOverRecovered(header, runningMs);
      if (this.damagedTail?.reachesEnd) this.damagedTail = { ...this.damagedTail, reachesEnd: false };
    }
  }

  /** Of the batch at the segment's end. Undefined if its own is blank or false, and no marker tells the true one. */
  async #trueEpochOf(segment: Segment, header: BatchHeader, latestEpoch: number): Promise<number | undefined> {
    const { baseOffset, leaderEpoch } = header;
    const marker = this.markers.at(baseOffset);
    if (marker?.startOffset === baseOffset) return marker.epoch;
    if (leaderEpoch === NO_EPOCH) return undefined;
    const expected = Math.max(latestEpoch, marker?.epoch ?? NO_EPOCH);
    if (leaderEpoch === expected) return expected;
    if (leaderEpoch < expected) return marker && expected;
    const nextEpoch = await this.#epochAfter(segment, header);
    if (marker && this.mayLackMarkers && (nextEpoch === NO_EPOCH || nextEpoch >= leaderEpoch)) {
      // The next recovery may know nothing of the journal's damage.
      this.markers.add({ epoch: leaderEpoch, startOffset: baseOffset });
      await this.context.host.disk.syncDirectory(this.directory);
      return leaderEpoch;
    }
    // A copy of a running node may lack a marker, and no flipped bit makes two batches agree.
    if (marker) {
      return nextEpoch === leaderEpoch && this.markers.at(header.nextOffset) === marker ? leaderEpoch : expected;
    }
    // Format 1 has no markers. There a rise is known to be false only if the next batch takes it back.
    return nextEpoch < Math.max(0, latestEpoch) || nextEpoch >= leaderEpoch ? leaderEpoch : undefined;
  }

  /** What the batch that follows the one at the segment's end gives as its epoch, if there is such a batch. */
  async #epochAfter(segment: Segment, header: BatchHeader): Promise<number> {
    const position = segment.size + header.size;
    const nextSegment = position === segment.file.size && this.#after(segment);
    const next = await (nextSegment ? rawHeaderAt(nextSegment, 0) : rawHeaderAt(segment, position));
    return isPlausible(next) && next.baseOffset === header.nextOffset ? next.leaderEpoch : NO_EPOCH;
  }

  #correctEpoch(segment: Segment, { baseOffset, leaderEpoch }: BatchHeader, trueEpoch: number): void {
    const field = new Uint8Array(At.magic - At.leaderEpoch);
    setInt32(field, 0, trueEpoch);
    segment.file.write(field, segment.size + At.leaderEpoch);
    if (leaderEpoch === NO_EPOCH) return;
    this.context.host.logger.warn(
      `Corrected the leader epoch at offset ${baseOffset} of ${segment.path} from ${leaderEpoch} to ${trueEpoch}`,
    );
  }

  #after(segment: Segment): Segment | undefined {
    return this.segments[this.segments.indexOf(segment) + 1];
  }

  /** Takes in the bad bytes at the segment's end, unless they are a torn write. */
  async #skipTailDamage(segment: Segment, history: History): Promise<boolean> {
    const { file, end: { offset, position } } = segment;
    if (position === file.size) return false;
    const nextBaseOffset = this.#after(segment)?.baseOffset;
    // The next segment has these offsets, so the bytes are the remains of a write that failed.
    if (nextBaseOffset !== undefined && nextBaseOffset <= offset) return false;
    const { baseOffset, leaderEpoch } = await rawHeaderAt(segment, position);
    const hasBlankEpoch = leaderEpoch === NO_EPOCH && follows({ baseOffset }, offset, this.marks);
    const lacksMarker = hasBlankEpoch && this.markers.at(baseOffset)?.startOffset !== baseOffset;
    // The crash came before the marker of this batch's epoch was durable, so nobody was told of it or of any later one.
    if (lacksMarker && !this.mayLackMarkers) return false;
    const next = await findNextBatch(segment, position, file.size, {
      from: offset + 1,
      to: nextBaseOffset ?? Infinity,
    });
    if (await isTornWrite(segment, next?.position ?? file.size)) return false;
    // The next recovery may know nothing of the journal's damage, and would cut the log here.
    if (lacksMarker) file.write(SPOILED_OFFSET, position);

    // A repair takes from other replicas only batches of the epoch that this log has for them.
    const following = next && await rawHeaderAt(segment, next.position);
    if (following && (leaderEpoch === following.leaderEpoch || leaderEpoch === NO_EPOCH)) {
      history.epochs.apply({ ...following, baseOffset: offset });
    }
    history.transactions.markPartial();
    const endOffset = next?.offset ?? nextBaseOffset ?? offset + 1;
    segment.skipTo(endOffset, next?.position ?? file.size);
    this.#reportGap(offset, endOffset);
    this.damagedTail = { offset: this.damagedTail?.offset ?? offset, reachesEnd: true };
    return true;
  }

  async #cut(segment: Segment): Promise<void> {
    if (this.condition === "whole" && segment.end.offset >= this.recoveryPoint) this.condition = "cut";
    const length = segment.file.size - segment.size;
    if (length === 0) return;
    const copy = await setAside(this.context, segment, segment.size, segment.file.size, "torn");
    this.context.host.logger.warn(
      `Cut ${length} bytes that are torn or out of sequence from ${segment.path} at offset ${segment.end.offset}; ` +
        (copy ? `they are kept in ${copy}` : "there is no room to keep a copy"),
    );
    await segment.truncate(segment.end);
  }

  #reportGap(offset: number, endOffset: number): void {
    this.condition = "damaged";
    this.context.host.logger.error(
      `Offsets ${offset} to ${endOffset - 1} of ${this.directory} were on disk but are damaged or missing`,
    );
  }
}

/** Checks nothing, and reads past the part of the file that is known to be good. */
async function rawHeaderAt({ file }: Segment, position: number): Promise<BatchHeader> {
  const bytes = new Uint8Array(BATCH_HEADER_BYTES);
  await file.read(bytes, position);
  return readBatchHeader(bytes);
}
