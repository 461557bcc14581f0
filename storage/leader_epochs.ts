import { type BatchHeader, crcOf } from "../protocol/batch.ts";

export interface EpochStart {
  readonly epoch: number;
  readonly startOffset: number;
  /** Of the epoch's first batch, if known. A site that has gone back in time uses an epoch again, for other records. */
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

  /** `batch` is left out where it is damaged. */
  apply({ leaderEpoch, baseOffset, recordCount }: BatchHeader, batch?: Uint8Array): void {
    if (leaderEpoch <= this.latest) return;
    const start = { epoch: leaderEpoch, startOffset: baseOffset };
    this.#starts.push(batch && recordCount > 0 ? { ...start, crc: crcOf(batch) } : start);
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
 * The first offset at which the epochs of two logs show that they hold different records, if there is one. Only the
 * range is looked at. Both logs must reach its end, and neither may be compacted past its start, as that changes CRCs.
 */
export function firstDifference(
  a: readonly EpochStart[],
  b: readonly EpochStart[],
  { offset, endOffset }: { readonly offset: number; readonly endOffset: number },
): number | undefined {
  const boundaries = [offset, ...[...a, ...b].map(({ startOffset }) => startOffset)].sort((x, y) => x - y);
  return boundaries.filter((at) => offset <= at && at < endOffset).find((at) => {
    const [ours, theirs] = [a, b].map((starts) => starts.findLast(({ startOffset }) => startOffset <= at));
    if (!ours || !theirs) return false;
    const hasBothCrcs = [ours, theirs].every(({ startOffset, crc }) => startOffset === at && crc !== undefined);
    return ours.epoch !== theirs.epoch || (hasBothCrcs && ours.crc !== theirs.crc);
  });
}
