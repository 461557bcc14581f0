/**
 * Tells a batch from others with the same records and timestamps. A rescued copy has a new offset and loses its producer,
 * so it carries the hash of its origin in the producer's 14 bytes. Its id is negative, which readers take for no producer.
 */
import { At, BATCH_HEADER_BYTES, readBatchHeader, stampCrc, stripProducer } from "../../protocol/batch.ts";
import { crc32c } from "../../protocol/crc32c.ts";
import { isKeyed, MARK_BYTES } from "../../protocol/keyed_batch.ts";

/** The first of those bytes. The id is then above those of keyed batches. */
const TAG = 0xe0;
const HASH_AT = At.producerId + 1;

const isCopy = (batch: Uint8Array) => batch[At.producerId] === TAG;

function originOf(batch: Uint8Array): Uint8Array {
  if (isCopy(batch)) return batch.subarray(HASH_AT, At.recordCount);
  const header = readBatchHeader(batch);
  const { producerId, producerEpoch, baseSequence, leaderEpoch, baseOffset, baseTimestamp } = header;
  const source = isKeyed(header)
    ? ["key", batch.subarray(At.producerId, At.producerId + MARK_BYTES).toBase64()]
    : producerId >= 0
    ? ["producer", producerId, producerEpoch, baseSequence]
    : ["place", leaderEpoch, baseOffset];
  const text = [...source, baseTimestamp, batch.length, crc32c(batch.subarray(BATCH_HEADER_BYTES))].join();
  return process.getBuiltinModule("node:crypto").hash("sha256", text, "buffer").subarray(0, At.recordCount - HASH_AT);
}

/** Makes `copy` a batch of no producer and no transaction, which is known to come from `original`. They may be one. */
export function stampOrigin(copy: Uint8Array, original: Uint8Array): void {
  const origin = Uint8Array.from(originOf(original));
  stripProducer(copy);
  copy.set([TAG, ...origin], At.producerId);
  stampCrc(copy);
}

/**
 * The name under which a batch is sent. Unless its client may have sent it to both histories, it asks for a rescued copy of
 * itself, and is never taken for one of the leader's own: both may have used an offset, or a transaction's epoch and sequence.
 */
export function sentNameOf(batch: Uint8Array, spansFork: boolean): string {
  const header = readBatchHeader(batch);
  const mayBeInBoth = header.transactional ? spansFork : header.producerId >= 0 || isKeyed(header) || isCopy(batch);
  return (mayBeInBoth ? "" : "copy of ") + originOf(batch).toBase64();
}

/** The names that a batch in the leader's log answers to. */
export function heldNamesOf(batch: Uint8Array): string[] {
  const name = originOf(batch).toBase64();
  return isCopy(batch) ? [name, `copy of ${name}`] : [name];
}
