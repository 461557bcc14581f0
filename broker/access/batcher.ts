import type { Host } from "../../host/mod.ts";
import { BATCH_HEADER_BYTES } from "../../protocol/batch.ts";
import { ErrorCode, isRefusal, KafkaError } from "../../protocol/errors.ts";
import { encodeBatch, type NewRecord, recordSizeBound, sequenceAfter } from "../../protocol/records.ts";
import type { TopicIdPartition } from "../metadata/commands.ts";
import { newProducerId } from "../metadata/producer_ids.ts";
import type { Router } from "./router.ts";

/** With more queues than this, the idle ones are forgotten. That is also how those of deleted topics go. */
const MAX_QUEUES = 20_000;

interface PendingWrite {
  resolve(offset: number): void;
  reject(error: unknown): void;
  readonly records: readonly NewRecord[];
  readonly sizeBound: number;
  readonly maxBatchBytes: number;
}

interface PartitionQueue {
  readonly waiting: PendingWrite[];
  isBusy: boolean;
  producer?: { readonly producerId: number; baseSequence: number };
}

/**
 * This node's own idempotent producer. Each partition has one batch in flight, and what gathers meanwhile shares the
 * next. So many small writes cost one append and one sync, and a failover neither fails nor repeats any of them.
 */
export class Batcher {
  readonly #queues = new Map<string, PartitionQueue>();

  constructor(
    private readonly host: Pick<Host, "clock" | "random" | "countGarbage">,
    private readonly router: Router,
  ) {}

  /** Stores records that fit one batch, at consecutive offsets, and returns the offset of the first. Fails as `Router.write` does. */
  write(partition: TopicIdPartition, records: readonly NewRecord[], maxBatchBytes: number): Promise<number> {
    const key = `${partition.index} ${partition.topicId}`;
    if (this.#queues.size > MAX_QUEUES) this.#queues.forEach(({ isBusy }, key) => isBusy || this.#queues.delete(key));
    const queue = this.#queues.get(key) ?? this.#queues.set(key, { waiting: [], isBusy: false }).get(key)!;
    const sizeBound = records.reduce((sum, record) => sum + recordSizeBound(record), 0);
    const { promise, resolve, reject } = Promise.withResolvers<number>();
    queue.waiting.push({ resolve, reject, records, sizeBound, maxBatchBytes });
    if (!queue.isBusy) this.#drain(partition, queue);
    return promise;
  }

  async #drain(partition: TopicIdPartition, queue: PartitionQueue): Promise<void> {
    queue.isBusy = true;
    while (queue.waiting.length > 0) {
      await this.host.clock.nextTurn(); // Requests that have arrived already join this batch.
      let roomBytes = queue.waiting[0].maxBatchBytes - BATCH_HEADER_BYTES;
      const end = queue.waiting.findIndex(({ sizeBound }, at) => (roomBytes -= sizeBound) < 0 && at > 0);
      const writes = queue.waiting.splice(0, end < 0 ? Infinity : end);
      const all: NewRecord[] = [];
      for (const { records } of writes) for (const record of records) all.push(record); // `flatMap` takes far longer.
      try {
        let offset = await this.#send(partition, queue, all);
        for (const { resolve, records } of writes) resolve((offset += records.length) - records.length);
      } catch (error) {
        // Whether that batch took its sequence is unknown, so the next starts afresh.
        queue.producer = undefined;
        for (const { reject } of writes) reject(error);
        // The writes behind it fail too, or each would wait out a timeout of its own. They were never sent.
        const unsent = isRefusal(error, ErrorCode.RequestTimedOut)
          ? new KafkaError(ErrorCode.NotEnoughReplicas, "The partition does not confirm writes now")
          : error;
        for (const { reject } of queue.waiting.splice(0)) reject(unsent);
      }
    }
    queue.isBusy = false;
  }

  async #send(partition: TopicIdPartition, queue: PartitionQueue, records: readonly NewRecord[]): Promise<number> {
    const producer = queue.producer ??= { producerId: newProducerId(this.host.random), baseSequence: 0 };
    const bytes = encodeBatch(records, { ...producer, producerEpoch: 0 });
    this.host.countGarbage(2 * bytes.length); // The records have come in buffers of that size too.
    try {
      const { baseOffset } = await this.router.write({ ...partition, bytes });
      producer.baseSequence = sequenceAfter(producer.baseSequence, records.length);
      return baseOffset;
    } catch (error) {
      if (producer.baseSequence === 0 || !isRefusal(error, ErrorCode.OutOfOrderSequenceNumber)) throw error;
      // The leader lacks earlier batches, as after an unclean election. This one is not stored, so it can start afresh.
      queue.producer = undefined;
      return await this.#send(partition, queue, records);
    }
  }
}
