/** The records of `__transaction_state`, in Kafka's layout: one key for each transactional id. */
import { MalformedError, Reader } from "../../../protocol/reader.ts";
import {
  array,
  type Infer,
  int16,
  int32,
  int64,
  int8,
  nullable,
  since,
  string,
  struct,
  tagged,
} from "../../../protocol/schema.ts";
import { readValue, writeKey, writeValue } from "../runtime/layouts.ts";

const KEY_TYPE = 0;
const VERSIONS = { newest: 1, flexibleSince: 1 };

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
  previousProducerId: tagged(0, since(1, int64, -1)),
  /** The id that it gets once this transaction is complete, for the same reason. */
  nextProducerId: tagged(1, since(1, int64, -1)),
  producerEpoch: int16,
  timeoutMs: int32,
  status: int8,
  topics: nullable(array(struct({ topic: string, partitions: array(int32) }))),
  updatedTimestamp: int64,
  startedTimestamp: int64,
  /** Ours, and skipped by Kafka's tools: the epoch from which the producer may not have heard that it was moved on. */
  lastProducerEpoch: tagged(1000, since(1, int16, -1)),
});

/** A transactional id's producer, and its current or last transaction. */
export type Transaction = Readonly<Infer<typeof transactionValue>>;

export interface TransactionRecord {
  readonly transactionalId: string;
  readonly value: Transaction | null;
}

export function encodeRecord(
  { transactionalId, value }: TransactionRecord,
): { key: Uint8Array; value: Uint8Array | null } {
  return { key: writeKey(KEY_TYPE, string, transactionalId), value: writeValue(transactionValue, VERSIONS, value) };
}

export function decodeRecord(key: Uint8Array | null, value: Uint8Array | null): TransactionRecord | undefined {
  if (key === null) throw new MalformedError("the record has no key");
  const reader = new Reader(key);
  if (reader.int16() !== KEY_TYPE) return undefined;
  return { transactionalId: string.read(reader), value: readValue(transactionValue, VERSIONS, value) };
}
