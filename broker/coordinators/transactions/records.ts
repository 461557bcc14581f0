/** The records of `__transaction_state`, in Kafka's layout: one key for each transactional id. */
import {
  array,
  type Infer,
  int16,
  int32,
  int64,
  int8,
  nullable,
  optional,
  string,
  struct,
  tagged,
} from "../../../protocol/schema.ts";
import { codecOf, type RecordOf } from "../runtime/layouts.ts";

/** Kafka's names and numbers. */
export enum Status {
  Empty = 0,
  Ongoing = 1,
  PrepareCommit = 2,
  PrepareAbort = 3,
  CompleteCommit = 4,
  CompleteAbort = 5,
}

const transactionValue = struct({
  producerId: int64,
  /** The id that the producer had until its epochs ran out. */
  previousProducerId: tagged(0, optional(int64, -1)),
  /** The id that it gets once this transaction is complete, for the same reason. */
  nextProducerId: tagged(1, optional(int64, -1)),
  producerEpoch: int16,
  timeoutMs: int32,
  status: int8,
  topics: nullable(array(struct({ topic: string, partitions: array(int32) }))),
  updatedTimestamp: int64,
  startedTimestamp: int64,
  /** Ours, and skipped by Kafka's tools: the epoch before the last bump, which the producer may not have heard of. */
  lastProducerEpoch: tagged(1000, optional(int16, -1)),
});

/** A transactional id's producer, and its current or last transaction. */
export type Transaction = Readonly<Infer<typeof transactionValue>>;

const LAYOUTS = { transaction: { keyType: 0, key: string, version: 1, isFlexible: true, value: transactionValue } };

/** Its key is the transactional id. */
export type TransactionRecord = RecordOf<typeof LAYOUTS>;

export const { encodeRecords, decodeRecord } = codecOf<TransactionRecord>(LAYOUTS);
