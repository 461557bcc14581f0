/**
 * The life of a transactional id, without I/O. Each function takes the state and a request, and returns the next state,
 * the same one if the request is a retry, or a refusal.
 *
 *     Empty ──add──▶ Ongoing ──end──▶ PrepareCommit or PrepareAbort ──markers written──▶ Complete… ──add──▶ Ongoing
 */
import type { TopicPartition } from "../../../protocol/client/partitions.ts";
import { ErrorCode } from "../../../protocol/errors.ts";
import { Status, type Transaction } from "./records.ts";

/** No producer is given this epoch, so that there is always one left with which to fence it. */
const FENCE_EPOCH = 0x7fff;
const NONE = -1;

export interface Producer {
  readonly producerId: number;
  readonly producerEpoch: number;
}

export type Outcome = Transaction | ErrorCode;

export interface TransitionContext {
  readonly timestamp: number;
  readonly newProducerId: () => number;
}

function needsProducerId(state: Transaction | undefined): boolean {
  return !state || state.producerEpoch + 1 >= FENCE_EPOCH;
}

export function isEnding({ status }: Transaction): boolean {
  return status === Status.PrepareCommit || status === Status.PrepareAbort;
}

/** The id and epoch that the producer is to use from now on. */
export function successorOf({ producerId, producerEpoch, nextProducerId }: Transaction): Producer {
  return nextProducerId === NONE ? { producerId, producerEpoch } : { producerId: nextProducerId, producerEpoch: 0 };
}

export function partitionsOf({ topics }: Transaction): TopicPartition[] {
  return topics?.flatMap(({ topic, partitions }) => partitions.map((partition) => ({ topic, partition }))) ?? [];
}

function includes({ status, topics }: Transaction, { topic, partition }: TopicPartition): boolean {
  return status === Status.Ongoing &&
    topics!.some((entry) => entry.topic === topic && entry.partitions.includes(partition));
}

/**
 * InitProducerId. A new instance of the producer has no `holder`, and fences all before it. A running one gives its id and
 * epoch, to have the epoch bumped after an error. An open transaction
 * is aborted first, and the request must then be made again.
 */
export function initialize(
  state: Transaction | undefined,
  holder: Producer | undefined,
  timeoutMs: number,
  { timestamp, newProducerId }: TransitionContext,
): Outcome {
  const lastProducerEpoch = holder?.producerEpoch ?? NONE;
  if (state && isEnding(state)) return ErrorCode.ConcurrentTransactions;
  if (state && holder && !isCurrent(state, holder)) {
    return wasEpochBumped(state, holder) ? state : ErrorCode.ProducerFenced;
  }
  if (state?.status === Status.Ongoing) return abort(state, timestamp, lastProducerEpoch);
  const producer = state && !needsProducerId(state)
    ? { producerId: state.producerId, producerEpoch: state.producerEpoch + 1, previousProducerId: NONE }
    : { producerId: newProducerId(), producerEpoch: 0, previousProducerId: (state ?? holder)?.producerId ?? NONE };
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
  { timestamp }: TransitionContext,
): Outcome {
  if (state && isEnding(state)) return ErrorCode.ConcurrentTransactions;
  if (!state || !isCurrent(state, producer)) return refusalOf(state, producer);
  if (added.every((partition) => includes(state, partition))) return state;
  const byTopic = Map.groupBy([...partitionsOf(state), ...added], ({ topic }) => topic);
  return {
    ...state,
    lastProducerEpoch: NONE,
    status: Status.Ongoing,
    topics: Array.from(
      byTopic,
      ([topic, all]) => ({ topic, partitions: [...new Set(all.map(({ partition }) => partition))] }),
    ),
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

/** EndTxn before version 5, in which the producer keeps its epoch. */
export function end(
  state: Transaction | undefined,
  producer: Producer,
  isCommit: boolean,
  { timestamp }: TransitionContext,
): Outcome {
  if (!state || !isCurrent(state, producer)) return refusalOf(state, producer);
  if (state.status === Status.Ongoing) return prepare(state, isCommit, timestamp);
  return isDecidedAs(state, isCommit) ? state : ErrorCode.InvalidTxnState;
}

/** EndTxn from version 5 (KIP-890): the producer gets a new epoch, so that nothing late from this transaction can reach the next. */
export function endAndBumpEpoch(
  state: Transaction | undefined,
  producer: Producer,
  isCommit: boolean,
  { timestamp, newProducerId }: TransitionContext,
): Outcome {
  if (state && wasEpochBumped(state, producer)) return isDecidedAs(state, isCommit) ? state : ErrorCode.InvalidTxnState;
  if (!state || !isCurrent(state, producer)) return refusalOf(state, producer);
  if (isEnding(state)) return ErrorCode.ConcurrentTransactions;
  // An abort goes ahead all the same, because the write that would have begun the transaction may still be on its way.
  if (isCommit && state.status !== Status.Ongoing) return ErrorCode.InvalidTxnState;
  return {
    ...prepare(state, isCommit, timestamp),
    producerEpoch: state.producerEpoch + 1,
    lastProducerEpoch: state.producerEpoch,
    previousProducerId: NONE,
    nextProducerId: needsProducerId(state) ? newProducerId() : NONE,
  };
}

/** Aborts without fencing for good: the producer may carry on once it has aborted too, or asked for its new epoch. */
export function timeOut(state: Transaction, timestamp: number): Transaction {
  return abort(state, timestamp, state.producerEpoch);
}

/** Call once every partition has its marker. */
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

function prepare(state: Transaction, isCommit: boolean, timestamp: number): Transaction {
  return { ...state, status: isCommit ? Status.PrepareCommit : Status.PrepareAbort, updatedTimestamp: timestamp };
}

function isDecidedAs({ status }: Transaction, isCommit: boolean): boolean {
  return isCommit
    ? status === Status.PrepareCommit || status === Status.CompleteCommit
    : status === Status.PrepareAbort || status === Status.CompleteAbort;
}

function abort(state: Transaction, timestamp: number, lastProducerEpoch: number): Transaction {
  return {
    ...prepare(state, false, timestamp),
    producerEpoch: state.producerEpoch + 1,
    lastProducerEpoch: needsProducerId(state) ? NONE : lastProducerEpoch,
    previousProducerId: NONE,
  };
}

function isCurrent(state: Transaction, { producerId, producerEpoch }: Producer): boolean {
  return producerId === state.producerId && producerEpoch === state.producerEpoch && producerEpoch < FENCE_EPOCH;
}

/** Whether the producer is one epoch behind, by its own request or a timeout, and no other instance has come since. */
function wasEpochBumped(state: Transaction, { producerId, producerEpoch }: Producer): boolean {
  const lastId = state.previousProducerId === NONE ? state.producerId : state.previousProducerId;
  return producerId === lastId && producerEpoch === state.lastProducerEpoch && producerEpoch !== NONE;
}

function refusalOf(state: Transaction | undefined, { producerId }: Producer): ErrorCode {
  const isKnown = state?.producerId === producerId || state?.previousProducerId === producerId;
  return isKnown ? ErrorCode.ProducerFenced : ErrorCode.InvalidProducerIdMapping;
}
