import type { BatchHeader } from "../protocol/batch.ts";
import { ErrorCode, KafkaError } from "../protocol/errors.ts";
import type { Marker } from "../protocol/marker.ts";
import { sequenceAfter } from "../protocol/records.ts";
import type { AwaitedBatch, ProducerMemory } from "./producer_memory.ts";
import type { ProducerRow, ProducerState, ProducerTable, StoredBatch } from "./producer_table.ts";

export type { StoredBatch };

/** Every replica must have the same, whatever its memory, since it forgets by this without asking its leader. */
export const MAX_PRODUCERS = 10_000;
/** Forgetting many at once spares a search for each newcomer. */
const FORGOTTEN_AT_ONCE = 1000;
/** So many of those that wrote last are never crowded out, on any replica. */
export const MAX_ACTIVE_PRODUCERS = MAX_PRODUCERS - FORGOTTEN_AT_ONCE;
/** By default librdkafka retries a batch for five minutes, and the Java client for two. The last try may be slow to arrive. */
export const RETRY_WINDOW_MS = 6 * 60_000;
/** A partition with so many producers is among the first to take no more when memory is short. */
export const CROWDED_PRODUCERS = 100;
/** Outside the table, a leader keeps the order of the coordinator's messages for each producer that has transactions. */
const STAMP_BYTES = 100;
/** So many states travel in one message. */
export const PAGE_PRODUCERS = 256;

/** The idempotent producers of one partition. */
export class Producers {
  /** The first batches of new producers, from `expect` until they are stored. */
  #awaited?: Map<number, AwaitedBatch>;
  /** Set while these are the producers of an open log. */
  #memory?: ProducerMemory;
  #countedBytes = 0;
  #isCrowded = false;
  /** Nobody was last seen before this, so most searches for idle producers need not look. */
  #earliestSeenMs = -Infinity;

  constructor(readonly table: ProducerTable) {}

  get size(): number {
    return this.table.size;
  }

  has(id: number): boolean {
    return this.table.find(id) !== undefined;
  }

  get(id: number): ProducerState | undefined {
    const row = this.table.find(id);
    return row === undefined ? undefined : this.table.state(row);
  }

  /** Moves the count of all that is held here to `memory`, or ends it. */
  countIn(memory: ProducerMemory | undefined): void {
    for (const batch of this.#awaited?.values() ?? []) this.#memory?.removeAwaited(batch);
    this.#memory?.countPartitionBytes(-this.#countedBytes, this.#isCrowded);
    this.#countedBytes = 0;
    this.#memory = memory;
    this.#recount();
  }

  /** Returns the original if this batch is a retry, and undefined if it may be appended. Throws if it is out of turn. */
  check(header: BatchHeader, isStrangerNew: boolean): StoredBatch | undefined {
    const { producerId, producerEpoch, baseSequence } = header;
    if (producerId < 0) return undefined;
    const row = this.table.find(producerId);
    if (row === undefined) {
      const awaited = this.#awaited?.get(producerId);
      // An earlier batch may come later, after it has waited in vain at the last leader.
      if (awaited?.producerEpoch === producerEpoch) {
        return expectSequence(header, Math.min(baseSequence, awaited.baseSequence));
      }
      return isStrangerNew ? expectSequence(header, 0) : undefined;
    }
    const epoch = this.table.epoch(row);
    if (producerEpoch > epoch) return expectSequence(header, 0);
    if (producerEpoch < epoch) {
      throw new KafkaError(
        ErrorCode.InvalidProducerEpoch,
        `Producer ${producerId} sent epoch ${producerEpoch}, but has already used epoch ${epoch}`,
      );
    }
    const last = this.table.lastBatch(row);
    return this.table.findBatch(row, baseSequence, span(header)) ??
      expectSequence(header, last ? sequenceAfter(lastSequenceOf(last), 1) : 0);
  }

  /** The stored batch of which this one is a retry. */
  findOriginal(header: BatchHeader): StoredBatch | undefined {
    const row = this.table.find(header.producerId);
    if (row === undefined || this.table.epoch(row) !== header.producerEpoch) return undefined;
    return this.table.findBatch(row, header.baseSequence, span(header));
  }

  /** Whether the batch continues a sequence of which nothing is stored or expected here. */
  isUnheardOf({ producerId, producerEpoch, baseSequence }: BatchHeader): boolean {
    return baseSequence > 0 && producerId >= 0 && !this.has(producerId) &&
      this.#awaited?.get(producerId)?.producerEpoch !== producerEpoch;
  }

  /** Call for a batch that has passed `check`, so that if it is then refused, the ones behind it cannot overtake it. */
  expect(header: BatchHeader): void {
    if (!this.#addsProducer(header)) return;
    const { producerId, producerEpoch, baseSequence } = header;
    this.#memory?.addAwaited({ producerId, producerEpoch, baseSequence, peers: this.#awaited ??= new Map() });
  }

  /** Whether the node has the memory for a batch that has passed `check`. Only a leader asks. */
  hasMemoryFor(header: BatchHeader): boolean {
    return !this.#memory || !this.#addsProducer(header) || this.#memory.admitsProducer(this.#isCrowded);
  }

  /**
   * Whether the batch can be stored without crowding out a producer that may still retry. Only a leader asks, so what is
   * crowded out depends on the log alone. Those with a transaction `open` may write at any time, and keep their room.
   */
  hasRoomFor(
    { producerId, baseSequence }: BatchHeader,
    runningMs: number,
    open: ReadonlyMap<number, unknown>,
  ): boolean {
    const { table } = this;
    if (table.size < MAX_ACTIVE_PRODUCERS || producerId < 0 || baseSequence < 0) return true;
    const mayRetry = (row: ProducerRow) =>
      table.lastBatchOffset(row) >= 0 && runningMs - table.lastSeenMs(row) < RETRY_WINDOW_MS;
    const own = table.find(producerId);
    // A marker also counts as being seen, but was given no room.
    const hasRoom = own !== undefined && mayRetry(own) && table.lastBatchOffset(own) > table.lastMarkerOffset(own);
    if (hasRoom || open.has(producerId)) return true;
    return table.rows((row) => row !== own && (mayRetry(row) || open.has(table.id(row)))).length < MAX_ACTIVE_PRODUCERS;
  }

  apply(header: BatchHeader, marker: Marker | undefined, runningMs: number): void {
    const { producerId: id, baseOffset: offset, maxTimestamp: timestamp } = header;
    if (id < 0) return;
    const { table, size } = this;
    const row = table.touch(id, header.producerEpoch, runningMs);
    if (header.baseSequence >= 0) table.addBatch(row, header);
    if (marker) table.setMarker(row, { offset, timestamp, coordinatorEpoch: marker.coordinatorEpoch });
    if (runningMs < this.#earliestSeenMs) this.#earliestSeenMs = runningMs;
    if (table.size > size) {
      this.#memory?.removeAwaited(this.#awaited?.get(id));
      if (this.#awaited?.size === 0) this.#awaited = undefined;
    }
    this.#recount();
  }

  forgetIdleSince(runningMs: number, isNeeded: (id: number) => boolean): void {
    if (runningMs <= this.#earliestSeenMs) return;
    const { table } = this;
    this.#forget(table.rows((row) => table.lastSeenMs(row) < runningMs && !isNeeded(table.id(row))));
    this.#earliestSeenMs = table.rows().reduce((ms, row) => Math.min(ms, table.lastSeenMs(row)), Infinity);
  }

  /** Forgets those with no batch to retry, then those that wrote longest ago. It goes by offsets, which are the same on every replica. */
  forgetExcess(needed: ReadonlyMap<number, unknown>): void {
    const { table } = this;
    if (table.size - needed.size <= MAX_PRODUCERS) return;
    const spare = table.rows((row) => !needed.has(table.id(row))).sort((a, b) =>
      table.lastBatchOffset(a) - table.lastBatchOffset(b) || table.lastMarkerOffset(a) - table.lastMarkerOffset(b)
    );
    this.#forget(spare.slice(0, -MAX_ACTIVE_PRODUCERS));
  }

  snapshot(): ProducerState[] {
    return this.table.rows().map((row) => this.table.state(row));
  }

  /** As far as the remembered batches tell, the states as they were at `offset`, by id from `firstId` on. */
  snapshotBefore(offset: number, firstId = 0): IteratorObject<ProducerState> {
    const { table } = this;
    return table.rows((row) => table.id(row) >= firstId).sort((a, b) => table.id(a) - table.id(b)).values()
      .map((row) => table.state(row))
      .map((state) => ({ ...state, batches: state.batches.filter(({ nextOffset }) => nextOffset <= offset) }))
      .filter(({ batches, lastMarker }) => batches.length > 0 || (lastMarker && lastMarker.offset < offset));
  }

  #addsProducer({ producerId, baseSequence }: BatchHeader): boolean {
    return baseSequence >= 0 && producerId >= 0 && !this.has(producerId);
  }

  #forget(rows: readonly ProducerRow[]): void {
    if (rows.length === 0) return;
    const forgotten = new Set(rows);
    this.table.retain((row) => !forgotten.has(row));
    this.#recount();
  }

  #recount(): void {
    const { memoryBytes, markerCount, size } = this.table;
    const bytes = memoryBytes + markerCount * STAMP_BYTES;
    const isCrowded = size >= CROWDED_PRODUCERS;
    if (bytes === this.#countedBytes && isCrowded === this.#isCrowded) return;
    this.#memory?.countPartitionBytes(-this.#countedBytes, this.#isCrowded);
    this.#memory?.countPartitionBytes(bytes, isCrowded);
    this.#countedBytes = bytes;
    this.#isCrowded = isCrowded;
  }
}

export function lastSequenceOf(batch: StoredBatch): number {
  return sequenceAfter(batch.baseSequence, span(batch) - 1);
}

function span({ baseOffset, nextOffset }: StoredBatch): number {
  return nextOffset - baseOffset;
}

/** What a coordinator writes in a producer's name has no sequence. */
function expectSequence({ producerId, baseSequence }: BatchHeader, expected: number): undefined {
  if (baseSequence === expected || baseSequence < 0) return undefined;
  throw new KafkaError(
    ErrorCode.OutOfOrderSequenceNumber,
    `Producer ${producerId} sent sequence ${baseSequence}, but ${expected} is next`,
  );
}
