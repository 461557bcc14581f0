import type { BatchHeader } from "../protocol/batch.ts";

export interface EpochStart {
  readonly epoch: number;
  readonly startOffset: number;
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

  apply({ leaderEpoch, baseOffset }: BatchHeader): void {
    if (leaderEpoch > this.latest) this.#starts.push({ epoch: leaderEpoch, startOffset: baseOffset });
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
