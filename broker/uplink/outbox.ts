import { ErrorCode, KafkaError } from "../../protocol/errors.ts";
import { type NewRecord, recordSizeBound } from "../../protocol/records.ts";
import type { Batch, Refusal, RemoteProducer, Target } from "./remote_producer.ts";
import type { Receipt, RefusalTracker } from "./refusal_tracker.ts";
import type { Throttle } from "./throttle.ts";
import type { Timestamps } from "./timestamps.ts";

/** Encoding this much keeps local clients waiting for a few milliseconds. */
const REQUEST_BYTES = 512 * 1024;
/** Before compression. Enough for 80 MB/s at a round trip of 100 ms. */
const WINDOW_BYTES = 8 * 1024 * 1024;

/** Ends a session over something that the next one will go round, and so need not wait for. */
export class Setback extends KafkaError {}

interface Lane extends Batch {
  readonly records: NewRecord[];
  readonly receipts: (Receipt & { readonly timestamp: number; readonly isRestamped: boolean })[];
  bytes: number;
}

/** Gathers one transaction's records into batches, and keeps a bounded amount of them on the way. */
export class Outbox {
  /** All that has been added, before compression. */
  bytes = 0;
  readonly #lanes = new Map<Target, Lane>();
  readonly #underWay: { bytes: number; answered: Promise<void> }[] = [];
  #gatheredBytes = 0;
  #failure?: KafkaError;

  constructor(
    private readonly producer: RemoteProducer,
    private readonly setbacks: RefusalTracker,
    private readonly timestamps: Timestamps,
    private readonly throttle: Throttle,
  ) {}

  /** Returns false if there is no room until after a `flush`. */
  add(
    target: Target,
    record: NewRecord,
    { source, offset, isRestamped }: Omit<Receipt, "bytes"> & { isRestamped: boolean },
    maxBatchBytes: number,
  ): boolean {
    const bytes = recordSizeBound(record);
    const lane = this.#lanes.get(target) ?? { ...target, records: [], receipts: [], bytes: 0 };
    const isEnough = this.#gatheredBytes >= Math.min(REQUEST_BYTES, this.throttle.bytesPerSecond / 4);
    if (isEnough || (lane.bytes > 0 && lane.bytes + bytes > maxBatchBytes)) return false;
    if (lane.records.push(record) === 1) this.#lanes.set(target, lane);
    lane.receipts.push({ source, offset, bytes, timestamp: record.timestamp, isRestamped });
    lane.bytes += bytes;
    this.#gatheredBytes += bytes;
    this.bytes += bytes;
    return true;
  }

  /** Sends what has gathered, and resolves once there is room for more. Throws if anything has been refused. */
  async flush(): Promise<void> {
    this.#send();
    while (this.#underWay.reduce((sum, { bytes }) => sum + bytes, 0) > WINDOW_BYTES) {
      await this.#underWay.shift()!.answered;
    }
    if (this.#failure) await this.drain();
  }

  /** Resolves once everything is acknowledged. Before it throws it hears every answer, to learn from them all. */
  async drain(): Promise<void> {
    if (!this.#failure) this.#send();
    await Promise.all(this.#underWay.splice(0).map(({ answered }) => answered));
    if (this.#failure) throw this.#failure;
  }

  #send(): void {
    if (this.#lanes.size === 0) return;
    const { bytes, refusals } = this.producer.send([...this.#lanes.values()]);
    // Held until the answer, they would outlive the young heap, and wait long for the collector.
    for (const lane of this.#lanes.values()) lane.records.length = 0;
    this.throttle.count(bytes);
    const answered = refusals.then((refusals) => {
      for (const [lane, refusal] of refusals) {
        const { error } = refusal;
        if (this.#learn(lane, refusal)) this.#failure = new Setback(error.code, error.message);
        this.#failure ??= error;
      }
    });
    this.#underWay.push({ bytes: this.#gatheredBytes, answered });
    this.#lanes.clear();
    this.#gatheredBytes = 0;
  }

  /** Returns whether the next session can go round the refusal. */
  #learn({ topic, receipts }: Lane, refusal: Refusal): boolean {
    const { error, culprits } = refusal;
    if (error.code === ErrorCode.InvalidTimestamp) {
      const refused = receipts.filter((_, at) => culprits.size === 0 || culprits.has(at));
      if (this.timestamps.learn(topic.name, refused)) return true;
    }
    return this.setbacks.learn(receipts, refusal);
  }
}
