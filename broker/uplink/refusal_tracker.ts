/**
 * What the sender has learnt from the remote's refusals: which topics to back off from, which need smaller batches, and
 * which records are rejected for good and must become dead letters. It outlasts a session, so that the next avoids them.
 */
import type { Clock } from "../../host/mod.ts";
import { Backoff } from "../../host/retry.ts";
import { ErrorCode, type KafkaError } from "../../protocol/errors.ts";
import { keyOf, type TopicIdPartition } from "../metadata/commands.ts";
import { dropExpired } from "./expiry.ts";
import type { Refusal } from "./remote_producer.ts";

const FIRST_RETRY_MS = 100;
const MAX_RETRY_MS = 30_000;
/** Kafka names a new topic's leader a moment before that takes writes, which is nothing to report. */
const NEW_LEADER_GRACE_MS = 400;
/** Within Kafka's default for `max.message.bytes`, even if compression gains nothing. */
const BATCH_BYTES = 512 * 1024;
/** A smaller size is kept for this long, since the refusal may have been of one odd record. */
const SMALL_BATCHES_MS = 60_000;

const SIZE_ERRORS = [ErrorCode.MessageTooLarge, ErrorCode.RecordListTooLarge];
const RECORD_ERRORS = [...SIZE_ERRORS, ErrorCode.InvalidTimestamp, ErrorCode.InvalidRecord];
/** The consequences of another failure, which say nothing about their topic. */
const SESSION_ERRORS = [
  ErrorCode.OutOfOrderSequenceNumber,
  ErrorCode.UnknownProducerId,
  ErrorCode.InvalidProducerEpoch,
  ErrorCode.ProducerFenced,
  ErrorCode.InvalidTxnState,
  ErrorCode.TransactionAbortable,
];

/** What is remembered of a record that has been sent. */
export interface SentRecord {
  readonly source: TopicIdPartition;
  readonly offset: number;
  readonly bytes: number;
}

export class RefusalTracker {
  /** These three are by local topic id. */
  readonly #backoffs = new Map<string, { reportedError?: string; backoff: Backoff; untilMs: number }>();
  readonly #batchLimits = new Map<string, { bytes: number; untilMs: number }>();
  readonly #largeRecords = new Map<string, SentRecord>();
  /** By partition, then offset: why the remote will never take a record. */
  readonly #rejections = new Map<string, Map<number, string>>();

  constructor(
    private readonly clock: Clock,
    private readonly onNewError: (topicId: string, message: string) => void,
  ) {}

  hasFailed(topicId: string): boolean {
    return this.#backoffs.has(topicId);
  }

  /** Why a topic does not get through, if that is worth an operator's notice. */
  reportedErrorOf(topicId: string): string | undefined {
    return this.#backoffs.get(topicId)?.reportedError;
  }

  isBackingOff(topicId: string): boolean {
    return (this.#backoffs.get(topicId)?.untilMs ?? -Infinity) > this.clock.monotonicMs();
  }

  batchBytesFor(topicId: string): number {
    const limit = this.#batchLimits.get(topicId);
    return limit && limit.untilMs > this.clock.monotonicMs() ? limit.bytes : BATCH_BYTES;
  }

  rejectionsIn(partition: TopicIdPartition): ReadonlyMap<number, string> | undefined {
    return this.#rejections.get(keyOf(partition));
  }

  /** The offset of the last record that is rejected, or -1. */
  lastRejectedOffset(partition: TopicIdPartition): number {
    return this.rejectionsIn(partition)?.keys().reduce((a, b) => Math.max(a, b)) ?? -1;
  }

  /**
   * Whether the connection was lost under one large record of the topic. A broker hangs up on a request that is over its
   * `socket.request.max.bytes`, and never says that the record is too large.
   */
  mayHaveOversizedRecord(topicId: string): boolean {
    return this.#largeRecords.has(topicId);
  }

  /** Rejects that record if it is over `limitBytes`, the remote topic's `max.message.bytes`. */
  rejectIfOversized(topicId: string, limitBytes: number): void {
    const large = this.#largeRecords.get(topicId);
    if (!large || large.bytes <= limitBytes) return;
    this.#largeRecords.delete(topicId);
    this.#reject(large, `A batch of ${large.bytes} bytes is over the topic's max.message.bytes of ${limitBytes}`);
  }

  /** Leaves the topic out for a while, and for twice as long after each further failure. */
  backOff(topicId: string, { code, message }: KafkaError): void {
    if (this.isBackingOff(topicId)) return;
    const last = this.#backoffs.get(topicId);
    const backoff = last?.backoff ?? new Backoff(FIRST_RETRY_MS, MAX_RETRY_MS);
    const retryMs = backoff.next();
    const isReported = code !== ErrorCode.NotLeaderOrFollower || retryMs > NEW_LEADER_GRACE_MS;
    const reportedError = isReported ? message : last?.reportedError;
    this.#backoffs.set(topicId, { reportedError, backoff, untilMs: this.clock.monotonicMs() + retryMs });
    if (reportedError !== last?.reportedError) this.onNewError(topicId, message);
  }

  /**
   * Returns false if the refusal is not about the batch. If it names no record, the batch is sent again in smaller
   * parts.
   */
  learn(records: readonly SentRecord[], { error, bytes: sentBytes, reasons }: Refusal): boolean {
    const [{ source, source: { topicId }, offset }] = records;
    if (SESSION_ERRORS.includes(error.code)) return false;
    const isLostUnderLargeRecord = error.code === ErrorCode.NetworkException && records.length === 1 &&
      sentBytes > BATCH_BYTES;
    if (isLostUnderLargeRecord && sentBytes > (this.#largeRecords.get(topicId)?.bytes ?? 0)) {
      this.#largeRecords.set(topicId, { source, offset, bytes: sentBytes });
    }
    const message = SIZE_ERRORS.includes(error.code) ? `${error.message} (${sentBytes} bytes as sent)` : error.message;
    if (!RECORD_ERRORS.includes(error.code)) this.backOff(topicId, error);
    else if (records.length === 1 || reasons.keys().some((at) => records[at])) {
      for (const [at, reason] of records.length === 1 ? [[0, reasons.get(0)] as const] : reasons) {
        if (records[at]) this.#reject(records[at], reason ?? message);
      }
    } else {
      const bytes = Math.min(
        this.batchBytesFor(topicId),
        records.reduce((sum, it) => sum + it.bytes, 0) / 2,
      );
      dropExpired(this.#batchLimits, this.clock.monotonicMs());
      this.#batchLimits.set(topicId, { bytes, untilMs: this.clock.monotonicMs() + SMALL_BATCHES_MS });
    }
    return true;
  }

  endBackoff(topicId: string): void {
    this.#backoffs.delete(topicId);
  }

  /** The partition has been forwarded up to this offset. */
  noteForwarded(partition: TopicIdPartition, offset: number): void {
    const { topicId, index } = partition;
    this.#backoffs.delete(topicId);
    const large = this.#largeRecords.get(topicId);
    if (large?.source.index === index && large.offset < offset) this.#largeRecords.delete(topicId);
    const rejections = this.#rejections.get(keyOf(partition));
    for (const at of rejections?.keys() ?? []) if (at < offset) rejections!.delete(at);
    if (rejections?.size === 0) this.#rejections.delete(keyOf(partition));
  }

  #reject({ source, offset }: SentRecord, reason: string): void {
    this.#rejections.getOrInsert(keyOf(source), new Map()).getOrInsert(offset, reason);
  }
}
