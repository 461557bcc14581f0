/**
 * Every leader has all that was committed, unless its disk has gone back in time or lost what it had synced. So a
 * follower that is told to truncate records which it knows to be committed does not take the leader's word for it.
 */
import { sleep } from "../../host/async.ts";
import type { Clock } from "../../host/mod.ts";
import type { Log } from "../../storage/log.ts";
import type { Problems } from "../base/problems.ts";
import type { Metadata } from "../cluster/metadata.ts";
import type { Image } from "../metadata/image.ts";
import type { PartitionState } from "../metadata/records.ts";
import { isInternalTopic } from "../metadata/topic_names.ts";
import type { Partition } from "../partitions/partition.ts";
import type { Link } from "../peers/link.ts";
import type { KeyAudit } from "./key_audit.ts";
import { sendRescued } from "./rescue.ts";

/** Long enough for the node's other partitions to have compared their logs. */
const COMPARISON_MS = 1000;

/** The offset from which each log's rescue has been reported. One that fails is tried again every second. */
const reportedOffsets = new WeakMap<Log, number>();

/** Where each log ended when this node learned that the cluster has two histories, until a leader has compared it. */
const endsAtMerge = new WeakMap<Log, number>();

/**
 * Treats the whole log as committed. The stored high watermark may be stale after a power cut, which is harmless only as
 * long as every leader can be trusted to have what was committed.
 */
export function presumeCommitted(log: Log): void {
  endsAtMerge.set(log, log.endOffset);
}

/** For a log that agrees with its leader's, so that the high watermark tells again what is committed. */
export function endPresumption(log: Log): void {
  endsAtMerge.delete(log);
}

export function mayBeCommittedFrom(log: Log, offset: number): boolean {
  // While a log is being truncated, its high watermark may be past its end.
  const committedOffset = Math.min(Math.max(log.highWatermark, endsAtMerge.get(log) ?? 0), log.endOffset);
  const hasKeysOfRemovedRecords = log.requestKeys.rowsBetween(offset, log.startOffset).length > 0;
  return hasKeysOfRemovedRecords || Math.max(offset, log.startOffset) < committedOffset;
}

export interface LossReporter {
  readonly nodeId: number;
  readonly problems: Problems;
}

interface TruncationContext extends LossReporter {
  readonly host: { readonly clock: Clock };
  readonly metadata: Metadata;
  readonly keyAudit: KeyAudit;
}

interface Truncation {
  readonly leader: Link;
  readonly offset: number;
  /** Whether the leader has records of its own from there on. */
  readonly isLeaderLonger: boolean;
}

/** Resolves with true if the records may go or are safe elsewhere, and with false if the leader is to be replaced instead. */
export async function mayTruncate(
  { host, metadata, nodeId, problems, keyAudit }: TruncationContext,
  partition: Partition,
  { leader, offset, isLeaderLonger }: Truncation,
  signal: AbortSignal,
): Promise<boolean> {
  const { id: { topicName, topicId, index }, log, state } = partition;
  if (isLossAccepted(metadata.image, state, log)) return true;

  const isCommitted = mayBeCommittedFrom(log, offset);
  const replaceLeader = async () => {
    const divergence = { offset, epoch: log.epochs.at(offset - 1), isCommitted };
    if (log.requestKeys.firstFrom(offset)) await keyAudit.request();
    await metadata.submit({
      kind: "replaceShortLeader",
      topicId,
      index,
      partitionEpoch: state.partitionEpoch,
      nodeId,
      ...divergence,
    });
    return false;
  };
  // After a power cut, a member's high watermark may be stale. If its log is longer than the leader's, it would have won
  // the election had it been running, so it asks to lead now.
  if (!isCommitted) return isLeaderLonger || !state.doubted?.[nodeId] || await replaceLeader();

  // If a rescue has moved records of any topic to new offsets, the group offsets in this history would skip records of the
  // other. So an internal topic waits until that is known, and then gives its history up.
  const isInternal = isInternalTopic(topicName);
  if (isInternal) await sleep(host.clock, COMPARISON_MS, signal);
  if (signal.aborted) return false;
  const haveRecordsMoved = metadata.image.losses.open.some(({ kind, topic }) => kind === "diverged-history" && topic);
  // With this node in its ISR, the leader can have committed nothing of its own.
  const isLeaderShort = !isLeaderLonger || state.isr.includes(nodeId);
  if (isLeaderShort && !(isInternal && haveRecordsMoved)) return await replaceLeader();

  // A copy's records must keep their offsets, and its source still has them.
  if (!partition.isReadOnly) await rescueTail({ nodeId, problems }, partition, leader, offset);
  return true;
}

/** An unclean election has chosen to give records up. It leaves a gap, though not in a cluster of version 1. */
export function isLossAccepted({ version }: Image, { gapEndOffset = 0 }: PartitionState, log: Log): boolean {
  return version < 2 || log.endOffset < gapEndOffset;
}

/** Reports that the partition has two histories, and has the leader append this one's records from `offset` on. */
export async function rescueTail(
  { nodeId, problems }: LossReporter,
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
