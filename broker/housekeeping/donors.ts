/** Replicas lend each other the batches that one of them has lost to damage. */
import { batchesIn, hasValidCrc, readBatchHeader } from "../../protocol/batch.ts";
import { KafkaError } from "../../protocol/errors.ts";
import { concat } from "../../protocol/writer.ts";
import { Superseded } from "../../storage/log.ts";
import type { Donor, OffsetRange } from "../../storage/repair.ts";
import { method } from "../cluster/peers/link.ts";
import type { PartitionRef } from "../metadata/commands.ts";
import type { Partition } from "../replication/partition.ts";
import type { Services } from "../services.ts";

const GIFT_BYTES = 1024 * 1024;

type Answer = { kind: "lacking" } | { kind: "later" } | { kind: "gift"; bytes: Uint8Array; nextOffset: number };

const askForBatches = method<PartitionRef & OffsetRange & { purgedBelow: number }, Answer>("askForBatches");

export function lendBatches({ peers, replicas }: Services): void {
  peers.handle(askForBatches, async ({ offset, endOffset, purgedBelow, ...ref }): Promise<Answer> => {
    const log = replicas.find(ref)?.log;
    // Records whose tombstones the borrower has already removed would bring deleted keys back.
    if (!log || (offset < purgedBelow && log.marks.cleanOffset < purgedBelow)) return { kind: "later" };
    if (log.startOffset > offset || log.endOffset < endOffset) return { kind: "lacking" };
    const batches: Uint8Array[] = [];
    let length = 0;
    let nextOffset = offset;
    try {
      for await (const batch of log.batches(offset, endOffset)) {
        const header = readBatchHeader(batch);
        if (header.baseOffset !== nextOffset && !log.follows(header, nextOffset)) break;
        batches.push(batch);
        nextOffset = header.nextOffset;
        if ((length += batch.length) >= GIFT_BYTES) break;
      }
      // What remains of the range has been compacted away.
      if (length < GIFT_BYTES && endOffset <= log.marks.sparseBelow && log.condition !== "damaged") {
        nextOffset = endOffset;
      }
    } catch (error) {
      if (!(error instanceof KafkaError)) return { kind: "later" };
    }
    return nextOffset > offset ? { kind: "gift", bytes: concat(batches), nextOffset } : { kind: "lacking" };
  });
}

/** While `isPatient`, a replica that might yet help but cannot now puts the repair off, by throwing `Superseded`. */
export function donorFor({ metadata, peers, nodeId }: Services, partition: Partition, isPatient: boolean): Donor {
  const { id: { topicId, index }, log } = partition;
  return async (range) => {
    let mayHelpLater = false;
    for (const id of partition.state.replicas.filter((id) => id !== nodeId)) {
      const request = { topicId, index, ...range, purgedBelow: log.marks.purgedBelow };
      const answer = await peers.bulkLink(metadata.image.nodes.get(id)?.directoryId ?? "")
        .then((link) => link.call(askForBatches, request)).catch((): Answer => ({ kind: "later" }));
      // With the same epoch at an offset, two replicas have the same batch there.
      const isOurs = (batch: Uint8Array) => {
        const { baseOffset, leaderEpoch } = readBatchHeader(batch);
        return baseOffset >= range.offset && leaderEpoch === log.epochs.at(baseOffset) && hasValidCrc(batch);
      };
      if (answer.kind === "gift" && batchesIn(answer.bytes).every(isOurs)) return answer;
      mayHelpLater ||= answer.kind === "later";
    }
    if (mayHelpLater && isPatient) throw new Superseded();
    return undefined;
  };
}
