/**
 * An idempotent producer sends several batches without waiting. If one is refused, those behind it leave a gap in the
 * sequence, even if the reason has passed by the time that they arrive. They must not be told that they are out of
 * order: librdkafka then raises its epoch and renumbers every unconfirmed batch, in all partitions, so that those which
 * were stored are stored again. So each connection remembers its refusals, and a batch inherits that of the one before.
 */
import type { BatchHeader } from "../../protocol/batch.ts";
import { ErrorCode, isRetriableCode, isUnknownTopicCode } from "../../protocol/errors.ts";
import { sequenceAfter } from "../../protocol/records.ts";
import { MAX_TOPIC_NAME_LENGTH } from "../metadata/topic_names.ts";
import type { Session } from "./handler.ts";

/** librdkafka has five batches in flight on a connection. Clients that send more overlook a gap behind a refusal. */
const MAX_REMEMBERED = 256;

/** A promise where the error code is not known yet, since the next batch does not wait for it. */
type Refusal = ErrorCode | Promise<ErrorCode>;

export interface SentBatch {
  /** Its name or its id, as the request has it. */
  readonly topic: string;
  readonly index: number;
  readonly header: BatchHeader;
}

/** By connection, and then by the batch that would come next. */
const refusals = new WeakMap<Session, Map<string, Refusal>>();

export function noteRefusal(session: Session, batch: SentBatch, refusal: Refusal): void {
  const { producerId, baseSequence, recordCount } = batch.header;
  if (producerId < 0) return;
  const remembered = refusals.getOrInsertComputed(session, () => new Map());
  remembered.set(keyOf(batch, sequenceAfter(baseSequence, recordCount)), refusal);
  if (remembered.size > MAX_REMEMBERED) remembered.delete(remembered.keys().next().value!);
}

/**
 * How the batch before this one was refused, if it was. It tells that once only, so that a producer which has given up
 * the earlier batch does learn of the gap when it repeats this one.
 */
export function takeRefusalBefore(session: Session, batch: SentBatch): Refusal | undefined {
  const remembered = refusals.get(session);
  if (!remembered?.size) return undefined;
  const key = keyOf(batch, batch.header.baseSequence);
  const refusal = remembered.get(key);
  remembered.delete(key);
  return refusal;
}

/** Whether a producer answers this refusal by sending the batch again as it was. */
export function isResent(code: ErrorCode): boolean {
  return isRetriableCode(code) || isUnknownTopicCode(code) || code === ErrorCode.CorruptMessage;
}

function keyOf({ topic, index, header: { producerId, producerEpoch } }: SentBatch, sequence: number): string {
  return [topic.slice(0, MAX_TOPIC_NAME_LENGTH), index, producerId, producerEpoch, sequence].join(" ");
}
