/**
 * Bits rot on the disk, not in the page cache. So batches that this process has written or checked are remembered, and
 * need no further check while their pages stay cached. Knowing where each one ends also spares a read its index searches.
 *
 * A page that has been evicted may come back changed. So a segment's ranges are forgotten as soon as any read of it misses
 * the cache, and all ranges after a few minutes, since the kernel or another program may bring a page back unnoticed.
 */
import type { BatchHeader } from "../protocol/batch.ts";
import type { IntactBatches, ReadLimits } from "./log_reader.ts";
import type { RangeMemory } from "./range_memory.ts";
import type { Segment } from "./segment.ts";

const MAX_RANGES_IN_SEGMENT = 32;
const MAX_BOUNDARIES_IN_RANGE = 8192;
/** About what a range costs apart from its boundaries. */
const RANGE_BYTES = 512;
const MAX_UINT32 = 0xffffffff;

/** The fields of a boundary, each counted from the start of its range. */
const OFFSET = 0;
const POSITION = 1;
const RECORDS = 2;
const FIELDS = 3;

/** Batches that adjoin in a segment, and that all have records. Boundary 0 is its start. */
class Range {
  #boundaries = new Uint32Array(4 * FIELDS);
  #last = 0;

  constructor(readonly segment: Segment, readonly offset: number, readonly position: number) {}

  get endOffset(): number {
    return this.offset + this.#at(this.#last, OFFSET);
  }

  get endPosition(): number {
    return this.position + this.#at(this.#last, POSITION);
  }

  get bytes(): number {
    return RANGE_BYTES + this.#boundaries.byteLength;
  }

  /** Takes in the batch at its end, if there is room. */
  extend({ nextOffset, size, recordCount }: BatchHeader): boolean {
    if (this.#last + 1 === MAX_BOUNDARIES_IN_RANGE || nextOffset - this.offset > MAX_UINT32) return false;
    const at = ++this.#last * FIELDS;
    if (at === this.#boundaries.length) {
      const full = this.#boundaries;
      (this.#boundaries = new Uint32Array(2 * at)).set(full);
    }
    this.#boundaries[at + OFFSET] = nextOffset - this.offset;
    this.#boundaries[at + POSITION] = this.#at(this.#last - 1, POSITION) + size;
    this.#boundaries[at + RECORDS] = this.#at(this.#last - 1, RECORDS) + recordCount;
    return true;
  }

  /** The batches within the limits, from the one that holds `offset`. There may be none. */
  batchesFrom(offset: number, { endOffset, maxBytes, atLeastOne, enoughOffset = Infinity }: ReadLimits): IntactBatches {
    const start = this.#lastUpTo(OFFSET, offset - this.offset);
    const position = this.#at(start, POSITION);
    const lastToFit = Math.max(this.#lastUpTo(POSITION, position + maxBytes), atLeastOne ? start + 1 : start);
    const lastNeeded = this.#lastUpTo(OFFSET, enoughOffset - 1 - this.offset) + 1;
    const end = Math.max(start, Math.min(lastToFit, lastNeeded, this.#lastUpTo(OFFSET, endOffset - this.offset)));
    return {
      segment: this.segment,
      position: this.position + position,
      length: this.#at(end, POSITION) - position,
      nextOffset: this.offset + this.#at(end, OFFSET),
      recordCount: this.#at(end, RECORDS) - this.#at(start, RECORDS),
    };
  }

  #at(boundary: number, field: number): number {
    return this.#boundaries[boundary * FIELDS + field];
  }

  #lastUpTo(field: number, limit: number): number {
    let low = 0;
    for (let high = this.#last; low < high;) {
      const middle = (low + high + 1) >>> 1;
      if (this.#at(middle, field) <= limit) low = middle;
      else high = middle - 1;
    }
    return low;
  }
}

/** Goes on into the ranges that adjoin, since one read can span several if its batches are small. */
function batchesAcross(
  ranges: readonly Range[],
  range: Range,
  offset: number,
  limits: ReadLimits,
): { found: IntactBatches; isExhausted: boolean } {
  let found = range.batchesFrom(offset, limits);
  while (found.nextOffset === range.endOffset && found.nextOffset < (limits.enoughOffset ?? Infinity)) {
    const next = ranges.find(({ position }) => position === range.endPosition);
    if (!next) return { found, isExhausted: true };
    const left = { ...limits, maxBytes: limits.maxBytes - found.length, atLeastOne: false };
    const { length, nextOffset, recordCount } = next.batchesFrom(next.offset, left);
    if (length === 0) break;
    found = { ...found, length: found.length + length, nextOffset, recordCount: found.recordCount + recordCount };
    range = next;
  }
  return { found, isExhausted: false };
}

/** What is remembered of one log. */
export class CheckedRanges {
  readonly #segments = new Map<Segment, { readonly cacheMisses: number; readonly ranges: Range[] }>();

  constructor(private readonly memory: RangeMemory) {}

  /** Notes a batch that has just been written, or read and found intact. */
  add(segment: Segment, position: number, header: BatchHeader): void {
    // A reader must not be sent these as they come, which `findIntactBatches` sees to.
    if (header.recordCount === 0) return;
    let before: Range | undefined;
    for (const range of this.#rangesOf(segment)) {
      if (range.position <= position && position < range.endPosition) return;
      if (range.endPosition === position) before = range;
    }
    const bytes = before?.bytes ?? 0;
    if (before?.extend(header)) this.memory.grow(before.bytes - bytes);
    else this.#begin(new Range(segment, header.baseOffset, position), header);
  }

  /** What `findIntactBatches` would find, if that needs no check. Its length is 0 if the limits allow no batch. */
  find(segment: Segment, offset: number, limits: ReadLimits): IntactBatches | undefined {
    const ranges = this.#rangesOf(segment);
    const range = ranges.findLast((range) => range.offset <= offset && offset < range.endOffset);
    if (!range || segment.isSuspect) return undefined;
    const { found, isExhausted } = batchesAcross(ranges, range, offset, limits);
    const { position, length, nextOffset } = found;
    const isCutShort = isExhausted && nextOffset < Math.min(limits.endOffset, segment.end.offset);
    if (isCutShort && length < limits.maxBytes / 2) return undefined;
    return length === 0 || segment.file.isCached(position, length) ? found : undefined;
  }

  clear(): void {
    for (const segment of this.#segments.keys()) this.#forgetSegment(segment);
  }

  #rangesOf(segment: Segment): readonly Range[] {
    const known = this.#segments.get(segment);
    if (known?.cacheMisses === segment.file.cacheMisses) return known.ranges;
    this.#forgetSegment(segment);
    return [];
  }

  #begin(range: Range, first: BatchHeader): void {
    const { segment } = range;
    range.extend(first);
    const { ranges } = this.#segments.getOrInsert(segment, { cacheMisses: segment.file.cacheMisses, ranges: [] });
    if (ranges.push(range) > MAX_RANGES_IN_SEGMENT) this.#forget(ranges[0]);
    this.memory.add(range, () => this.#forget(range));
  }

  #forget(range: Range): void {
    const { ranges } = this.#segments.get(range.segment)!;
    ranges.splice(ranges.indexOf(range), 1);
    if (ranges.length === 0) this.#segments.delete(range.segment);
    this.memory.remove(range);
  }

  #forgetSegment(segment: Segment): void {
    for (const range of this.#segments.get(segment)?.ranges ?? []) this.memory.remove(range);
    this.#segments.delete(segment);
  }
}
