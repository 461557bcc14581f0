import { type BatchHeader } from "../protocol/batch.ts";
import { readMarker } from "../protocol/marker.ts";
import type { Checkpoint } from "./checkpoints.ts";
import { isOriginal, type Marks } from "./compaction/marks.ts";
import { LeaderEpochs } from "./leader_epochs.ts";
import { Producers } from "./producers.ts";
import { RequestKeys } from "./request_keys.ts";
import type { Segment } from "./segment.ts";
import type { StorageMemory } from "./storage_memory.ts";
import { Transactions } from "./transactions.ts";

/** All that a log remembers of its batches. It changes only by `apply`, whether in an append, a restart or a truncation. */
export class History {
  readonly epochs: LeaderEpochs;
  readonly producers: Producers;
  readonly requestKeys: RequestKeys;
  #transactions: Transactions;

  constructor(checkpoint: Omit<Checkpoint, "offset" | "highWatermark">) {
    this.epochs = new LeaderEpochs(checkpoint.epochs);
    this.producers = new Producers(checkpoint.producers);
    this.requestKeys = checkpoint.requestKeys ?? new RequestKeys();
    this.#transactions = new Transactions(checkpoint.transactions);
  }

  /**
   * Starts from a checkpoint, and applies the batches that follow it in `segments`. No CRC covers their epochs, so it goes
   * by `knownEpochs` where it has those.
   */
  static async replay(
    checkpoint: Checkpoint,
    segments: readonly Segment[],
    marks: Marks,
    runningMs: number,
    knownEpochs?: LeaderEpochs,
  ): Promise<History> {
    const history = new History(checkpoint);
    let intactOffset = checkpoint.offset;
    for (const segment of segments.filter(({ end }) => end.offset > checkpoint.offset)) {
      const cursor = segment.scan((await segment.seek(({ offset }) => offset <= checkpoint.offset)).position);
      let isWhole = true;
      for (let header; (header = await cursor.header()); cursor.skip(header)) {
        const batch = await cursor.checkedOutline(header);
        if (knownEpochs) header = { ...header, leaderEpoch: knownEpochs.at(header.baseOffset) };
        if (batch) {
          history.apply(batch, header, runningMs, isOriginal(header, intactOffset, marks));
          intactOffset = header.nextOffset;
        } else {
          history.epochs.apply(header);
          isWhole = false;
        }
      }
      if (isWhole && cursor.position >= segment.size) continue;
      segment.markSuspect();
      history.transactions.markPartial();
    }
    return history;
  }

  get transactions(): Transactions {
    return this.#transactions;
  }

  /** Moves the count of what it holds to `memory`, or ends it. */
  countIn(memory: StorageMemory | undefined): void {
    this.producers.countIn(memory?.producers);
    this.requestKeys.countIn(memory?.requestKeys);
  }

  /** For a repair, which replays them once the batches that could not be read are back. */
  replaceTransactions(transactions: Transactions): void {
    this.#transactions = transactions;
  }

  apply(batch: Uint8Array, header: BatchHeader, runningMs: number, isOriginal: boolean): void {
    const marker = readMarker(batch, header);
    this.epochs.apply(header, isOriginal ? batch : undefined);
    this.producers.apply(header, marker, runningMs);
    this.requestKeys.apply(batch, header, runningMs);
    this.transactions.apply(header, marker);
    this.producers.forgetExcess(this.transactions.open);
  }

  forgetProducersIdleSince(runningMs: number): void {
    this.producers.forgetIdleSince(runningMs, (id) => this.transactions.open.has(id));
  }

  checkpoint(offset: number, highWatermark: number): Checkpoint {
    return {
      offset,
      highWatermark,
      epochs: this.epochs.snapshot(),
      producers: this.producers.table,
      requestKeys: this.requestKeys,
      transactions: this.transactions.snapshot(highWatermark),
    };
  }
}
