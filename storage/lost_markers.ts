/**
 * Damage that no replica can mend may have taken transaction markers. Without its marker, a transaction would run on
 * into its producer's next one and share that one's fate. So a repair writes the markers again where the log remembers
 * the outcome, and otherwise removes the records: nothing may be shown that is not known to be committed.
 */
import { readBatchHeader, stampBatch } from "../protocol/batch.ts";
import { encodeMarker, type Marker, readMarker } from "../protocol/marker.ts";
import type { OffsetRange } from "./batch_walk.ts";
import type { Log } from "./log.ts";
import { DamageError } from "./log_reader.ts";
import type { Pace } from "./pace.ts";
import type { Segment } from "./segment.ts";
import type { Span } from "./transactions.ts";

/** Tells which transactions are open after a run of batches. */
class OpenTransactions {
  readonly byProducer = new Map<number, { readonly firstOffset: number; readonly producerEpoch: number }>();
  /** The producers that have a marker in the run, and so no transaction left from before it. */
  readonly #marked = new Set<number>();

  apply(batch: Uint8Array): void {
    const { transactional, control, recordCount, producerId, producerEpoch, baseOffset } = readBatchHeader(batch);
    if (!transactional || recordCount === 0) return;
    if (control) {
      this.byProducer.delete(producerId);
      this.#marked.add(producerId);
    } else this.byProducer.getOrInsert(producerId, { firstOffset: baseOffset, producerEpoch });
  }

  /** Takes in the run that came just before this one. */
  prepend(earlier: OpenTransactions): void {
    for (const [id, start] of earlier.byProducer) if (!this.#marked.has(id)) this.byProducer.set(id, start);
  }
}

/** Follows the repair of one segment, and is shown each batch that goes into it. */
export class LostMarkers {
  /** The transactions whose outcome is lost. Each ends where the damage begins. */
  readonly unknown: Span[] = [];
  readonly #open = new OpenTransactions();
  #hasReadEarlierSegments = false;

  constructor(private readonly log: Log, private readonly segment: Segment, private readonly pace: Pace) {}

  apply(batch: Uint8Array): void {
    this.#open.apply(batch);
  }

  /** The markers to store in a lost range that follows the last batch shown, in the order of their offsets. */
  async replacementsIn({ offset, endOffset }: OffsetRange): Promise<Uint8Array[]> {
    const { log } = this;
    if (log.transactions.isUnused) return [];
    await this.#readEarlierSegments();
    const markers = new Map<number, Marker>();
    const committed = new Set<number>();
    for (const producerId of this.#open.byProducer.keys()) {
      const outcome = log.transactions.outcomeAt(producerId, offset);
      if (outcome === "unknown") this.#giveUp(producerId, offset);
      else if (outcome === "committed") committed.add(producerId);
      else if (outcome !== "open" && outcome.markerOffset < endOffset) markers.set(outcome.markerOffset, outcome);
    }
    // Where a commit marker lay is not remembered, but any free offset in the range will do.
    let free = offset;
    for (const producerId of await this.#lackingCommitFrom(endOffset, committed)) {
      const { producerEpoch } = this.#open.byProducer.get(producerId)!;
      while (markers.has(free)) free++;
      if (free < endOffset) markers.set(free, { producerId, producerEpoch, isCommit: true, coordinatorEpoch: 0 });
      else this.#giveUp(producerId, offset);
    }
    return [...markers].sort(([a], [b]) => a - b).map(([markerOffset, marker]) => {
      const batch = encodeMarker(marker, log.storage.host.clock.wallMs());
      stampBatch(batch, markerOffset, log.epochs.at(markerOffset));
      return batch;
    });
  }

  #giveUp(producerId: number, markerOffset: number): void {
    this.unknown.push({ producerId, firstOffset: this.#open.byProducer.get(producerId)!.firstOffset, markerOffset });
    this.#open.byProducer.delete(producerId);
  }

  /** Throws a `DamageError` while an earlier segment is damaged too, so that one is repaired first. */
  async #readEarlierSegments(): Promise<void> {
    if (this.#hasReadEarlierSegments) return;
    const earlier = new OpenTransactions();
    for await (const batch of this.log.outlines(this.log.startOffset, this.segment.baseOffset)) {
      earlier.apply(batch);
      await this.pace(readBatchHeader(batch).size);
    }
    this.#open.prepend(earlier);
    this.#hasReadEarlierSegments = true;
  }

  /** Those of the producers whose next marker is not seen to be a commit. */
  async #lackingCommitFrom(offset: number, producerIds: ReadonlySet<number>): Promise<number[]> {
    const unseen = new Set(producerIds);
    const aborted: number[] = [];
    try {
      for await (const batch of unseen.size > 0 ? this.log.outlines(offset, this.log.endOffset) : []) {
        const marker = readMarker(batch);
        if (marker && unseen.delete(marker.producerId) && !marker.isCommit) aborted.push(marker.producerId);
        if (unseen.size === 0) break;
        await this.pace(readBatchHeader(batch).size);
      }
    } catch (error) {
      if (!(error instanceof DamageError)) throw error;
    }
    return [...aborted, ...unseen];
  }
}
