import type { BatchHeader } from "../../protocol/batch.ts";
import { ErrorCode, KafkaError } from "../../protocol/errors.ts";
import type { Log } from "../../storage/log.ts";
import { MAX_ACTIVE_PRODUCERS, RETRY_WINDOW_MS, type StoredBatch } from "../../storage/producers.ts";

/** Checks the producer's epoch and sequence, and throws if it may not write now. For a retry, returns the original. */
export function checkSequence(
  partition: { readonly name: string; readonly log: Log },
  header: BatchHeader,
  { isFirstOfProducer } = { isFirstOfProducer: false },
): StoredBatch | undefined {
  const { producers, transactions, endOffset, storage } = partition.log;
  // An unknown producer may have expired, and so may start at any sequence, unless nothing was ever written here.
  const original = producers.check(header, isFirstOfProducer || endOffset === 0);
  if (original) return original;
  if (!header.transactional && transactions.open.has(header.producerId)) {
    throw new KafkaError(ErrorCode.InvalidTxnState, `Producer ${header.producerId} has a transaction open`);
  }
  producers.expect(header);
  if (header.producerId >= 0 && !producers.hasRoomFor(header, storage.runningMs(), transactions.open)) {
    // Every client retries after this code, and knows that the batch was not stored.
    throw new KafkaError(
      ErrorCode.NotEnoughReplicas,
      `${partition.name} has ${MAX_ACTIVE_PRODUCERS} active producers, and takes another once one has been idle for ` +
        `${RETRY_WINDOW_MS / 60_000} minutes; use each producer for longer`,
    );
  }
}
