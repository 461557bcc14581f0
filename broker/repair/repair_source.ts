/** Replicas lend each other the batches that one of them has lost to damage. */
import { batchesIn, hasValidCrc, readBatchHeader } from "../../protocol/batch.ts";
import type { OffsetRange } from "../../storage/batch_walk.ts";
import { copyBatches, DamageError } from "../../storage/log_reader.ts";
import type { Donor } from "../../storage/repair.ts";
import * as is from "../base/shape.ts";
import { method } from "../peers/link.ts";
import { TopicIdPartition } from "../metadata/commands.ts";
import type { Partition } from "../partitions/partition.ts";
import type { Services } from "../services.ts";
import { PutOff } from "../partitions/chores.ts";

const GIFT_BYTES = 1024 * 1024;

/** A range of offsets, and how far the borrower has compacted. */
const Request = is.object({
  ...TopicIdPartition.fields,
  offset: is.natural,
  endOffset: is.natural,
  purgedBelow: is.natural,
  cleanOffset: is.natural,
  /** Set by a borrower that is taking all the earlier records too, as they are since that purge of the donor's. */
  sincePurge: is.optional(is.string),
});
type Request = is.Infer<typeof Request>;

const Answer = is.kinds({
  lacking: {},
  later: {},
  purged: { purgedBelow: is.natural, purgeId: is.string },
  gift: { bytes: is.bytes, nextOffset: is.natural },
});
type Answer = is.Infer<typeof Answer>;

const askForBatches = method("askForBatches", Request, Answer);

/** The only replica with the range may have removed tombstones from it. `donor` gives its version of the whole log. */
export class TombstonesGone extends Error {
  constructor(readonly donor: Donor, readonly purgedBelow: number) {
    super();
  }
}

export function lendBatches({ peers, replicas }: Services): void {
  peers.handle(askForBatches, async (request): Promise<Answer> => {
    const { offset, endOffset } = request;
    const partition = replicas.find(request);
    if (!partition) return { kind: "later" };
    const { log } = partition;
    // The borrower must not get back records whose tombstones or markers it has already removed.
    const neededCleanOffset = Math.max(request.purgedBelow, request.cleanOffset);
    if (offset < request.purgedBelow && log.marks.cleanOffset < neededCleanOffset) {
      partition.awaitedCleanOffset = Math.min(neededCleanOffset, log.endOffset);
      return { kind: "later" };
    }
    if (log.startOffset > offset || log.endOffset < endOffset) return { kind: "lacking" };
    try {
      const { bytes, nextOffset } = await copyBatches(log, offset, endOffset, GIFT_BYTES);
      // And so would passing off as complete a range that has lost tombstones which the borrower has yet to apply.
      const { purgedBelow, purgeId, sparseBelow } = log.marks;
      const mayLackTombstones = request.sincePurge === undefined
        ? offset < purgedBelow && request.cleanOffset < endOffset
        : request.sincePurge !== purgeId;
      if (mayLackTombstones) return { kind: "purged", purgedBelow, purgeId };
      if (bytes.length > 0) return { kind: "gift", bytes, nextOffset };
      const isCompactedAway = endOffset <= sparseBelow && log.condition !== "damaged";
      return isCompactedAway ? { kind: "gift", bytes, nextOffset: endOffset } : { kind: "lacking" };
    } catch (error) {
      return { kind: error instanceof DamageError ? "lacking" : "later" };
    }
  });
}

/** While `isPatient`, a replica that might yet help but cannot now puts the repair off. */
export function donorFor(services: Services, partition: Partition, isPatient: boolean): Donor {
  return async (range) => {
    let obstacle: Error | undefined;
    for (const id of partition.state.replicas.filter((id) => id !== services.nodeId)) {
      const answer = await ask(services, partition, id, range);
      if (answer.kind === "gift") return answer;
      if (answer.kind === "later") obstacle ??= new PutOff();
      if (answer.kind === "purged") {
        obstacle = new TombstonesGone(soleDonor(services, partition, id, answer.purgeId), answer.purgedBelow);
      }
    }
    if (obstacle && isPatient) throw obstacle;
    return undefined;
  };
}

function soleDonor(services: Services, partition: Partition, nodeId: number, sincePurge: string): Donor {
  return async (range) => {
    const answer = await ask(services, partition, nodeId, { ...range, sincePurge });
    if (answer.kind !== "gift") throw new PutOff();
    return answer;
  };
}

async function ask(
  { metadata, peers }: Services,
  { id: { topicId, index }, log }: Partition,
  nodeId: number,
  range: OffsetRange & Pick<Request, "sincePurge">,
): Promise<Answer> {
  const { purgedBelow, cleanOffset } = log.marks;
  const answer = await peers.bulkLink(metadata.image.directoryOf(nodeId))
    .then((link) => link.call(askForBatches, { topicId, index, ...range, purgedBelow, cleanOffset }))
    .catch((): Answer => ({ kind: "later" }));
  let next = range.offset;
  // With the same epoch at an offset, two replicas have the same batch there.
  const isOurs = (batch: Uint8Array) => {
    const { baseOffset, nextOffset, leaderEpoch } = readBatchHeader(batch);
    const isPlaced = baseOffset >= next && nextOffset <= range.endOffset;
    next = nextOffset;
    return isPlaced && leaderEpoch === log.epochs.at(baseOffset) && hasValidCrc(batch);
  };
  return answer.kind !== "gift" || batchesIn(answer.bytes).every(isOurs) ? answer : { kind: "lacking" };
}
