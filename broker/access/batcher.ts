import type { Host } from "../../host/mod.ts";
import { BATCH_HEADER_BYTES } from "../../protocol/batch.ts";
import { ErrorCode, isRefusal, KafkaError } from "../../protocol/errors.ts";
import { encodeBatch, type NewRecord, recordSizeBound, sequenceAfter } from "../../protocol/records.ts";
import type { TopicIdPartition } from "../metadata/commands.ts";
import { newProducerId } from "../metadata/producer_ids.ts";
import type { Router } from "./router.ts";

/** Lanes that are not in use are forgotten past this, as are those of deleted topics. */
const MAX_LANES = 20_000;

interface Parcel {
  resolve(offset: number): void;
  reject(error: unknown): void;
  readonly records: readonly NewRecord[];
  readonly sizeBound: number;
  readonly maxBatchBytes: number;
}

interface Lane {
  readonly waiting: Parcel[];
  isBusy: boolean;
  producer?: { readonly producerId: number; baseSequence: number };
}

/**
 * This node's own idempotent producer. Each partition has one batch in flight, and what gathers meanwhile shares the
 * next. So many small writes cost one append and one sync, and a failover neither fails nor repeats any of them.
 */
export class Batcher {
  readonly #lanes = new Map<string, Lane>();

  constructor(private readonly host: Pick<Host, "clock" | "random">, private readonly router: Router) {}

  /** Stores records that fit one batch, side by side, and returns the offset of the first. Fails as `Router.write` does. */
  write(partition: TopicIdPartition, records: readonly NewRecord[], maxBatchBytes: number): Promise<number> {
    const key = `${partition.index} ${partition.topicId}`;
    if (this.#lanes.size > MAX_LANES) this.#lanes.forEach(({ isBusy }, key) => isBusy || this.#lanes.delete(key));
    const lane = this.#lanes.get(key) ?? this.#lanes.set(key, { waiting: [], isBusy: false }).get(key)!;
    const sizeBound = records.reduce((sum, record) => sum + recordSizeBound(record), 0);
    const { promise, resolve, reject } = Promise.withResolvers<number>();
    lane.waiting.push({ resolve, reject, records, sizeBound, maxBatchBytes });
    if (!lane.isBusy) this.#drain(partition, lane);
    return promise;
  }

  async #drain(partition: TopicIdPartition, lane: Lane): Promise<void> {
    lane.isBusy = true;
    while (lane.waiting.length > 0) {
      await this.host.clock.nextTurn(); // Requests that have arrived already join this batch.
      let roomBytes = lane.waiting[0].maxBatchBytes - BATCH_HEADER_BYTES;
      const end = lane.waiting.findIndex(({ sizeBound }, at) => (roomBytes -= sizeBound) < 0 && at > 0);
      const parcels = lane.waiting.splice(0, end < 0 ? Infinity : end);
      try {
        let offset = await this.#send(partition, lane, parcels.flatMap(({ records }) => records));
        for (const { resolve, records } of parcels) resolve((offset += records.length) - records.length);
      } catch (error) {
        // Whether that batch took its sequence is unknown, so the next starts afresh.
        lane.producer = undefined;
        for (const { reject } of parcels) reject(error);
        // Those behind it have waited as long, and would each wait as long again.
        const unsent = isRefusal(error, ErrorCode.RequestTimedOut)
          ? new KafkaError(ErrorCode.NotEnoughReplicas, "The partition does not confirm writes now")
          : error;
        for (const { reject } of lane.waiting.splice(0)) reject(unsent);
      }
    }
    lane.isBusy = false;
  }

  async #send(partition: TopicIdPartition, lane: Lane, records: readonly NewRecord[]): Promise<number> {
    const producer = lane.producer ??= { producerId: newProducerId(this.host.random), baseSequence: 0 };
    const bytes = encodeBatch(records, { ...producer, producerEpoch: 0 });
    try {
      const { baseOffset } = await this.router.write({ ...partition, bytes });
      producer.baseSequence = sequenceAfter(producer.baseSequence, records.length);
      return baseOffset;
    } catch (error) {
      if (producer.baseSequence === 0 || !isRefusal(error, ErrorCode.OutOfOrderSequenceNumber)) throw error;
      // The leader lacks earlier batches, as after an unclean election. This one is not stored, so it can start afresh.
      lane.producer = undefined;
      return await this.#send(partition, lane, records);
    }
  }
}
