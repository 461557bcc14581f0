import type { BatchHeader } from "../protocol/batch.ts";
import { ErrorCode, KafkaError } from "../protocol/errors.ts";
import type { Marker } from "../protocol/marker.ts";
import { sequenceAfter } from "../protocol/records.ts";

/** As many as a producer may have in flight, and so may retry. */
const BATCHES_PER_LEADER = 5;
/**
 * That limit is for each connection. While batches wait for a leader that has fallen silent, the Java client sends any
 * number to its successor, and only then retries them. So the last batches of earlier leaders are kept as well.
 */
const REMEMBERED_BATCHES = 3 * BATCHES_PER_LEADER;
const MAX_AWAITED = 1000;
export const MAX_PRODUCERS = 10_000;
/** Forgetting many at once spares a search for each newcomer. */
const FORGOTTEN_AT_ONCE = 1000;
/** So many of those that wrote last are never forgotten, on any replica. */
export const MAX_ACTIVE_PRODUCERS = MAX_PRODUCERS - FORGOTTEN_AT_ONCE;
/** By default librdkafka retries a batch for five minutes, and the Java client for two. The last try may be slow to arrive. */
export const RETRY_WINDOW_MS = 6 * 60_000;

export interface StoredBatch {
  readonly baseSequence: number;
  readonly baseOffset: number;
  readonly nextOffset: number;
  readonly maxTimestamp: number;
  readonly leaderEpoch: number;
}

export interface ProducerState {
  readonly id: number;
  readonly epoch: number;
  /** In running time, since a record's timestamp is whatever its client says. */
  readonly lastSeenMs: number;
  /** Those of this epoch, of which there are none yet if a marker began it. */
  readonly batches: readonly StoredBatch[];
  readonly lastMarker?: { readonly offset: number; readonly timestamp: number; readonly coordinatorEpoch: number };
}

/** The idempotent producers of one partition. */
export class Producers {
  readonly #states: Map<number, ProducerState>;
  /** The first batches of new producers, from `expect` until they are stored. */
  readonly #awaited = new Map<number, BatchHeader>();

  constructor(states: readonly ProducerState[] = []) {
    this.#states = new Map(states.map((state) => [state.id, state]));
  }

  get size(): number {
    return this.#states.size;
  }

  get(id: number): ProducerState | undefined {
    return this.#states.get(id);
  }

  /** Returns the original if this batch is a retry, and undefined if it may be appended. Throws if it is out of turn. */
  check(header: BatchHeader, isStrangerNew: boolean): StoredBatch | undefined {
    const { producerId, producerEpoch, baseSequence } = header;
    if (producerId < 0) return undefined;
    const state = this.#states.get(producerId);
    if (!state) {
      const awaited = this.#awaited.get(producerId);
      // An earlier batch may come later, after it has waited in vain at the last leader.
      if (awaited?.producerEpoch === producerEpoch) {
        return expectSequence(header, Math.min(baseSequence, awaited.baseSequence));
      }
      return isStrangerNew ? expectSequence(header, 0) : undefined;
    }
    if (producerEpoch > state.epoch) return expectSequence(header, 0);
    if (producerEpoch < state.epoch) {
      throw new KafkaError(
        ErrorCode.InvalidProducerEpoch,
        `Producer ${producerId} sent epoch ${producerEpoch}, but has already used epoch ${state.epoch}`,
      );
    }
    const last = state.batches.at(-1);
    return this.findOriginal(header) ?? expectSequence(header, last ? sequenceAfter(lastSequenceOf(last), 1) : 0);
  }

  /** The stored batch of which this one is a retry. */
  findOriginal(header: BatchHeader): StoredBatch | undefined {
    const state = this.#states.get(header.producerId);
    if (state?.epoch !== header.producerEpoch) return undefined;
    return state.batches.find((batch) => batch.baseSequence === header.baseSequence && span(batch) === span(header));
  }

  /** Whether the batch continues a sequence of which nothing is stored or expected here. */
  isUnheardOf({ producerId, producerEpoch, baseSequence }: BatchHeader): boolean {
    return baseSequence > 0 && producerId >= 0 && !this.#states.has(producerId) &&
      this.#awaited.get(producerId)?.producerEpoch !== producerEpoch;
  }

  /** Call for a batch that has passed `check`, so that if it is then refused, the ones behind it cannot overtake it. */
  expect(header: BatchHeader): void {
    if (header.baseSequence >= 0 && header.producerId >= 0 && !this.#states.has(header.producerId)) {
      this.#awaited.set(header.producerId, header);
      if (this.#awaited.size > MAX_PRODUCERS) this.#awaited.delete(this.#awaited.keys().next().value!);
    }
  }

  /**
   * Whether the batch can be stored without crowding out a producer that may still retry. Only a leader asks, so what is
   * forgotten depends on the log alone. Those with a transaction `open` may write at any time, and keep their room.
   */
  hasRoomFor(
    { producerId, baseSequence }: BatchHeader,
    runningMs: number,
    open: ReadonlyMap<number, unknown>,
  ): boolean {
    if (this.#states.size < MAX_ACTIVE_PRODUCERS || producerId < 0 || baseSequence < 0) return true;
    const mayRetry = ({ batches, lastSeenMs }: ProducerState) =>
      batches.length > 0 && runningMs - lastSeenMs < RETRY_WINDOW_MS;
    const own = this.#states.get(producerId);
    // A marker also counts as being seen, but was given no room.
    const hasRoom = own && mayRetry(own) && lastBatchOffsetOf(own) > lastMarkerOffsetOf(own);
    if (hasRoom || open.has(producerId)) return true;
    let activeCount = 0;
    for (const state of this.#states.values()) {
      if (state !== own && (mayRetry(state) || open.has(state.id))) activeCount++;
    }
    return activeCount < MAX_ACTIVE_PRODUCERS;
  }

  apply(header: BatchHeader, marker: Marker | undefined, runningMs: number): void {
    const { producerId: id, producerEpoch: epoch } = header;
    const { baseSequence, baseOffset, nextOffset, maxTimestamp, leaderEpoch } = header;
    if (id < 0) return;
    const state = this.#states.get(id);
    if (!state) this.#awaited.delete(id);
    const batches = state?.epoch === epoch ? state.batches.slice() : [];
    if (baseSequence >= 0) {
      if (batches.at(-BATCHES_PER_LEADER)?.leaderEpoch === leaderEpoch) batches.splice(-BATCHES_PER_LEADER, 1);
      else if (batches.length === REMEMBERED_BATCHES) batches.shift();
      batches.push({ baseSequence, baseOffset, nextOffset, maxTimestamp, leaderEpoch });
    }
    const lastMarker = marker
      ? { offset: baseOffset, timestamp: maxTimestamp, coordinatorEpoch: marker.coordinatorEpoch }
      : state?.lastMarker;
    this.#states.set(id, { id, epoch, lastSeenMs: runningMs, batches, lastMarker });
  }

  forgetIdleSince(runningMs: number, isNeeded: (id: number) => boolean): void {
    if (this.#awaited.size > MAX_AWAITED) this.#awaited.clear();
    for (const { id, lastSeenMs } of this.#states.values()) {
      if (lastSeenMs < runningMs && !isNeeded(id)) this.#states.delete(id);
    }
  }

  /** Forgets those with no batch to retry, then those that wrote longest ago. It goes by offsets, which are the same on every replica. */
  forgetExcess(needed: ReadonlyMap<number, unknown>): void {
    if (this.#states.size - needed.size <= MAX_PRODUCERS) return;
    const spare = this.snapshot().filter(({ id }) => !needed.has(id))
      .sort((a, b) => lastBatchOffsetOf(a) - lastBatchOffsetOf(b) || lastMarkerOffsetOf(a) - lastMarkerOffsetOf(b));
    for (const { id } of spare.slice(0, -MAX_ACTIVE_PRODUCERS)) this.#states.delete(id);
  }

  snapshot(): ProducerState[] {
    return [...this.#states.values()];
  }

  /** As far as the remembered batches tell, the states as they were at `offset`. */
  snapshotBefore(offset: number): ProducerState[] {
    return this.snapshot()
      .map((state) => ({ ...state, batches: state.batches.filter(({ nextOffset }) => nextOffset <= offset) }))
      .filter(({ batches, lastMarker }) => batches.length > 0 || (lastMarker && lastMarker.offset < offset));
  }
}

export function lastSequenceOf(batch: StoredBatch): number {
  return sequenceAfter(batch.baseSequence, span(batch) - 1);
}

function lastBatchOffsetOf({ batches }: ProducerState): number {
  return batches.at(-1)?.baseOffset ?? -1;
}

function lastMarkerOffsetOf({ lastMarker }: ProducerState): number {
  return lastMarker?.offset ?? -1;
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
