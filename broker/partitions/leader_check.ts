/**
 * A leader that was paused or cut off may not know that it has been replaced. Its log then ends too early, and it would
 * tell a consumer to reset its position or a producer that its sequence is wrong. So it asks before it says either: a
 * successor can only have come from its ISR.
 */
import * as is from "../base/shape.ts";
import type { Cluster } from "../cluster/call_node.ts";
import { method } from "../peers/link.ts";
import { TopicIdPartition } from "../metadata/commands.ts";
import type { Partition } from "./partition.ts";

const askEpoch = method("askEpoch", TopicIdPartition, is.object({ leaderEpoch: is.integer }));

export function answerAboutEpochs({ metadata, peers }: Cluster): void {
  peers.handle(askEpoch, (ref) => ({ leaderEpoch: metadata.image.partition(ref)?.leaderEpoch ?? -1 }));
}

export async function isLeadershipUnconfirmed(
  { metadata, peers, nodeId }: Cluster,
  partition: Partition,
): Promise<boolean> {
  const { id: { topicId, index }, leaderEpoch, state, isrProposal } = partition;
  const ids = [...state.isr, ...isrProposal?.add.map((added) => added.nodeId) ?? []];
  const successors = ids.flatMap((id) => metadata.image.nodes.get(id) ?? []).filter(({ id }) => id !== nodeId);
  const mayHaveSucceeded = await Promise.all(successors.map(async ({ directoryId, status }) => {
    const answer = await peers.get(directoryId)?.link.call(askEpoch, { topicId, index }).catch(() => undefined);
    return answer ? answer.leaderEpoch > leaderEpoch : status !== "fenced";
  }));
  return mayHaveSucceeded.includes(true) || partition.leaderEpoch !== leaderEpoch;
}

/**
 * Whether the log may end too early. Besides having been replaced, the leader may have been restored from a backup, which
 * it finds out only when the other members of its ISR compare their logs with its own.
 */
export async function isLogEndUnconfirmed(cluster: Cluster, partition: Partition): Promise<boolean> {
  const compared = new Set([cluster.nodeId, ...partition.followerLags.map(([nodeId]) => nodeId)]);
  return !partition.state.isr.every((id) => compared.has(id)) || await isLeadershipUnconfirmed(cluster, partition);
}

/** Call before telling a reader that its position is not in the log. Throws NotLeaderOrFollower if the log may be at fault. */
export async function confirmLogEnd(cluster: Cluster, partition: Partition): Promise<void> {
  if (await isLogEndUnconfirmed(cluster, partition)) throw partition.notLeader();
}
