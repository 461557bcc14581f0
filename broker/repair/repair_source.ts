/** Both sides of the request by which a damaged replica gets batches from another, its repair source. */
import { InvariantError } from "../../host/invariant.ts";
import type { MemoryShare } from "../../host/memory_share.ts";
import { batchesIn, hasValidCrc, readBatchHeader } from "../../protocol/batch.ts";
import type { OffsetRange } from "../../storage/batch_walk.ts";
import { copyBatches, DamageError } from "../../storage/log_reader.ts";
import type { RepairSource } from "../../storage/repair.ts";
import { chunkBytesIn } from "../base/send_window.ts";
import * as is from "../base/shape.ts";
import type { Cluster } from "../cluster/call_node.ts";
import { TopicIdPartition } from "../metadata/commands.ts";
import { Postponed } from "../partitions/chores.ts";
import type { Partition } from "../partitions/partition.ts";
import type { Replicas } from "../partitions/replicas.ts";
import { method } from "../peers/link.ts";
import type { Peers } from "../peers/peers.ts";

/** The kind of answer that carries batches, as it is named on the wire. */
const BATCHES = "gift";

/** A range of offsets, and how far the requester has compacted. */
const Request = is.object({
  ...TopicIdPartition.fields,
  offset: is.natural,
  endOffset: is.natural,
  purgedBelow: is.natural,
  cleanOffset: is.natural,
  /** Set by a requester that is copying the whole log again: the source's purge id, which must not change meanwhile. */
  sincePurge: is.optional(is.string),
});
type Request = is.Infer<typeof Request>;

const Answer = is.kinds({
  lacking: {},
  later: {},
  purged: { purgedBelow: is.natural, purgeId: is.string },
  [BATCHES]: { bytes: is.bytes, nextOffset: is.natural },
});
type Answer = is.Infer<typeof Answer>;

const askForBatches = method("askForBatches", Request, Answer);

/** The only replica with the range may have removed tombstones from it. `source` gives its version of the whole log. */
export class TombstonesGone extends Error {
  constructor(readonly source: RepairSource, readonly purgedBelow: number) {
    super();
  }
}

/** Each node repairs one segment at a time, and so has at most one request here. */
export function serveAsRepairSource(peers: Peers, replicas: Replicas, share: MemoryShare): void {
  const maxBytes = chunkBytesIn(share);
  peers.handle(askForBatches, async (request): Promise<Answer> => {
    const { offset, endOffset } = request;
    const partition = replicas.find(request);
    if (!partition) return { kind: "later" };
    const { log } = partition;
    // The requester must not get back records whose tombstones or markers it has already removed.
    const neededCleanOffset = Math.max(request.purgedBelow, request.cleanOffset);
    if (offset < request.purgedBelow && log.marks.cleanOffset < neededCleanOffset) {
      partition.requestCompactionTo(neededCleanOffset);
      return { kind: "later" };
    }
    if (log.startOffset > offset || log.endOffset < endOffset) return { kind: "lacking" };
    share.take(maxBytes);
    try {
      const { bytes, nextOffset } = await copyBatches(log, offset, endOffset, maxBytes);
      // Deleted records would also come back if this range has lost tombstones that the requester has yet to apply.
      const { purgedBelow, purgeId, sparseBelow } = log.marks;
      const mayLackTombstones = request.sincePurge === undefined
        ? offset < purgedBelow && request.cleanOffset < endOffset
        : request.sincePurge !== purgeId;
      if (mayLackTombstones) return { kind: "purged", purgedBelow, purgeId };
      if (bytes.length > 0) return { kind: BATCHES, bytes, nextOffset };
      const isCompactedAway = endOffset <= sparseBelow && log.condition !== "damaged";
      return isCompactedAway ? { kind: BATCHES, bytes, nextOffset: endOffset } : { kind: "lacking" };
    } catch (error) {
      if (error instanceof InvariantError) throw error;
      return { kind: error instanceof DamageError ? "lacking" : "later" };
    } finally {
      share.release(maxBytes);
    }
  });
}

/** Asks each other replica in turn. If `mayWait`, throws rather than give up records that one might supply later. */
export function repairSourceFor(cluster: Cluster, partition: Partition, mayWait: boolean): RepairSource {
  return async (range) => {
    let obstacle: Error | undefined;
    for (const id of partition.state.replicas.filter((id) => id !== cluster.nodeId)) {
      const answer = await ask(cluster, partition, id, range);
      if (answer.kind === BATCHES) return answer;
      if (answer.kind === "later") obstacle ??= new Postponed();
      if (answer.kind === "purged") {
        obstacle = new TombstonesGone(singleSource(cluster, partition, id, answer.purgeId), answer.purgedBelow);
      }
    }
    if (obstacle && mayWait) throw obstacle;
    return undefined;
  };
}

function singleSource(cluster: Cluster, partition: Partition, nodeId: number, sincePurge: string): RepairSource {
  return async (range) => {
    const answer = await ask(cluster, partition, nodeId, { ...range, sincePurge });
    if (answer.kind !== BATCHES) throw new Postponed();
    return answer;
  };
}

async function ask(
  { metadata, peers }: Cluster,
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
  return answer.kind !== BATCHES || batchesIn(answer.bytes).every(isOurs) ? answer : { kind: "lacking" };
}
