/**
 * Every leader has all that was committed, unless its disk has gone back in time or lost what it had synced. So a
 * follower that is told to cut records which it knows to be committed does not take the leader's word for it.
 */
import { sleep } from "../../host/async.ts";
import type { Log } from "../../storage/log.ts";
import type { Link } from "../peers/link.ts";
import type { Image } from "../metadata/image.ts";
import type { PartitionState } from "../metadata/records.ts";
import { isInternalTopic } from "../metadata/topic_names.ts";
import type { Services } from "../services.ts";
import type { Partition } from "../partitions/partition.ts";
import { sendRescued } from "./rescue.ts";

/** Long enough for the node's other partitions to have compared their logs. */
const COMPARISON_MS = 1000;

/** The offset from which each log's rescue has been reported. One that fails is tried again every second. */
const reportedOffsets = new WeakMap<Log, number>();

/** Where each log ended when this node learned that the cluster has two histories, until a leader has compared it. */
const endsAtMerge = new WeakMap<Log, number>();

/** A power cut makes a replica forget its last commits. Once a leader is known to lack some, any record may be one. */
export function presumeCommitted(log: Log): void {
  endsAtMerge.set(log, log.endOffset);
}

/** For a log that agrees with its leader's, so that the high watermark tells again what is committed. */
export function endPresumption(log: Log): void {
  endsAtMerge.delete(log);
}

export function mayBeCommittedFrom(log: Log, offset: number): boolean {
  // While a log is being cut, its high watermark may be past its end.
  const committedOffset = Math.min(Math.max(log.highWatermark, endsAtMerge.get(log) ?? 0), log.endOffset);
  return Math.max(offset, log.startOffset) < committedOffset;
}

interface Cut {
  readonly leader: Link;
  readonly offset: number;
  /** Whether the leader has records of its own from there on. */
  readonly isLeaderLonger: boolean;
}

/** Resolves with true if the records may go or are safe elsewhere, and with false if the leader has been asked to give way. */
export async function mayCut(
  { host, metadata, nodeId, problems }: Pick<Services, "host" | "metadata" | "nodeId" | "problems">,
  partition: Partition,
  { leader, offset, isLeaderLonger }: Cut,
  signal: AbortSignal,
): Promise<boolean> {
  const { id: { topicName, topicId, index }, log, state } = partition;
  if (mayGiveUp(metadata.image, state, log)) return true;

  const isCommitted = mayBeCommittedFrom(log, offset);
  const replaceLeader = async () => {
    const cut = { offset, epoch: log.epochs.at(offset - 1), isCommitted };
    await metadata.submit({
      kind: "replaceShortLeader",
      topicId,
      index,
      partitionEpoch: state.partitionEpoch,
      nodeId,
      ...cut,
    });
    return false;
  };
  // A power cut can make a member forget the last commits. Had it been there for the election, its longer log would have won.
  if (!isCommitted) return isLeaderLonger || !state.doubted?.[nodeId] || await replaceLeader();

  // Where records have moved, a group's offset from this history would skip those of the other.
  const isInternal = isInternalTopic(topicName);
  if (isInternal) await sleep(host.clock, COMPARISON_MS, signal);
  if (signal.aborted) return false;
  const haveRecordsMoved = metadata.image.losses.open.some(({ kind, topic }) => kind === "diverged-history" && topic);
  // With this node in its ISR, the leader can have committed nothing of its own.
  const isLeaderShort = !isLeaderLonger || state.isr.includes(nodeId);
  if (isLeaderShort && !(isInternal && haveRecordsMoved)) return await replaceLeader();

  await rescueTail({ nodeId, problems }, partition, leader, offset);
  return true;
}

/** An unclean election has chosen to give records up. It leaves a gap, though not in a cluster of version 1. */
export function mayGiveUp({ version }: Image, { gapEndOffset = 0 }: PartitionState, log: Log): boolean {
  return version < 2 || log.endOffset < gapEndOffset;
}

/** Reports that the partition has two histories, and has the leader append this one's records from `offset` on. */
export async function rescueTail(
  { nodeId, problems }: Pick<Services, "nodeId" | "problems">,
  { id: { topicName, topicId, index }, log, config }: Pick<Partition, "id" | "log" | "config">,
  leader: Link,
  offset: number,
): Promise<void> {
  const isInternal = isInternalTopic(topicName);
  const cause =
    `${topicName}-${index} has two histories from offset ${offset}, as after a node is restored from an earlier copy`;
  const outcome = isInternal
    ? `what node ${nodeId} had of it is given up, so groups may read records again`
    : `the records that only node ${nodeId} had are added to its end, at new offsets`;
  const report = { topic: topicName, partition: index, records: null, summary: `${cause}; ${outcome}` };
  if (reportedOffsets.get(log) !== offset) await problems.reportLoss({ kind: "diverged-history", ...report });
  reportedOffsets.set(log, offset);
  const isCompacted = config["cleanup.policy"].includes("compact");
  if (!isInternal) await sendRescued(leader, log, { topicId, index, offset, isCompacted });
  reportedOffsets.delete(log);
}
