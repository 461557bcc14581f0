/** What the sender has learnt from refusals. It outlasts a session, so that the next one can go round them. */
import type { Clock } from "../../host/mod.ts";
import { ErrorCode, type KafkaError } from "../../protocol/errors.ts";
import { keyOf, type TopicIdPartition } from "../metadata/commands.ts";
import type { Refusal } from "./remote_producer.ts";

const FIRST_RETRY_MS = 100;
const MAX_RETRY_MS = 30_000;
/** Kafka names a new topic's leader a moment before that takes writes, which is nothing to report. */
const LEADER_PATIENCE_MS = 400;
/** Within Kafka's default for `max.message.bytes`, even if compression gains nothing. */
const BATCH_BYTES = 512 * 1024;
/** A smaller size is kept for this long, since the refusal may have been of one odd record. */
const SMALL_BATCHES_MS = 60_000;

const OF_SIZE = [ErrorCode.MessageTooLarge, ErrorCode.RecordListTooLarge];
const OF_RECORDS = [...OF_SIZE, ErrorCode.InvalidTimestamp, ErrorCode.InvalidRecord];
/** The consequences of another failure, which say nothing about their topic. */
const OF_SESSION = [
  ErrorCode.OutOfOrderSequenceNumber,
  ErrorCode.UnknownProducerId,
  ErrorCode.InvalidProducerEpoch,
  ErrorCode.ProducerFenced,
  ErrorCode.InvalidTxnState,
  ErrorCode.TransactionAbortable,
];

/** What is remembered of a record that has been sent. */
export interface Receipt {
  readonly source: TopicIdPartition;
  readonly offset: number;
  readonly bytes: number;
}

export class RefusalTracker {
  /** These three are by local topic id. */
  readonly #holdUps = new Map<string, { told?: string; retryMs: number; untilMs: number }>();
  readonly #batchLimits = new Map<string, { bytes: number; untilMs: number }>();
  readonly #suspects = new Map<string, Receipt>();
  /** By partition, then offset: why the remote will never take a record. */
  readonly #verdicts = new Map<string, Map<number, string>>();

  constructor(
    private readonly clock: Clock,
    private readonly onNewHoldUp: (topicId: string, message: string) => void,
  ) {}

  hasFailed(topicId: string): boolean {
    return this.#holdUps.has(topicId);
  }

  /** Why a topic does not get through, if that is worth an operator's notice. */
  troubleOf(topicId: string): string | undefined {
    return this.#holdUps.get(topicId)?.told;
  }

  isWaiting(topicId: string): boolean {
    return (this.#holdUps.get(topicId)?.untilMs ?? -Infinity) > this.clock.monotonicMs();
  }

  batchBytesFor(topicId: string): number {
    const limit = this.#batchLimits.get(topicId);
    return limit && limit.untilMs > this.clock.monotonicMs() ? limit.bytes : BATCH_BYTES;
  }

  verdictsIn(partition: TopicIdPartition): ReadonlyMap<number, string> | undefined {
    return this.#verdicts.get(keyOf(partition));
  }

  /** The offset of the last record that has a verdict, or -1. */
  lastVerdictIn(partition: TopicIdPartition): number {
    return this.verdictsIn(partition)?.keys().reduce((a, b) => Math.max(a, b)) ?? -1;
  }

  /**
   * Whether the connection was lost under one large record of the topic. A broker hangs up on a request that is over its
   * `socket.request.max.bytes`, and never says that the record is too large.
   */
  hasSuspect(topicId: string): boolean {
    return this.#suspects.has(topicId);
  }

  /** Takes the remote topic's `max.message.bytes`. */
  judgeSuspect(topicId: string, limitBytes: number): void {
    const suspect = this.#suspects.get(topicId);
    if (!suspect || suspect.bytes <= limitBytes) return;
    this.#suspects.delete(topicId);
    this.#condemn(suspect, `A batch of ${suspect.bytes} bytes is over the topic's max.message.bytes of ${limitBytes}`);
  }

  holdUp(topicId: string, { code, message }: KafkaError): void {
    if (this.isWaiting(topicId)) return;
    const last = this.#holdUps.get(topicId);
    const retryMs = Math.min(MAX_RETRY_MS, last ? 2 * last.retryMs : FIRST_RETRY_MS);
    const isTold = code !== ErrorCode.NotLeaderOrFollower || retryMs > LEADER_PATIENCE_MS;
    const told = isTold ? message : last?.told;
    this.#holdUps.set(topicId, { told, retryMs, untilMs: this.clock.monotonicMs() + retryMs });
    if (told !== last?.told) this.onNewHoldUp(topicId, message);
  }

  /** Returns false if the refusal is not about the batch. One that names no record has it sent again in smaller parts. */
  learn(records: readonly Receipt[], { error, bytes: sentBytes, culprits }: Refusal): boolean {
    const [{ source, source: { topicId }, offset }] = records;
    if (OF_SESSION.includes(error.code)) return false;
    const isSuspect = error.code === ErrorCode.NetworkException && records.length === 1 && sentBytes > BATCH_BYTES;
    if (isSuspect && sentBytes > (this.#suspects.get(topicId)?.bytes ?? 0)) {
      this.#suspects.set(topicId, { source, offset, bytes: sentBytes });
    }
    const message = OF_SIZE.includes(error.code) ? `${error.message} (${sentBytes} bytes as sent)` : error.message;
    if (!OF_RECORDS.includes(error.code)) this.holdUp(topicId, error);
    else if (records.length === 1 || culprits.keys().some((at) => records[at])) {
      for (const [at, reason] of records.length === 1 ? [[0, culprits.get(0)] as const] : culprits) {
        if (records[at]) this.#condemn(records[at], reason ?? message);
      }
    } else {
      const bytes = Math.min(
        this.batchBytesFor(topicId),
        records.reduce((sum, it) => sum + it.bytes, 0) / 2,
      );
      this.#batchLimits.set(topicId, { bytes, untilMs: this.clock.monotonicMs() + SMALL_BATCHES_MS });
    }
    return true;
  }

  release(topicId: string): void {
    this.#holdUps.delete(topicId);
  }

  /** The partition has been forwarded up to this offset. */
  overcome(partition: TopicIdPartition, offset: number): void {
    const { topicId, index } = partition;
    this.#holdUps.delete(topicId);
    const suspect = this.#suspects.get(topicId);
    if (suspect?.source.index === index && suspect.offset < offset) this.#suspects.delete(topicId);
    const verdicts = this.#verdicts.get(keyOf(partition));
    for (const at of verdicts?.keys() ?? []) if (at < offset) verdicts!.delete(at);
    if (verdicts?.size === 0) this.#verdicts.delete(keyOf(partition));
  }

  #condemn({ source, offset }: Receipt, reason: string): void {
    this.#verdicts.getOrInsert(keyOf(source), new Map()).getOrInsert(offset, reason);
  }
}
