/** What every node does for the one that takes a backup. */
import { forEachConcurrently } from "../../host/async.ts";
import type { Host } from "../../host/mod.ts";
import { ErrorCode, KafkaError } from "../../protocol/errors.ts";
import type { Log } from "../../storage/log.ts";
import { PAGE_PRODUCERS } from "../../storage/producers.ts";
import * as is from "../base/shape.ts";
import type { Cluster } from "../cluster/call_node.ts";
import type { TransactionCoordinator } from "../coordinators/transactions/coordinator.ts";
import { TopicIdPartition } from "../metadata/commands.ts";
import { confirmLogEnd } from "../partitions/leader_check.ts";
import type { Partition } from "../partitions/partition.ts";
import type { Replicas } from "../partitions/replicas.ts";
import { method } from "../peers/link.ts";
import { Producer } from "../replication/feed_messages.ts";
import { LogRange } from "./manifest.ts";

/** Of one read, unless a single batch is larger. */
const PIECE_BYTES = 1024 * 1024;
const CONCURRENT_CHECKS = 64;

/** A log's range, and what tells later whether a replica still has those records as they were. */
const LogCut = is.object({
  ...TopicIdPartition.fields,
  ...LogRange.fields,
  /** Of the last record. */
  lastEpoch: is.integer,
  stableOffset: is.natural,
  /** Below this, no replica that has been read held a record that a tombstone replaces. */
  cleanOffset: is.natural,
});
export type LogCut = is.Infer<typeof LogCut>;

const CommitHold = is.object({ id: is.string, shard: is.natural });

/** A duration of 0 ends the hold. */
export const holdChores = method("holdChores", is.object({ id: is.string, durationMs: is.natural }), is.nothing);
export const holdCommits = method("holdCommits", CommitHold, is.nothing);
/** Is refused unless the hold has lasted until now. */
export const releaseCommits = method("releaseCommits", CommitHold, is.nothing);
export const cutLogs = method(
  "cutLogs",
  is.array(is.object({ ...TopicIdPartition.fields, leaderEpoch: is.integer })),
  is.array(LogCut),
);
export const readCut = method(
  "readCut",
  is.object({ cut: LogCut, offset: is.natural }),
  is.object({ bytes: is.bytes, nextOffset: is.natural, cleanOffset: is.natural }),
);

/** These two give a page of what a log remembers of the batches before the cut's start, and nothing after the last page. */
export const readCutKeys = method(
  "readCutKeys",
  is.object({ cut: LogCut, endOffset: is.natural }),
  is.object({ bytes: is.bytes }),
);
export const readCutProducers = method(
  "readCutProducers",
  is.object({ cut: LogCut, firstId: is.natural }),
  is.array(Producer),
);

interface Dependencies extends Cluster {
  readonly host: Host;
  readonly replicas: Replicas;
  readonly transactions: TransactionCoordinator;
}

export function serveBackupsToPeers(node: Dependencies): void {
  const { peers, replicas, transactions } = node;
  const check = async (outcome: ErrorCode | Promise<ErrorCode>) => {
    const errorCode = await outcome;
    if (errorCode) throw new KafkaError(errorCode, `Transactions did not come to rest (${ErrorCode[errorCode]})`);
  };
  peers.handle(holdChores, ({ id, durationMs }) => replicas.backupHolds.set(id, durationMs));
  peers.handle(holdCommits, ({ id, shard }) => check(transactions.withShard(shard, (it) => it.holdCommits(id), same)));
  peers.handle(
    releaseCommits,
    ({ id, shard }) => check(transactions.withShard(shard, (it) => it.releaseCommits(id), same)),
  );
  peers.handle(cutLogs, async (wanted) => {
    const partitions = wanted.map((it) => replicas.leader({ id: it.topicId }, it.index, it.leaderEpoch));
    const cuts = partitions.map(cutOf);
    await forEachConcurrently(partitions, CONCURRENT_CHECKS, (partition) => confirmLogEnd(node, partition));
    return cuts;
  });
  const leaderOf = (cut: LogCut) => {
    const partition = replicas.leader({ id: cut.topicId }, cut.index);
    if (!partition.isWatermarkCurrent) throw partition.notLeader();
    checkNothingLost(partition, cut);
    return partition;
  };
  peers.handle(readCutKeys, ({ cut, endOffset }) => ({ bytes: leaderOf(cut).log.requestKeys.pageBefore(endOffset) }));
  peers.handle(
    readCutProducers,
    ({ cut, firstId }) =>
      // A marker may be from after the cut, and no transaction outlasts a restore.
      leaderOf(cut).log.producers.snapshotBefore(cut.startOffset, firstId).filter(({ batches }) => batches.length > 0)
        .map((state) => ({ ...state, lastMarker: undefined })).take(PAGE_PRODUCERS).toArray(),
  );
  peers.handle(readCut, async ({ cut, offset }) => {
    const partition = leaderOf(cut);
    const cleanOffset = Math.min(cut.cleanOffset, cleanOffsetOf(partition.log));
    checkUnchanged(partition, cut, offset);
    const piece = await copyPiece(partition, offset, cut.endOffset);
    node.host.countGarbage(piece.bytes.length);
    checkUnchanged(partition, cut, offset);
    if (piece.nextOffset === offset) throw changed(partition, "was rewritten");
    return { ...piece, cleanOffset };
  });
}

/** Asks the index first how far to go, or each read would check one batch too many. */
async function copyPiece({ reader }: Partition, offset: number, endOffset: number) {
  const batches = await reader.readUnreplicated(offset, PIECE_BYTES);
  batches?.slice[Symbol.dispose]();
  const { nextOffset = endOffset, slice: { length } = { length: PIECE_BYTES } } = batches ?? {};
  return await reader.copy(offset, Math.min(nextOffset, endOffset), length);
}

function cutOf(partition: Partition): LogCut {
  if (!partition.isWatermarkCurrent) throw partition.notLeader();
  const { id: { topicId, index }, log, startOffset, stableOffset, highWatermark: endOffset } = partition;
  return {
    topicId,
    index,
    startOffset: Math.min(startOffset, endOffset),
    endOffset,
    sparseBelow: Math.min(log.marks.sparseBelow, endOffset),
    segmentBytes: log.settings.segmentBytes,
    sizeBytes: log.size,
    lastEpoch: log.epochs.at(endOffset - 1),
    stableOffset,
    cleanOffset: cleanOffsetOf(log),
  };
}

/** A hold on the chores does not outlast a restart or a full disk, and another replica may have got further before it. */
function checkUnchanged(partition: Partition, cut: LogCut, offset: number): void {
  const { log, log: { marks } } = partition;
  if (offset < log.startOffset) throw changed(partition, "had records deleted");
  checkNothingLost(partition, cut);
  // A record that is not in the backup, or not committed there, may have replaced one that should be.
  const isCompactedPastCut = marks.sparseBelow > Math.max(cut.stableOffset, cut.sparseBelow);
  // A record that has been read would come back to life without its tombstone.
  const lacksTombstones = offset > cut.startOffset && marks.purgedBelow > Math.max(offset, cut.cleanOffset);
  if (isCompactedPastCut || lacksTombstones) throw changed(partition, "was compacted");
}

function checkNothingLost(partition: Partition, { startOffset, endOffset, lastEpoch }: LogCut): void {
  const { log } = partition;
  // A log forgets the epochs of the records that it has removed.
  const hasOtherEnd = Math.max(startOffset, log.startOffset) < endOffset && log.epochs.at(endOffset - 1) !== lastEpoch;
  if (log.highWatermark < endOffset || hasOtherEnd) throw changed(partition, "lost records");
}

function cleanOffsetOf({ marks }: Log): number {
  return Math.max(marks.cleanOffset, marks.purgedBelow);
}

function changed({ name }: Partition, how: string): KafkaError {
  return new KafkaError(ErrorCode.OffsetOutOfRange, `${name} ${how} before the backup had all of it; take another`);
}

function same(errorCode: ErrorCode): ErrorCode {
  return errorCode;
}
