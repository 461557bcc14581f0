import type { Membership } from "../../cluster/membership.ts";
import { type ClusterView, isServing } from "../cluster_view.ts";
import type { StatusContext } from "../context.ts";
import type { Exposition } from "./exposition.ts";

/** The whole cluster as this node sees it, so that what a dead node held is still reported. */
export function exposeCluster(out: Exposition, membership: Membership, view: ClusterView): void {
  const { metadata, peers } = membership;
  const { nodeId, nodes, partitionCount, partitions } = view;
  const isController = nodes.some(({ id, isController }) => isController && id === nodeId);
  out.gauge("rivulet_active_controller", "Whether this node is the controller.", isController);
  if (!metadata || nodes.length === 0) return;

  out.gauge(
    "rivulet_node_up",
    "Whether a node of the cluster serves, as seen from here.",
    nodes.map((node) => [{ node: node.id }, isServing(node)]),
  );
  out.gauge(
    "rivulet_peer_round_trip_seconds",
    "Of the last ping to another node.",
    [...metadata.image.nodes.values()].map(({ id, directoryId }) => {
      const peer = peers.get(directoryId);
      return [{ node: id }, peer && peer.roundTripMs / 1000];
    }),
  );
  out.gauge("rivulet_partitions", "Partitions in the cluster.", partitionCount);
  out.gauge(
    "rivulet_offline_partitions",
    "Partitions in the cluster that have no running leader.",
    partitions.filter(({ state }) => state === "offline").length,
  );
  out.gauge(
    "rivulet_under_min_isr_partitions",
    "Partitions in the cluster that have a leader, but refuse acks=all.",
    partitions.filter(({ state }) => state === "read-only").length,
  );
  out.gauge(
    "rivulet_under_replicated_partitions",
    "Partitions in the cluster with a replica that is down or behind, other than by a move.",
    partitions.filter(({ state, inSync, replicas }) => state !== "moving" && inSync.length < replicas.length).length,
  );
}

export function exposeReplication(
  out: Exposition,
  { replicas, meters: { counts } }: Pick<StatusContext, "replicas" | "meters">,
): void {
  const led = replicas.all().filter(({ isLeader }) => isLeader);
  const lags = new Map<number, number>();
  for (const partition of led) {
    for (const [node, lag] of partition.followerLags) lags.set(node, (lags.get(node) ?? 0) + lag);
  }
  out.gauge("rivulet_replicas", "Partitions that this node holds.", replicas.all().length);
  out.gauge("rivulet_leaders", "Partitions that this node leads.", led.length);
  out.counter("rivulet_isr_shrinks_total", "Replicas that left the ISR of a partition led here.", counts.isrShrinks);
  out.counter(
    "rivulet_isr_expansions_total",
    "Replicas that joined the ISR of a partition led here.",
    counts.isrExpansions,
  );
  out.counter("rivulet_replica_copied_bytes_total", "Copied from leaders to this node.", counts.copiedBytes);
  out.gauge(
    "rivulet_replica_lag_records",
    "What a follower has yet to store of the partitions led here.",
    Array.from(lags, ([node, lag]) => [{ node }, lag]),
  );
}
