/** What the routes that store records share. */
import { BATCH_HEADER_BYTES } from "../../protocol/batch.ts";
import { ErrorCode, isRefusal } from "../../protocol/errors.ts";
import { partitionForKey } from "../../protocol/partitioner.ts";
import { encodeBatch, type NewRecord, recordSizeBound } from "../../protocol/records.ts";
import { type TopicConfig, topicConfig } from "../config/mod.ts";
import { findOrCreateTopic } from "./find_topic.ts";
import { NO_LEADER, type TopicState } from "../metadata/records.ts";
import { checkTopicName, refuseIfInternal } from "../metadata/topic_names.ts";
import type { Access } from "../security/access.ts";
import type { Services } from "../services.ts";
import { HttpCode, HttpError, toHttpError } from "../http/errors.ts";
import { checkPartition } from "./reading.ts";

/** A topic that is about to be written to. It is created only once the records have passed their checks. */
export class Destination {
  readonly maxBatchBytes: number;
  readonly #config: TopicConfig;
  #topic?: TopicState;
  #keylessPartition?: number;

  constructor(private readonly services: Services, private readonly access: Access, readonly name: string) {
    const { config, metadata: { image }, nodeId, replicas } = services;
    this.#topic = image.topics.get(name);
    if (!this.#topic) checkTopicName(name);
    refuseIfInternal(name);
    // A local replica has worked it out already.
    this.#config = replicas.partition(name, 0)?.config ??
      topicConfig(config, image, nodeId, this.#topic ?? { name, overrides: {} });
    this.maxBatchBytes = this.#config["max.message.bytes"];
  }

  /** `what` names the record in an error. */
  check(record: NewRecord, partition: number | null | undefined, what: () => string): void {
    const { settings } = this.services.config;
    if (record.key === null && this.#config["cleanup.policy"].includes("compact")) {
      throw new HttpError(HttpCode.InvalidBody, `${what()} has no key, which a compacted topic needs`);
    }
    const count = this.#topic?.partitions.length ??
      (settings["auto.create.topics.enable"] ? settings["num.partitions"] : Infinity);
    checkPartition(this.name, count, partition ?? 0);
    if (recordSizeBound(record) + BATCH_HEADER_BYTES <= this.maxBatchBytes) return;
    const { length } = encodeBatch([record]);
    if (length <= this.maxBatchBytes) return;
    throw new HttpError(
      HttpCode.TooLarge,
      `${what()} takes ${length} bytes, over the topic's max.message.bytes of ${this.maxBatchBytes}`,
    );
  }

  get isOpen(): boolean {
    return this.#topic !== undefined;
  }

  /** The methods below need it open. */
  async open(): Promise<void> {
    this.#topic ??= await findOrCreateTopic(this.services, this.name, this.access);
  }

  /** The keyless records of one request stay together, and so in order. */
  partitionFor({ key }: Pick<NewRecord, "key">, wanted?: number | null): number {
    const { partitions } = this.#topic!;
    checkPartition(this.name, partitions.length, wanted ?? 0);
    if (wanted !== undefined && wanted !== null) return wanted;
    if (key) return partitionForKey(key, partitions.length);
    return this.#keylessPartition ??= this.#anyLedPartition();
  }

  #anyLedPartition(): number {
    const { partitions } = this.#topic!;
    const first = Math.floor(this.services.host.random.fraction() * partitions.length);
    for (let i = 0; i < partitions.length; i++) {
      const index = (first + i) % partitions.length;
      if (partitions[index].leader !== NO_LEADER) return index;
    }
    return first;
  }

  /** One batch after another, so that what is stored has no hole in it. The offsets are those of the first records. */
  async write(index: number, records: readonly NewRecord[]): Promise<Written> {
    const offsets: number[] = [];
    for (const batch of splitToFit(records, this.maxBatchBytes)) {
      try {
        const baseOffset = await this.services.batcher.write(
          { topicId: this.#topic!.id, index },
          batch,
          this.maxBatchBytes,
        );
        for (let i = 0; i < batch.length; i++) offsets.push(baseOffset + i);
      } catch (cause) {
        const isUnsure = isRefusal(cause, ErrorCode.RequestTimedOut);
        const error = isUnsure
          ? new HttpError(HttpCode.Unconfirmed, `${cause.message}, so the record may or may not be stored`)
          : toHttpError(cause);
        return { offsets, error, unconfirmedCount: isUnsure ? batch.length : 0 };
      }
    }
    return { offsets, unconfirmedCount: 0 };
  }
}

export interface Written {
  readonly offsets: readonly number[];
  /** Why the rest are not known to be stored. */
  readonly error?: HttpError;
  /** How many of the rest may be stored all the same. */
  readonly unconfirmedCount: number;
}

function splitToFit(records: readonly NewRecord[], maxBatchBytes: number): (readonly NewRecord[])[] {
  if (records.length === 1) return [records];
  const batches: NewRecord[][] = [];
  let roomBytes = -1;
  for (const record of records) {
    const size = recordSizeBound(record);
    if (size > roomBytes) {
      batches.push([]);
      roomBytes = maxBatchBytes - BATCH_HEADER_BYTES;
    }
    batches.at(-1)!.push(record);
    roomBytes -= size;
  }
  return batches;
}
