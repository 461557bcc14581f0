import { type BatchHeader, readBatchHeader } from "../../protocol/batch.ts";
import { filterBatch, type KeyedRecord } from "../../protocol/filter_batch.ts";
import { isKeyed } from "../../protocol/keyed_batch.ts";
import type { Log } from "../log.ts";
import type { KeyMap } from "./key_map.ts";

/**
 * Decides what one pass of compaction keeps of each batch, taken in order from the start of the log. A tombstone or a
 * marker goes in a later pass than the records that it governs, so that no crash and no copy can have those without it.
 */
export class CompactionFilter {
  /** A replica rebuilds epochs and producers from headers, so each epoch's first and each producer's last ones stay. */
  readonly #neededOffsets: Set<number>;
  /** And so do the keyed batches from here on. */
  readonly #firstKeyedOffset: number;
  /** The producers whose transaction, at this point of the log, had records when the pass began. */
  #writers = new Set<number>();

  constructor(
    { epochs, producers, requestKeys }: Log,
    private readonly keys: KeyMap,
    private readonly purgedBelow: number,
  ) {
    this.#firstKeyedOffset = requestKeys.firstOffset;
    this.#neededOffsets = new Set([
      ...epochs.snapshot().map(({ startOffset }) => startOffset),
      ...producers.snapshot().flatMap(({ batches, lastMarker }) => [
        ...batches.map(({ baseOffset }) => baseOffset),
        ...lastMarker ? [lastMarker.offset] : [],
      ]),
    ]);
  }

  /** Returns what brings the filter back to this point, for another look at the batches that follow. */
  bookmark(): () => void {
    const writers = [...this.#writers];
    return () => this.#writers = new Set(writers);
  }

  /** Returns the batch itself, one with fewer records, or nothing. */
  sift(
    batch: Uint8Array,
    { isAborted, keepsHeader }: { isAborted: boolean; keepsHeader: boolean },
  ): Uint8Array | undefined {
    const header = readBatchHeader(batch);
    if (header.transactional && !header.control && header.recordCount > 0) this.#writers.add(header.producerId);
    const filtered = filterBatch(
      batch,
      (record) => header.control ? this.#keepsMarker(header) : !isAborted && this.#keepsRecord(record),
    );
    if (header.control) this.#writers.delete(header.producerId);
    const isKept = keepsHeader || readBatchHeader(filtered).recordCount > 0 ||
      this.#neededOffsets.has(header.baseOffset) || (isKeyed(header) && header.baseOffset >= this.#firstKeyedOffset);
    return isKept ? filtered : undefined;
  }

  #keepsRecord({ offset, key, isTombstone }: KeyedRecord): boolean {
    return key === null || (offset >= (this.keys.get(key) ?? 0) && !(isTombstone && offset < this.purgedBelow));
  }

  #keepsMarker({ producerId, baseOffset }: BatchHeader): boolean {
    return this.#writers.has(producerId) || baseOffset >= this.purgedBelow || this.#neededOffsets.has(baseOffset);
  }
}
