import type { Log } from "./log.ts";
import { type Batches, findIntactBatches, type IntactBatches, isSuperseded, type ReadLimits } from "./log_reader.ts";
import type { Scratch } from "./scratch.ts";

/** How long a check holds good. A consumer that takes longer to come back gains nothing from an early one. */
const FRESH_MS = 1000;
const MAX_EXPECTED_READS = 8;

export interface CheckedBatches extends Batches {
  /** Checks what this consumer will ask for next, and never rejects. Best called while it is busy with this slice. */
  readonly checkNext?: () => Promise<void>;
}

/** The read that would carry on from one just served. */
interface ExpectedRead {
  readonly sinceMs: number;
  readonly revision: number;
  readonly maxBytes: number;
  found?: Promise<IntactBatches | undefined>;
}

/** Reads a log for consumers. Some check no CRC, and none can check an offset, so stored batches are checked here first. */
export class CheckedReader {
  readonly #expected = new Map<number, ExpectedRead>();

  /** Below `gapEndOffset` even fresh batches are looked at, since the empty ones of a gap must be stepped over. */
  constructor(private readonly log: Log, private readonly scratch: Scratch, private readonly gapEndOffset = () => 0) {}

  async read(offset: number, limits: ReadLimits): Promise<CheckedBatches | undefined> {
    const { log } = this;
    // What arrived a moment ago needs no second look.
    if (offset >= log.recoveryPoint && offset >= this.gapEndOffset()) return await log.read(offset, limits);

    const expected = this.#expected.get(offset);
    this.#expected.delete(offset);
    const early = await expected?.found;
    const keepsPace = expected !== undefined && this.#describes(expected, limits);
    const found = keepsPace && early && isWithin(early, limits) ? early : await this.#find(offset, limits);
    if (!found) return undefined;

    const { segment, position, length, nextOffset, recordCount } = found;
    if (isSuperseded(log.segments, segment)) return await this.read(offset, limits);
    const slice = segment.file.slice(position, length);
    if (nextOffset >= Math.min(log.recoveryPoint, limits.endOffset)) return { slice, nextOffset, recordCount };

    const next = this.#expect(nextOffset, limits);
    const checkNext = keepsPace ? () => this.#checkEarly(next, nextOffset, limits) : undefined;
    return { slice, nextOffset, recordCount, checkNext };
  }

  async #checkEarly(expected: ExpectedRead, offset: number, limits: ReadLimits): Promise<void> {
    // The read may have come already, or the slice before it have been so slow to send that the check would be void.
    if (this.#expected.get(offset) !== expected || !this.#describes(expected, limits)) return;
    // A fault is left for the read itself to meet and report.
    await (expected.found ??= this.#find(offset, { ...limits, atLeastOne: true }).catch(() => undefined));
  }

  #find(offset: number, limits: ReadLimits): Promise<IntactBatches | undefined> {
    return this.scratch.lend((scratch) => findIntactBatches(this.log, offset, limits, scratch));
  }

  #expect(offset: number, { maxBytes }: ReadLimits): ExpectedRead {
    const expected = { sinceMs: this.log.storage.runningMs(), revision: this.log.revision, maxBytes };
    this.#expected.set(offset, expected);
    if (this.#expected.size > MAX_EXPECTED_READS) this.#expected.delete(this.#expected.keys().next().value!);
    return expected;
  }

  #describes({ sinceMs, revision, maxBytes }: ExpectedRead, limits: ReadLimits): boolean {
    const { log } = this;
    return log.storage.runningMs() - sinceMs < FRESH_MS && revision === log.revision && maxBytes === limits.maxBytes;
  }
}

function isWithin({ nextOffset, length }: IntactBatches, { endOffset, maxBytes, atLeastOne }: ReadLimits): boolean {
  return nextOffset <= endOffset && (length <= maxBytes || atLeastOne);
}
