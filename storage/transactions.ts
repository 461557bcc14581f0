import type { BatchHeader } from "../protocol/batch.ts";
import type { Marker } from "../protocol/marker.ts";

/** Every checkpoint holds these. Readers further back find the aborts in the log itself. */
const REMEMBERED_ABORTS = 256;

/** One producer's transaction in one partition, from its first record to its marker. */
export interface Span {
  readonly producerId: number;
  readonly firstOffset: number;
  readonly markerOffset: number;
}

type Abort = Span & Marker;

export interface TransactionsSnapshot {
  readonly open: readonly (readonly [producerId: number, firstOffset: number])[];
  readonly ending: readonly Span[];
  readonly aborted: readonly Abort[];
  readonly forgottenBelow: number;
  readonly hasMarkers: boolean;
  readonly isPartial: boolean;
}

/** The transactions of one partition: those that are open, and the latest that were aborted. */
export class Transactions {
  #isPartial: boolean;
  /** The first offset by producer id, and so in rising order. */
  readonly #open: Map<number, number>;
  /** Those whose marker was not committed when last seen, and so could still be truncated. */
  #ending: Span[];
  readonly #aborted: Abort[];
  /** `#aborted` lacks those with a marker below this. */
  #forgottenBelow: number;
  #hasMarkers: boolean;

  constructor(snapshot?: TransactionsSnapshot) {
    this.#open = new Map(snapshot?.open);
    this.#ending = [...snapshot?.ending ?? []];
    this.#aborted = [...snapshot?.aborted ?? []];
    this.#forgottenBelow = snapshot?.forgottenBelow ?? 0;
    this.#hasMarkers = snapshot?.hasMarkers ?? false;
    this.#isPartial = snapshot?.isPartial ?? false;
  }

  /** Whether some batches could not be read when this was replayed, so that a marker may be missing. */
  get isPartial(): boolean {
    return this.#isPartial;
  }

  get open(): ReadonlyMap<number, number> {
    return this.#open;
  }

  /** Whether the log is known never to have held a transaction. */
  get isUnused(): boolean {
    return !this.isPartial && !this.#hasMarkers && this.#open.size === 0;
  }

  markPartial(): void {
    this.#isPartial = true;
  }

  apply({ producerId, baseOffset, transactional, recordCount }: BatchHeader, marker: Marker | undefined): void {
    if (!transactional || recordCount === 0) return;
    const firstOffset = this.#open.get(producerId);
    if (!marker) return void this.#open.set(producerId, firstOffset ?? baseOffset);
    this.#hasMarkers = true;
    if (firstOffset === undefined) return;
    const span = { producerId, firstOffset, markerOffset: baseOffset };
    this.#open.delete(producerId);
    this.#ending.push(span);
    if (!marker.isCommit) this.#aborted.push({ ...marker, ...span });
    if (this.#aborted.length > REMEMBERED_ABORTS) this.#forgottenBelow = this.#aborted.shift()!.markerOffset + 1;
  }

  /** The last stable offset: every transaction that began below it has a committed marker. */
  stableOffset(highWatermark: number): number {
    if (this.#ending[0]?.markerOffset < highWatermark) {
      this.#ending = this.#ending.filter(({ markerOffset }) => markerOffset >= highWatermark);
    }
    const oldestOpen = this.#open.values().next().value ?? Infinity;
    return this.#ending.reduce((least, span) => Math.min(least, span.firstOffset), Math.min(highWatermark, oldestOpen));
  }

  /** Undefined where only the log can tell, which includes all that has been rewritten since it was appended. */
  abortedIn(offset: number, endOffset: number, rewrittenBelow: number): Span[] | undefined {
    if (this.isPartial || (this.#hasMarkers && offset < Math.max(this.#forgottenBelow, rewrittenBelow))) return;
    return this.#aborted.filter(({ firstOffset, markerOffset }) => firstOffset < endOffset && markerOffset >= offset);
  }

  /** What became of the transaction that a producer had open just before `offset`. */
  outcomeAt(producerId: number, offset: number): "open" | "committed" | Abort | "unknown" {
    if (this.isPartial) return "unknown";
    if ((this.#open.get(producerId) ?? Infinity) < offset) return "open";
    const abort = this.#aborted.find((abort) =>
      abort.producerId === producerId && abort.firstOffset < offset && offset <= abort.markerOffset
    );
    return abort ?? (offset < this.#forgottenBelow ? "unknown" : "committed");
  }

  snapshot(highWatermark: number): TransactionsSnapshot {
    this.stableOffset(highWatermark);
    return {
      open: [...this.#open],
      ending: [...this.#ending],
      aborted: [...this.#aborted],
      forgottenBelow: this.#forgottenBelow,
      hasMarkers: this.#hasMarkers,
      isPartial: this.isPartial,
    };
  }
}
