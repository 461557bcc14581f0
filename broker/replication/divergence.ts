import { ErrorCode, KafkaError } from "../../protocol/errors.ts";
import { type EpochEnd, NO_EPOCH } from "../../storage/leader_epochs.ts";
import type { Partition } from "../partitions/partition.ts";

/**
 * For a reader at `offset` whose last record was of `lastEpoch`: where this log parts from what it has read, if it
 * does, or the refusal if that cannot be told.
 */
export function findDivergence(
  partition: Partition,
  offset: number,
  lastEpoch = NO_EPOCH,
): EpochEnd | KafkaError | undefined {
  // Before the start, the read itself is out of range whatever the epoch.
  if (lastEpoch < 0 || offset < partition.startOffset) return undefined;
  const end = partition.endOfEpoch(lastEpoch);
  if (end.epoch === NO_EPOCH) {
    return new KafkaError(ErrorCode.OffsetOutOfRange, `${partition.name} has not reached leader epoch ${lastEpoch}`);
  }
  // An epoch that ended among deleted records is taken to end with them, so that nobody is sent before the start.
  const shared = end.endOffset < partition.startOffset ? { epoch: lastEpoch, endOffset: partition.startOffset } : end;
  return shared.epoch < lastEpoch || shared.endOffset < offset ? shared : undefined;
}
