/** What the routes need of partitions, on top of the code that serves Kafka clients. */
import { batchesIn, hasValidCrc, readBatchHeader } from "../../protocol/batch.ts";
import { ErrorCode, KafkaError } from "../../protocol/errors.ts";
import { recordsIn, recordSizeBound, type StoredRecord } from "../../protocol/records.ts";
import type { TopicState } from "../metadata/records.ts";
import { fetchCommitted } from "../replication/fetch.ts";
import type { Services } from "../services.ts";
import { HttpCode, HttpError } from "./errors.ts";

const ACK_TIMEOUT_MS = 30_000;

export interface ReadOptions {
  readonly offset: number;
  readonly maxBytes: number;
  readonly maxWaitMs: number;
}

export function checkPartition(name: string, partitionCount: number, index: number): void {
  if (index < partitionCount) return;
  throw new HttpError(
    HttpCode.NoSuchPartition,
    `Topic ${name} has no partition ${index}; its last is ${partitionCount - 1}`,
  );
}

/** Stores a batch as `acks=all` does, and returns its base offset. Batches are stored in the order of the calls. */
export async function writeBatch(
  { replicas }: Services,
  topic: TopicState,
  index: number,
  batch: Uint8Array,
): Promise<number> {
  if (!replicas.partition(topic.name, index)) await replicas.settled(); // Another request may be creating it.
  const { baseOffset, acknowledged } = replicas.leader({ id: topic.id }, index).append(batch, -1);
  const code = await acknowledged(ACK_TIMEOUT_MS);
  if (code === ErrorCode.None) return baseOffset;
  throw new KafkaError(code, `The write was not confirmed (${ErrorCode[code]}), so it may or may not be stored`);
}

/** Committed records from `offset` on: about `maxBytes` of them, but at least one if there is any. */
export async function readRecords(
  services: Services,
  topic: TopicState,
  index: number,
  { offset, maxBytes, maxWaitMs }: ReadOptions,
): Promise<StoredRecord[]> {
  const locate = () => services.replicas.leader({ id: topic.id }, index);
  const limits = { minBytes: 1, maxBytes, maxWaitMs, signal: new AbortController().signal };
  const [result] = await fetchCommitted(services, [{ locate, offset, maxBytes }], limits);
  if (result instanceof KafkaError) throw result;
  using slice = result.batches?.slice;
  const bytes = new Uint8Array(slice?.length ?? 0);
  await slice?.read(bytes, 0);
  return [...takeRecords(bytes, offset, maxBytes)];
}

/** Counts decompressed bytes, since a small batch can hold a great deal. */
function* takeRecords(bytes: Uint8Array, offset: number, maxBytes: number): Generator<StoredRecord> {
  let takenBytes = 0;
  for (const batch of batchesIn(bytes)) {
    // Unlike a Kafka client, an HTTP client has no CRC of its own to check.
    if (!hasValidCrc(batch)) {
      if (takenBytes > 0) return;
      const { baseOffset, nextOffset } = readBatchHeader(batch);
      throw new KafkaError(ErrorCode.CorruptMessage, `Offsets ${baseOffset} to ${nextOffset - 1} are damaged on disk`);
    }
    for (const record of recordsIn(batch)) {
      if (record.offset < offset) continue;
      const size = recordSizeBound(record);
      if (takenBytes > 0 && takenBytes + size > maxBytes) return;
      takenBytes += size;
      yield record;
    }
  }
}
