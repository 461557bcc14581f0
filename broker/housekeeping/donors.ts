/** Replicas lend each other the batches that one of them has lost to damage. */
import { batchesIn, hasValidCrc, readBatchHeader } from "../../protocol/batch.ts";
import type { OffsetRange } from "../../storage/batch_walk.ts";
import type { Marks } from "../../storage/compaction/marks.ts";
import { copyBatches, DamageError } from "../../storage/log_reader.ts";
import type { Donor } from "../../storage/repair.ts";
import { method } from "../cluster/peers/link.ts";
import type { PartitionRef } from "../metadata/commands.ts";
import type { Partition } from "../replication/partition.ts";
import type { Services } from "../services.ts";
import { PutOff } from "./chores.ts";

const GIFT_BYTES = 1024 * 1024;

type Answer = { kind: "lacking" } | { kind: "later" } | { kind: "gift"; bytes: Uint8Array; nextOffset: number };

const askForBatches = method<PartitionRef & OffsetRange & Pick<Marks, "purgedBelow" | "cleanOffset">, Answer>(
  "askForBatches",
);

export function lendBatches({ peers, replicas }: Services): void {
  peers.handle(askForBatches, async ({ offset, endOffset, purgedBelow, cleanOffset, ...ref }): Promise<Answer> => {
    const log = replicas.find(ref)?.log;
    // Records whose tombstones the borrower has already removed would bring deleted keys back.
    if (!log || (offset < purgedBelow && log.marks.cleanOffset < purgedBelow)) return { kind: "later" };
    // And so would passing off as complete a range that has lost tombstones which the borrower has yet to apply.
    const mayLackTombstones = offset < log.marks.purgedBelow && cleanOffset < endOffset;
    if (log.startOffset > offset || log.endOffset < endOffset || mayLackTombstones) return { kind: "lacking" };
    try {
      const { bytes, nextOffset } = await copyBatches(log, offset, endOffset, GIFT_BYTES);
      if (bytes.length > 0) return { kind: "gift", bytes, nextOffset };
      const isCompactedAway = endOffset <= log.marks.sparseBelow && log.condition !== "damaged";
      return isCompactedAway ? { kind: "gift", bytes, nextOffset: endOffset } : { kind: "lacking" };
    } catch (error) {
      return { kind: error instanceof DamageError ? "lacking" : "later" };
    }
  });
}

/** While `isPatient`, a replica that might yet help but cannot now puts the repair off. */
export function donorFor({ metadata, peers, nodeId }: Services, partition: Partition, isPatient: boolean): Donor {
  const { id: { topicId, index }, log } = partition;
  return async (range) => {
    let mayHelpLater = false;
    for (const id of partition.state.replicas.filter((id) => id !== nodeId)) {
      const request = {
        topicId,
        index,
        ...range,
        purgedBelow: log.marks.purgedBelow,
        cleanOffset: log.marks.cleanOffset,
      };
      const answer = await peers.bulkLink(metadata.image.nodes.get(id)?.directoryId ?? "")
        .then((link) => link.call(askForBatches, request)).catch((): Answer => ({ kind: "later" }));
      let next = range.offset;
      // With the same epoch at an offset, two replicas have the same batch there.
      const isOurs = (batch: Uint8Array) => {
        const { baseOffset, nextOffset, leaderEpoch } = readBatchHeader(batch);
        const isPlaced = baseOffset >= next && nextOffset <= range.endOffset;
        next = nextOffset;
        return isPlaced && leaderEpoch === log.epochs.at(baseOffset) && hasValidCrc(batch);
      };
      if (answer.kind === "gift" && batchesIn(answer.bytes).every(isOurs)) return answer;
      mayHelpLater ||= answer.kind === "later";
    }
    if (mayHelpLater && isPatient) throw new PutOff();
    return undefined;
  };
}
