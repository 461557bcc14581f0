import type { GoodBatch } from "./batch_walk.ts";
import type { Log } from "./log.ts";
import {
  type Batches,
  findIntactBatches,
  type IntactBatches,
  isSuperseded,
  type ReadLimits,
  segmentFrom,
} from "./log_reader.ts";
import type { Scratch } from "./scratch.ts";

/**
 * Reads a log for consumers. Some check no CRC, and none can check an offset, so whatever may have come from the disk is
 * checked here first.
 */
export class CheckedReader {
  constructor(private readonly log: Log, private readonly scratch: Scratch) {}

  async read(offset: number, limits: ReadLimits): Promise<Batches | undefined> {
    const { log } = this;
    const first = segmentFrom(log.segments, offset);
    const found = (first && log.checked.find(first, offset, limits)) ?? await this.#check(offset, limits);
    if (!found?.length) return undefined;
    const { segment, position, length, nextOffset, recordCount } = found;
    if (isSuperseded(log.segments, segment)) return await this.read(offset, limits);
    return { slice: segment.file.slice(position, length), nextOffset, recordCount };
  }

  #check(offset: number, limits: ReadLimits): Promise<IntactBatches | undefined> {
    const { log, log: { revision } } = this;
    const remember = ({ segment, position, header }: GoodBatch) => {
      // After a truncation, other bytes may lie where these were.
      if (log.revision === revision && log.isOpen) log.checked.add(segment, position, header);
    };
    return this.scratch.lend((scratch) => findIntactBatches(log, offset, limits, scratch, remember));
  }
}
