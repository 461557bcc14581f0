import { WakeableSleep } from "../../host/async.ts";
import { ignoreRefusal } from "../../protocol/errors.ts";
import type { DiskSpace } from "../../storage/disk_space.ts";
import { topicSetting } from "../metadata/config_layers.ts";
import type { TopicIdPartition } from "../metadata/commands.ts";
import { minIsrOf } from "../metadata/min_isr.ts";
import type { PartitionState } from "../metadata/records.ts";
import type { ChoreContext } from "../partitions/chores.ts";

export interface StandDownContext extends ChoreContext {
  readonly space: DiskSpace;
}

const REVIEW_INTERVAL_MS = 500;
/** A request that waited long for a controller would arrive after its reason had passed. */
const SUBMIT_TIMEOUT_MS = 2000;

/**
 * A node whose disk is full or slow, or that is cut off from its followers, still answers the controller's pings. So it
 * has to say itself that others should carry its partitions.
 */
export async function standDownWhenUnfit(context: StandDownContext, signal: AbortSignal): Promise<void> {
  const { host, config, metadata, nodeId, peers, space } = context;
  for (const pause = new WakeableSleep(host.clock, signal); config.cluster && await pause.sleep(REVIEW_INTERVAL_MS);) {
    const partitions = partitionsToLeave(context);
    peers.reportFull(space.refusals.length > 0);
    if (partitions.length === 0) continue;
    await metadata.submit({ kind: "standDown", nodeId, incarnation: peers.incarnation, partitions }, SUBMIT_TIMEOUT_MS)
      .catch(ignoreRefusal);
  }
}

/** Goes by the metadata, since a slow disk may not have opened a new partition yet. */
function partitionsToLeave(context: StandDownContext): TopicIdPartition[] {
  const { config, metadata: { image }, nodeId, peers, replicas: { health } } = context;
  const hasTrouble = peers.isFull || health.syncMs(nodeId) >= health.maxStallMs ||
    image.nodes.keys().some((id) => health.isCutOff(id));
  if (!hasTrouble) return [];
  return [...image.topics.values()].flatMap((topic) => {
    const configuredMinIsr = topicSetting("min.insync.replicas", config, image, nodeId, topic);
    return topic.partitions.flatMap((state, index) => {
      const ref = { topicId: topic.id, index };
      const minIsr = minIsrOf(state, configuredMinIsr);
      if (!state.isr.includes(nodeId) || state.isr.length <= minIsr) return [];
      return lacksRoom(context, ref, state, minIsr) || isUnfitLeader(context, ref, state, minIsr) ? [ref] : [];
    });
  });
}

function lacksRoom(context: StandDownContext, ref: TopicIdPartition, { isr }: PartitionState, minIsr: number): boolean {
  const { metadata, peers, replicas } = context;
  // Only once the leaders have heard that this node is full, or they would take it straight back.
  if (!peers.isFull || !replicas.find(ref)?.isOutOfRoom) return false;
  // Where all are full, leaving would gain nothing and cost a replica.
  return isr.filter((id) => peers.get(metadata.image.directoryOf(id))?.standing.isFull === false).length >= minIsr;
}

/** Only a leader has to ask, since a follower that is slow or cut off is removed by its leader. */
function isUnfitLeader(
  context: StandDownContext,
  ref: TopicIdPartition,
  { isr, leader }: PartitionState,
  minIsr: number,
): boolean {
  const { metadata, nodeId, replicas, replicas: { health } } = context;
  if (leader !== nodeId) return false;
  if (isr.filter((id) => !health.isCutOff(id)).length < minIsr) return true;
  // A successor of protocol 1 would take this node straight back, unless it lacks records.
  const wouldStayOut = metadata.image.version >= 2 || (replicas.find(ref)?.log.syncWaitMs ?? 0) >= health.maxStallMs;
  return wouldStayOut && health.isTooSlowToStay(nodeId, isr, minIsr);
}
