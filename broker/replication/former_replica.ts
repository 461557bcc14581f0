/**
 * A node deletes its replica once the partition has moved to others. If they copied it from a leader that had gone back in
 * time, that replica may be the last to hold some committed records. So it is first compared with the leader's log.
 */
import { ErrorCode, KafkaError } from "../../protocol/errors.ts";
import { firstDifference } from "../../storage/leader_epochs.ts";
import type { StoredLog } from "../../storage/log_store.ts";
import * as is from "../base/shape.ts";
import type { Cluster } from "../cluster/call_node.ts";
import type { BrokerConfig } from "../config/mod.ts";
import { topicConfig } from "../metadata/config_layers.ts";
import { TopicIdPartition } from "../metadata/commands.ts";
import type { TopicState } from "../metadata/records.ts";
import { isInternalTopic } from "../metadata/topic_names.ts";
import type { Replicas } from "../partitions/replicas.ts";
import { method } from "../peers/link.ts";
import type { Peers } from "../peers/peers.ts";
import { isLossAccepted, type LossReporter, mayBeCommittedFrom, rescueTail } from "./committed_tail.ts";
import { LogHistory } from "./feed_messages.ts";

interface HandOverContext extends Cluster, LossReporter {
  readonly config: BrokerConfig;
}

const describeLog = method(
  "describeLog",
  is.object({ ...TopicIdPartition.fields, leaderEpoch: is.integer }),
  is.object({ ...LogHistory.fields, endOffset: is.natural, sparseBelow: is.natural }),
);

export function describeLogsToPeers(peers: Peers, replicas: Replicas): void {
  peers.handle(describeLog, ({ topicId, index, leaderEpoch }) => {
    const { startOffset, endOffset, epochs, marks } = replicas.leader({ id: topicId }, index, leaderEpoch).log;
    return { startOffset, endOffset, epochs: epochs.snapshot(), sparseBelow: marks.sparseBelow };
  });
}

/** Resolves once the leader has all that is committed in the log. Throws a `KafkaError` if it cannot be asked now. */
export async function handOverRecords(
  { config, metadata: { image }, nodeId, peers, problems }: HandOverContext,
  topic: TopicState,
  { index, log }: StoredLog,
): Promise<void> {
  const state = topic.partitions[index];
  if (isInternalTopic(topic.name) || topic.copy || isLossAccepted(image, state, log) || !mayBeCommittedFrom(log, 0)) {
    return;
  }
  const { endOffset, revision } = log;
  const leader = await peers.bulkLink(image.directoryOf(state.leader));
  const theirs = await leader.call(describeLog, { topicId: topic.id, index, leaderEpoch: state.leaderEpoch });
  if (log.endOffset !== endOffset || log.revision !== revision) {
    throw new KafkaError(ErrorCode.ReassignmentInProgress, "the log has changed meanwhile");
  }
  const shared = {
    offset: Math.max(log.startOffset, theirs.startOffset, log.marks.sparseBelow, theirs.sparseBelow),
    endOffset: Math.min(endOffset, theirs.endOffset),
  };
  const offset = firstDifference(log.epochs.snapshot(), theirs.epochs, shared) ?? shared.endOffset;
  if (!mayBeCommittedFrom(log, offset)) return;
  const id = { topicName: topic.name, topicId: topic.id, index };
  await rescueTail(
    { nodeId, problems },
    { id, log, config: topicConfig(config, image, nodeId, topic) },
    leader,
    offset,
  );
}
