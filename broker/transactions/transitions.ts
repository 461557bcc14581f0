/**
 * The life of a transactional id, without I/O. Each function takes the state and a request, and returns the next state,
 * the same one if the request is a retry, or a refusal.
 *
 *     Empty ──add──▶ Ongoing ──end──▶ PrepareCommit or PrepareAbort ──markers written──▶ Complete… ──add──▶ Ongoing
 */
import { ErrorCode } from "../../protocol/errors.ts";
import { Status, type Transaction } from "./records.ts";

/** No producer is given this epoch, so that there is always one left with which to fence it. */
const FENCE_EPOCH = 0x7fff;
const NONE = -1;

export interface Producer {
  readonly producerId: number;
  readonly producerEpoch: number;
}

export interface TopicPartition {
  readonly topic: string;
  readonly index: number;
}

export type Outcome = Transaction | ErrorCode;

export interface Circumstances {
  readonly timestamp: number;
  /** A producer id that nobody has, wherever `needsProducerId`. */
  readonly spareId: number;
}

export function needsProducerId(state: Transaction | undefined): boolean {
  return !state || state.producerEpoch + 1 >= FENCE_EPOCH;
}

export function isEnding({ status }: Transaction): boolean {
  return status === Status.PrepareCommit || status === Status.PrepareAbort;
}

/** Who the producer is to be from now on. */
export function successorOf({ producerId, producerEpoch, nextProducerId }: Transaction): Producer {
  return nextProducerId === NONE ? { producerId, producerEpoch } : { producerId: nextProducerId, producerEpoch: 0 };
}

export function partitionsOf({ topics }: Transaction): TopicPartition[] {
  return topics?.flatMap(({ topic, partitions }) => partitions.map((index) => ({ topic, index }))) ?? [];
}

export function includes({ status, topics }: Transaction, { topic, index }: TopicPartition): boolean {
  return status === Status.Ongoing &&
    topics!.some((entry) => entry.topic === topic && entry.partitions.includes(index));
}

/**
 * A new instance, which has no `holder`, fences all before it. A running one moves itself on after an error. An open
 * transaction is aborted first, and the request must then be made again.
 */
export function initialize(
  state: Transaction | undefined,
  holder: Producer | undefined,
  timeoutMs: number,
  { timestamp, spareId }: Circumstances,
): Outcome {
  const lastProducerEpoch = state && holder ? holder.producerEpoch : NONE;
  if (state && isEnding(state)) return ErrorCode.ConcurrentTransactions;
  if (state && holder && !isCurrent(state, holder)) return wasMovedOn(state, holder) ? state : ErrorCode.ProducerFenced;
  if (state?.status === Status.Ongoing) return abort(state, timestamp, lastProducerEpoch);
  const producer = state && !needsProducerId(state)
    ? { producerId: state.producerId, producerEpoch: state.producerEpoch + 1, previousProducerId: NONE }
    : { producerId: spareId, producerEpoch: 0, previousProducerId: state?.producerId ?? NONE };
  return {
    ...producer,
    nextProducerId: NONE,
    lastProducerEpoch,
    timeoutMs,
    status: Status.Empty,
    topics: null,
    startedTimestamp: NONE,
    updatedTimestamp: timestamp,
  };
}

export function addPartitions(
  state: Transaction | undefined,
  producer: Producer,
  added: readonly TopicPartition[],
  { timestamp }: Circumstances,
): Outcome {
  if (state && isEnding(state)) return ErrorCode.ConcurrentTransactions;
  if (!state || !isCurrent(state, producer)) return refusalOf(state, producer);
  if (added.every((partition) => includes(state, partition))) return state;
  const byTopic = Map.groupBy([...partitionsOf(state), ...added], ({ topic }) => topic);
  return {
    ...state,
    lastProducerEpoch: NONE,
    status: Status.Ongoing,
    topics: Array.from(byTopic, ([topic, all]) => ({ topic, partitions: [...new Set(all.map(({ index }) => index))] })),
    startedTimestamp: state.status === Status.Ongoing ? state.startedTimestamp : timestamp,
    updatedTimestamp: timestamp,
  };
}

/** For a producer that adds its partitions itself, before it writes to them. */
export function verifyPartition(
  state: Transaction | undefined,
  producer: Producer,
  partition: TopicPartition,
): Outcome {
  if (!state || !isCurrent(state, producer)) return refusalOf(state, producer);
  return includes(state, partition) ? state : ErrorCode.TransactionAbortable;
}

/** With `movesOn` the producer gets a new epoch, so that nothing late from this transaction can reach the next. */
export function end(
  state: Transaction | undefined,
  producer: Producer,
  { isCommit, movesOn }: { isCommit: boolean; movesOn: boolean },
  { timestamp, spareId }: Circumstances,
): Outcome {
  if (!state) return refusalOf(state, producer);
  const agrees =
    (isCommit ? [Status.PrepareCommit, Status.CompleteCommit] : [Status.PrepareAbort, Status.CompleteAbort])
      .includes(state.status);
  if (!isCurrent(state, producer)) {
    if (!movesOn || !wasMovedOn(state, producer)) return refusalOf(state, producer);
    // A commit that a timeout has overtaken is told what every client can deal with.
    return agrees ? state : isCommit ? ErrorCode.ProducerFenced : ErrorCode.InvalidTxnState;
  }
  if (state.status !== Status.Ongoing) {
    if (!movesOn) return agrees ? state : ErrorCode.InvalidTxnState;
    if (isEnding(state)) return ErrorCode.ConcurrentTransactions;
    // An abort goes ahead, because the write that would have begun the transaction may still be on its way.
    if (isCommit) return ErrorCode.InvalidTxnState;
  }
  return {
    ...state,
    ...movesOn && {
      producerEpoch: state.producerEpoch + 1,
      lastProducerEpoch: state.producerEpoch,
      previousProducerId: NONE,
      nextProducerId: needsProducerId(state) ? spareId : NONE,
    },
    status: isCommit ? Status.PrepareCommit : Status.PrepareAbort,
    updatedTimestamp: timestamp,
  };
}

/** The producer may carry on once it has aborted too, or asked for its new epoch. */
export function timeOut(state: Transaction, timestamp: number): Transaction {
  return abort(state, timestamp, state.producerEpoch);
}

/** Every partition has its marker. */
export function complete(state: Transaction, timestamp: number): Transaction {
  return {
    ...state,
    ...successorOf(state),
    ...state.nextProducerId !== NONE && { previousProducerId: state.producerId, nextProducerId: NONE },
    status: state.status === Status.PrepareCommit ? Status.CompleteCommit : Status.CompleteAbort,
    topics: null,
    updatedTimestamp: timestamp,
  };
}

function abort(state: Transaction, timestamp: number, lastProducerEpoch: number): Transaction {
  return {
    ...state,
    producerEpoch: state.producerEpoch + 1,
    lastProducerEpoch: needsProducerId(state) ? NONE : lastProducerEpoch,
    previousProducerId: NONE,
    status: Status.PrepareAbort,
    updatedTimestamp: timestamp,
  };
}

function isCurrent(state: Transaction, { producerId, producerEpoch }: Producer): boolean {
  return producerId === state.producerId && producerEpoch === state.producerEpoch && producerEpoch < FENCE_EPOCH;
}

/** Whether the producer is one step behind, by its own request or a timeout, and no other instance has come since. */
function wasMovedOn(state: Transaction, { producerId, producerEpoch }: Producer): boolean {
  const lastId = state.previousProducerId === NONE ? state.producerId : state.previousProducerId;
  return producerId === lastId && producerEpoch === state.lastProducerEpoch && producerEpoch !== NONE;
}

function refusalOf(state: Transaction | undefined, { producerId }: Producer): ErrorCode {
  const isKnown = state?.producerId === producerId || state?.previousProducerId === producerId;
  return isKnown ? ErrorCode.ProducerFenced : ErrorCode.InvalidProducerIdMapping;
}
