import type { BatchHeader } from "../protocol/batch.ts";
import type { Checkpoint } from "./checkpoints.ts";
import { LeaderEpochs } from "./leader_epochs.ts";
import { Producers } from "./producers.ts";
import type { Segment } from "./segment.ts";

/** All that a log remembers of its batches. It changes only by `apply`, whether in an append, a restart or a truncation. */
export class History {
  readonly epochs: LeaderEpochs;
  readonly producers: Producers;

  constructor(checkpoint: Pick<Checkpoint, "epochs" | "producers">) {
    this.epochs = new LeaderEpochs(checkpoint.epochs);
    this.producers = new Producers(checkpoint.producers);
  }

  /** Starts from a checkpoint, and applies the batches that follow it in `segments`. */
  static async replay(checkpoint: Checkpoint, segments: readonly Segment[], runningMs: number): Promise<History> {
    const history = new History(checkpoint);
    for (const segment of segments.filter(({ end }) => end.offset > checkpoint.offset)) {
      const cursor = segment.scan((await segment.seek(({ offset }) => offset <= checkpoint.offset)).position);
      for (let header; (header = await cursor.header()); cursor.skip(header)) history.apply(header, runningMs);
    }
    return history;
  }

  apply(header: BatchHeader, runningMs: number): void {
    this.epochs.apply(header);
    this.producers.apply(header, runningMs);
  }

  checkpoint(offset: number, highWatermark: number): Checkpoint {
    return { offset, highWatermark, epochs: this.epochs.snapshot(), producers: this.producers.snapshot() };
  }
}
