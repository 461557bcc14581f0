/** What the routes need of partitions, on top of the code that serves Kafka clients. */
import { batchesIn } from "../../protocol/batch.ts";
import { ErrorCode, KafkaError } from "../../protocol/errors.ts";
import { recordsIn, recordSizeBound, type StoredRecord } from "../../protocol/records.ts";
import type { TopicState } from "../metadata/records.ts";
import type { Read } from "../replication/router.ts";
import type { Services } from "../services.ts";
import { HttpCode, HttpError } from "./errors.ts";

export function checkPartition(name: string, partitionCount: number, index: number): void {
  if (index < partitionCount) return;
  throw new HttpError(
    HttpCode.NoSuchPartition,
    `Topic ${name} has no partition ${index}; its last is ${partitionCount - 1}`,
  );
}

/** Stores a batch as `acks=all` does, and returns its base offset. */
export async function writeBatch(
  { router }: Services,
  topic: TopicState,
  index: number,
  bytes: Uint8Array,
): Promise<number> {
  try {
    return (await router.write({ topicId: topic.id, index, bytes })).baseOffset;
  } catch (error) {
    if (!(error instanceof KafkaError && error.code === ErrorCode.RequestTimedOut)) throw error;
    throw new KafkaError(error.code, `${error.message}, so the record may or may not be stored`);
  }
}

/** Committed records: about `maxBytes` of them, but at least one if there is any. */
export async function readRecords({ router }: Services, read: Read): Promise<StoredRecord[]> {
  const { offset, bytes } = await router.read(read);
  return [...takeRecords(bytes, offset, read.maxBytes)];
}

/** Counts decompressed bytes, since a small batch can hold a great deal. */
function* takeRecords(bytes: Uint8Array, offset: number, maxBytes: number): Generator<StoredRecord> {
  let takenBytes = 0;
  for (const batch of batchesIn(bytes)) {
    for (const record of recordsIn(batch)) {
      if (record.offset < offset) continue;
      const size = recordSizeBound(record);
      if (takenBytes > 0 && takenBytes + size > maxBytes) return;
      takenBytes += size;
      yield record;
    }
  }
}
