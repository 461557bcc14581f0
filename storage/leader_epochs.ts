import { type BatchHeader, crcOf } from "../protocol/batch.ts";

export interface EpochStart {
  readonly epoch: number;
  readonly startOffset: number;
  /**
   * Of the epoch's first batch as its leader wrote it, if known. A site that has gone back in time uses an epoch again, for
   * other records.
   */
  readonly crc?: number;
}

export interface EpochEnd {
  readonly epoch: number;
  readonly endOffset: number;
}

export const NO_EPOCH = -1;

/** Where each leader epoch that has records begins. Replicas find where they diverge by comparing these. */
export class LeaderEpochs {
  #starts: EpochStart[];

  constructor(starts: readonly EpochStart[] = []) {
    this.#starts = [...starts];
  }

  get earliest(): number {
    return this.#starts[0]?.epoch ?? Infinity;
  }

  get latest(): number {
    return this.#starts.at(-1)?.epoch ?? NO_EPOCH;
  }

  /** `batch` is left out where compaction or damage may have changed it, or removed the one before it. */
  apply({ leaderEpoch, baseOffset, nextOffset, recordCount }: BatchHeader, batch?: Uint8Array): void {
    if (leaderEpoch <= this.latest) return;
    const start = { epoch: leaderEpoch, startOffset: baseOffset };
    const hasAllRecords = recordCount === nextOffset - baseOffset;
    // `push` would set room aside for sixteen more, in every partition.
    this.#starts = this.#starts.concat(batch && hasAllRecords ? { ...start, crc: crcOf(batch) } : start);
  }

  /** The epoch of the record at `offset`. */
  at(offset: number): number {
    return this.#starts.findLast((start) => start.startOffset <= offset)?.epoch ?? NO_EPOCH;
  }

  /** The greatest epoch that is not above `epoch`, or `epoch` itself if there is none, and where it ends. */
  endOf(epoch: number, logEndOffset: number): EpochEnd {
    const index = this.#starts.findLastIndex((start) => start.epoch <= epoch);
    return {
      epoch: this.#starts[index]?.epoch ?? epoch,
      endOffset: this.#starts[index + 1]?.startOffset ?? logEndOffset,
    };
  }

  /** Keeps the epoch of the record just before `offset`, which a replica that ends there will ask about. */
  forgetBefore(offset: number): void {
    this.#starts = this.#starts.slice(Math.max(0, this.#starts.findLastIndex((start) => start.startOffset < offset)));
  }

  snapshot(): EpochStart[] {
    return [...this.#starts];
  }
}

/**
 * The first offset at which the epochs of two logs show that they hold different records, if there is one. Both logs must
 * reach the end of the range, and neither may have gaps in it.
 */
export function firstDifference(
  a: readonly EpochStart[],
  b: readonly EpochStart[],
  { offset, endOffset }: { readonly offset: number; readonly endOffset: number },
): number | undefined {
  const epochsDifferAt = (at: number) => {
    const [ours, theirs] = [a, b].map((starts) => starts.findLast(({ startOffset }) => startOffset <= at));
    return ours && theirs && ours.epoch !== theirs.epoch;
  };
  const boundaries = [offset, ...[...a, ...b].map(({ startOffset }) => startOffset)];
  const differences = boundaries.filter((at) => offset <= at && at < endOffset && epochsDifferAt(at));
  return [...differences, ...startsOfReusedEpochs(a, b)].sort((x, y) => x - y).at(0);
}

/** These show even once retention or compaction has removed the batches with which the epoch began. */
function startsOfReusedEpochs(a: readonly EpochStart[], b: readonly EpochStart[]): number[] {
  const others = new Map(b.map((start) => [start.epoch, start]));
  return a.flatMap((ours) => {
    const theirs = others.get(ours.epoch);
    if (ours.crc === undefined || theirs?.crc === undefined) return [];
    if (ours.startOffset === theirs.startOffset) return ours.crc === theirs.crc ? [] : [ours.startOffset];
    const [earlier, later] = ours.startOffset < theirs.startOffset ? [ours, theirs] : [theirs, ours];
    // A replica may have begun its copy in the middle of its first epoch.
    return later === a[0] || later === b[0] ? [] : [earlier.startOffset];
  });
}
