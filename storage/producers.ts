import type { BatchHeader } from "../protocol/batch.ts";
import { ErrorCode, KafkaError } from "../protocol/errors.ts";

/** As many as a producer may have in flight, and so may retry. */
const BATCHES_PER_LEADER = 5;
/**
 * That limit is for each connection. While batches wait for a leader that has fallen silent, the Java client sends any
 * number to its successor, and only then retries them. So the last batches of earlier leaders are kept as well.
 */
const REMEMBERED_BATCHES = 3 * BATCHES_PER_LEADER;
const MAX_AWAITED = 1000;
const SEQUENCE_MODULUS = 2 ** 31;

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
  readonly batches: readonly StoredBatch[];
}

/** The idempotent producers of one partition. */
export class Producers {
  readonly #states: Map<number, ProducerState>;
  /** The first batches of new producers, from `expect` until they are stored. */
  readonly #awaited = new Map<number, BatchHeader>();

  constructor(states: readonly ProducerState[] = []) {
    this.#states = new Map(states.map((state) => [state.id, state]));
  }

  /** Returns the original if this batch is a retry, and undefined if it may be appended. Throws if it is out of turn. */
  check(header: BatchHeader, logEndOffset: number): StoredBatch | undefined {
    const { producerId, producerEpoch, baseSequence } = header;
    if (producerId < 0) return undefined;
    const state = this.#states.get(producerId);
    // With no state the producer may have expired, unless nothing was ever written: then its first batch is missing.
    if (!state) {
      const awaited = this.#awaited.get(producerId);
      if (awaited?.producerEpoch === producerEpoch) return expectSequence(header, awaited.baseSequence);
      return logEndOffset === 0 ? expectSequence(header, 0) : undefined;
    }
    if (producerEpoch > state.epoch) return expectSequence(header, 0);
    if (producerEpoch < state.epoch) {
      throw new KafkaError(
        ErrorCode.InvalidProducerEpoch,
        `Producer ${producerId} sent epoch ${producerEpoch}, but has already used epoch ${state.epoch}`,
      );
    }
    const last = state.batches.at(-1)!;
    return state.batches.find((batch) => batch.baseSequence === baseSequence && span(batch) === span(header)) ??
      expectSequence(header, (last.baseSequence + span(last)) % SEQUENCE_MODULUS);
  }

  /** Call for a batch that has passed `check`, so that if it is then refused, the ones behind it cannot overtake it. */
  expect(header: BatchHeader): void {
    if (header.producerId >= 0 && !this.#states.has(header.producerId)) this.#awaited.set(header.producerId, header);
  }

  apply(header: BatchHeader, runningMs: number): void {
    const { producerId: id, producerEpoch: epoch } = header;
    const { baseSequence, baseOffset, nextOffset, maxTimestamp, leaderEpoch } = header;
    if (id < 0) return;
    const state = this.#states.get(id);
    if (!state) this.#awaited.delete(id);
    const batches = state?.epoch === epoch ? state.batches.slice() : [];
    if (batches.at(-BATCHES_PER_LEADER)?.leaderEpoch === leaderEpoch) batches.splice(-BATCHES_PER_LEADER, 1);
    else if (batches.length === REMEMBERED_BATCHES) batches.shift();
    batches.push({ baseSequence, baseOffset, nextOffset, maxTimestamp, leaderEpoch });
    this.#states.set(id, { id, epoch, lastSeenMs: runningMs, batches });
  }

  forgetIdleSince(runningMs: number): void {
    if (this.#awaited.size > MAX_AWAITED) this.#awaited.clear();
    for (const state of this.#states.values()) if (state.lastSeenMs < runningMs) this.#states.delete(state.id);
  }

  snapshot(): ProducerState[] {
    return [...this.#states.values()];
  }

  /** As far as the remembered batches tell, the states as they were at `offset`. */
  snapshotBefore(offset: number): ProducerState[] {
    return this.snapshot()
      .map((state) => ({ ...state, batches: state.batches.filter(({ nextOffset }) => nextOffset <= offset) }))
      .filter(({ batches }) => batches.length > 0);
  }
}

function span({ baseOffset, nextOffset }: StoredBatch): number {
  return nextOffset - baseOffset;
}

function expectSequence({ producerId, baseSequence }: BatchHeader, expected: number): undefined {
  if (baseSequence === expected) return undefined;
  throw new KafkaError(
    ErrorCode.OutOfOrderSequenceNumber,
    `Producer ${producerId} sent sequence ${baseSequence}, but ${expected} is next`,
  );
}
