import type { MemoryShare } from "../../host/memory_share.ts";
import { ErrorCode, KafkaError } from "../../protocol/errors.ts";
import { type NewRecord, recordSizeBound } from "../../protocol/records.ts";
import { SendWindow } from "../base/send_window.ts";
import type { RefusalTracker, SentRecord } from "./refusal_tracker.ts";
import type { Batch, Refusal, RemoteProducer, Target } from "./remote_producer.ts";
import type { Throttle } from "./throttle.ts";
import type { Timestamps } from "./timestamps.ts";

/** Encoding this much keeps local clients waiting for a few milliseconds. */
const REQUEST_BYTES = 512 * 1024;
/** Of the share. By default that is 8 MiB, enough for 80 MB/s of large records at a round trip of 100 ms. */
const WINDOW_FRACTION = 0.6;
/** What is kept of a record until the answer, to tell which one the remote refuses. */
const SENT_RECORD_BYTES = 96;

/** A refusal that ends a session, but that the next one knows how to avoid. So that one starts without a delay. */
export class RecoverableRefusal extends KafkaError {}

interface PendingBatch extends Batch {
  readonly records: NewRecord[];
  readonly sentRecords: (SentRecord & { readonly timestamp: number; readonly isRestamped: boolean })[];
  bytes: number;
}

/** Gathers one transaction's records into batches, and keeps a bounded amount of them on the way. */
export class RecordAccumulator {
  /** All that has been added, before compression. */
  bytes = 0;
  readonly #batches = new Map<Target, PendingBatch>();
  readonly #inFlight: Promise<void>[] = [];
  readonly #window: SendWindow;
  #gatheredBytes = 0;
  #requestBytes = 0;
  #unansweredBytes = 0;
  #failure?: KafkaError;

  constructor(
    private readonly producer: RemoteProducer,
    private readonly refusalTracker: RefusalTracker,
    private readonly timestamps: Timestamps,
    private readonly throttle: Throttle,
    share: MemoryShare,
  ) {
    this.#window = new SendWindow(share, WINDOW_FRACTION * share.limitBytes);
  }

  /** Returns false if there is no room until after a `flush`. */
  add(
    target: Target,
    record: NewRecord,
    { source, offset, isRestamped }: Omit<SentRecord, "bytes"> & { isRestamped: boolean },
    maxBatchBytes: number,
  ): boolean {
    const bytes = recordSizeBound(record);
    if (this.#gatheredBytes === 0) {
      this.#requestBytes = Math.min(REQUEST_BYTES, this.throttle.bytesPerSecond / 4, this.throttle.windowBytes / 2);
    }
    const batch = this.#batches.get(target) ?? { ...target, records: [], sentRecords: [], bytes: 0 };
    const isEnough = this.#gatheredBytes >= this.#requestBytes;
    if (isEnough || (batch.bytes > 0 && batch.bytes + bytes > maxBatchBytes)) return false;
    if (batch.records.push(record) === 1) this.#batches.set(target, batch);
    batch.sentRecords.push({ source, offset, bytes, timestamp: record.timestamp, isRestamped });
    batch.bytes += bytes;
    this.#gatheredBytes += bytes;
    this.bytes += bytes;
    return true;
  }

  /** Sends what has gathered, and resolves once there is room for more. Throws if anything has been refused. */
  async flush(): Promise<void> {
    this.#send();
    while (this.#window.isFull || this.#unansweredBytes >= this.throttle.windowBytes) await this.#inFlight.shift();
    if (this.#failure) await this.drain();
  }

  /** Resolves once everything is acknowledged. Before it throws it waits for every answer, to learn from them all. */
  async drain(): Promise<void> {
    if (!this.#failure) this.#send();
    await Promise.all(this.#inFlight.splice(0));
    if (this.#failure) throw this.#failure;
  }

  #send(): void {
    if (this.#batches.size === 0) return;
    const { bytes, refusals } = this.producer.send([...this.#batches.values()]);
    // Held until the answer, they would outlive the young heap, and wait long for the collector.
    for (const batch of this.#batches.values()) batch.records.length = 0;
    this.throttle.count(bytes);
    const heldBytes = this.#batches.values().reduce(
      (sum, it) => sum + SENT_RECORD_BYTES * it.sentRecords.length,
      bytes,
    );
    this.#window.take(heldBytes);
    this.#unansweredBytes += bytes;
    const leaders = Array.from(this.#batches.values(), ({ topic, index }) => topic.leaders[index]);
    const answered = refusals.then((refusals) => {
      this.#unansweredBytes -= bytes;
      const throttleMs = leaders.reduce((longest, { throttleMs }) => Math.max(longest, throttleMs), 0);
      this.throttle.noteAnswer(refusals.size === 0 ? bytes : 0, throttleMs);
      for (const [batch, refusal] of refusals) {
        const { error } = refusal;
        if (this.#learn(batch, refusal)) this.#failure = new RecoverableRefusal(error.code, error.message);
        this.#failure ??= error;
      }
    });
    this.#inFlight.push(answered.finally(() => this.#window.release(heldBytes)));
    this.#batches.clear();
    this.#gatheredBytes = 0;
  }

  /** Returns whether the next session can avoid the refusal. */
  #learn({ topic, sentRecords }: PendingBatch, refusal: Refusal): boolean {
    const { error, reasons } = refusal;
    if (error.code === ErrorCode.InvalidTimestamp) {
      const refused = sentRecords.filter((_, at) => reasons.size === 0 || reasons.has(at));
      if (this.timestamps.learn(topic.name, refused)) return true;
    }
    return this.refusalTracker.learn(sentRecords, refusal);
  }
}
