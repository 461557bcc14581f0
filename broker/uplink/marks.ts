/** Takes marks from the local log, to be compared with those of the remote's spans. */
import { batchesIn, crcOf, readBatchHeader } from "../../protocol/batch.ts";
import { ignoreRefusal } from "../../protocol/errors.ts";
import type { Router } from "../access/router.ts";
import type { TopicIdPartition } from "../metadata/commands.ts";
import type { BatchMark } from "../metadata/records.ts";
import { isForwarded } from "../metadata/uplink_scope.ts";
import type { UplinkContext } from "./context.ts";

/** Undefined where the batch is hidden, or has been compacted, which changes its CRC. Throws a `KafkaError`. */
export async function markAt(
  router: Router,
  partition: TopicIdPartition,
  offset: number,
): Promise<BatchMark | undefined> {
  const { bytes } = await router.readOnce({ ...partition, offset, maxBytes: 1 });
  const [batch] = batchesIn(bytes);
  if (!batch) return undefined;
  const { baseOffset, nextOffset, recordCount } = readBatchHeader(batch);
  return baseOffset <= offset && recordCount === nextOffset - baseOffset ? { offset, crc: crcOf(batch) } : undefined;
}

/**
 * The mark of the last record that a deletion is about to take. Should the sender fail before it has published how far it
 * got, its successor has no other proof that the remote's records for those offsets are these. A deletion goes ahead
 * without one, since it may be meant to clear records that cannot be read.
 */
export async function markBeforeDeletion(
  { metadata, router }: Pick<UplinkContext, "metadata" | "router">,
  topic: string,
  partition: TopicIdPartition,
  endOffset: number,
): Promise<BatchMark | undefined> {
  if (!isForwarded(metadata.image, topic)) return undefined;
  return await markAt(router, partition, endOffset - 1).catch(ignoreRefusal);
}
