/** Goes through one partition, in either direction, and keeps only the whereabouts of the records that match. */
import { ErrorCode, KafkaError } from "../../../protocol/errors.ts";
import { recordSizeBound, type StoredRecord } from "../../../protocol/records.ts";
import type { TopicIdPartition } from "../../metadata/commands.ts";
import type { PageReader } from "../page_reader.ts";
import type { Filter } from "./filter.ts";

/** Going backwards, a window that takes more reads than this is given up for a narrower one. */
const MAX_READS_PER_WINDOW = 6;
const READS_PER_WINDOW = 3;
const FIRST_WINDOW_OFFSETS = 1000;
const WINDOW_GROWTH = 16;
/** What a read counts for besides its records. One that has none may have passed over many that were aborted. */
const READ_COST_BYTES = 16 * 1024;
const EMPTY_READ_COST_BYTES = 128 * 1024;

export type Pages = Pick<PageReader, "read">;

export interface Match {
  readonly index: number;
  readonly offset: number;
  readonly timestamp: number;
  /** As `Plan.sizeOf` gives it. */
  readonly bytes: number;
}

/** What the scans of one step share. */
export interface Plan {
  readonly pageReader: Pages;
  readonly isBackwards: boolean;
  readonly filter?: Filter;
  readonly readBytes: number;
  /** How many matches a scan may hold. */
  readonly maxMatches: number;
  sizeOf(record: StoredRecord): number;
}

/** What was found from some offset up to `endOffset`, in the order of offsets. */
interface Stretch {
  readonly matches: Match[];
  endOffset: number;
  recordBytes: number;
  firstTimestamp?: number;
  lastTimestamp?: number;
}

export class PartitionScan {
  /** Of the records that have been looked at. */
  recordBytes = 0;
  #readCostBytes = 0;
  /** The next to be taken comes last. */
  #matches: Match[] = [];
  /** Divides what has been looked at from what has not. */
  #frontier: number;
  #frontierTimestamp?: number;
  #windowOffsets: number;
  /** How far the last window that was too wide could be read. */
  #crowdedOffset = Infinity;

  constructor(
    private readonly plan: Plan,
    private readonly partition: TopicIdPartition,
    offset: number,
    /** Where the scan ends: the log's start, or its stable offset. */
    private readonly finalOffset: number,
  ) {
    this.#frontier = offset;
    this.#windowOffsets = plan.filter ? FIRST_WINDOW_OFFSETS : plan.maxMatches;
  }

  get index(): number {
    return this.partition.index;
  }

  get costBytes(): number {
    return this.recordBytes + this.#readCostBytes;
  }

  get next(): Match | undefined {
    return this.#matches.at(-1);
  }

  /** Of the next match, or else of the last record looked at. Undefined until there has been a record. */
  get timestamp(): number | undefined {
    return this.next?.timestamp ?? this.#frontierTimestamp;
  }

  /** From where a later scan would give the matches that have not been taken. */
  get position(): number {
    return this.next ? this.next.offset + Number(this.plan.isBackwards) : this.#frontier;
  }

  get isDone(): boolean {
    return this.plan.isBackwards ? this.position <= this.finalOffset : this.position >= this.finalOffset;
  }

  take(): Match {
    return this.#matches.pop()!;
  }

  /** For when there is no `next`. Always gets further, but may find nothing. */
  advance(): Promise<void> {
    return this.plan.isBackwards ? this.#readWindowBefore() : this.#readOn();
  }

  async #readOn(): Promise<void> {
    const { filter, maxMatches } = this.plan;
    const stretch: Stretch = { matches: [], endOffset: this.#frontier, recordBytes: 0 };
    await this.#extend(stretch, this.finalOffset, filter ? Infinity : maxMatches);
    this.#frontier = stretch.matches[maxMatches]?.offset ?? stretch.endOffset;
    this.#matches = stretch.matches.slice(0, maxMatches).reverse();
    this.#frontierTimestamp = (stretch.matches[maxMatches]?.timestamp ?? stretch.lastTimestamp) ??
      this.#frontierTimestamp;
  }

  /**
   * A log can be read only forwards, and offsets say little about bytes: records may be huge, aborted or compacted, and
   * a loss leaves a gap of billions. So the window widens over what is empty, and bisects once it has overshot.
   */
  async #readWindowBefore(): Promise<void> {
    const { filter, maxMatches, readBytes } = this.plan;
    const endOffset = this.#frontier;
    while (true) {
      const offset = Math.max(this.finalOffset, endOffset - this.#windowOffsets);
      const stretch: Stretch = { matches: [], endOffset: offset, recordBytes: 0 };
      let surplus: Match | undefined;
      for (let reads = 0; reads < MAX_READS_PER_WINDOW && stretch.endOffset < endOffset; reads++) {
        await this.#extend(stretch, endOffset, endOffset - stretch.endOffset);
        surplus = stretch.matches.splice(0, stretch.matches.length - maxMatches).at(-1) ?? surplus;
      }
      if (stretch.endOffset < endOffset) {
        this.#crowdedOffset = stretch.endOffset;
        this.#windowOffsets = Math.ceil(Math.min(stretch.endOffset - offset, endOffset - stretch.endOffset) / 2);
        continue;
      }
      this.#matches = stretch.matches;
      this.#frontier = surplus ? surplus.offset + 1 : offset;
      this.#frontierTimestamp = (surplus?.timestamp ?? stretch.firstTimestamp) ?? this.#frontierTimestamp;
      const growth = Math.min(WINDOW_GROWTH, READS_PER_WINDOW * readBytes / stretch.recordBytes);
      const isEmpty = stretch.firstTimestamp === undefined;
      this.#windowOffsets = Math.ceil(
        isEmpty && this.#crowdedOffset < offset
          ? (offset - this.#crowdedOffset) / 2
          : Math.min((endOffset - offset) * growth, isEmpty || filter ? Infinity : maxMatches),
      );
      return;
    }
  }

  /** By one read, and no further than `endOffset`. */
  async #extend(stretch: Stretch, endOffset: number, maxRecords: number): Promise<void> {
    const { pageReader, filter, readBytes, sizeOf } = this.plan;
    const start = { ...this.partition, offset: stretch.endOffset };
    const [page] = await pageReader.read([start], { maxBytes: readBytes, maxRecords });
    if (!page) throw leaderChanged();
    let bytes = 0;
    for (const record of page.records) {
      const { offset, timestamp } = record;
      if (offset >= endOffset) break;
      bytes += recordSizeBound(record);
      stretch.firstTimestamp ??= timestamp;
      stretch.lastTimestamp = timestamp;
      if (!filter || filter(record)) {
        stretch.matches.push({ index: this.index, offset, timestamp, bytes: sizeOf(record) });
      }
    }
    stretch.endOffset = Math.min(endOffset, page.offset);
    stretch.recordBytes += bytes;
    this.recordBytes += bytes;
    this.#readCostBytes += page.records.length > 0 ? READ_COST_BYTES : EMPTY_READ_COST_BYTES;
  }
}

/** For a read below the stable offset that gets nowhere, because a new leader has yet to show that much. */
export function leaderChanged(): KafkaError {
  return new KafkaError(ErrorCode.LeaderNotAvailable, "A partition's leader has changed; try again");
}
