import type { LogStore } from "../../storage/log_store.ts";
import type { Problem } from "../base/problem.ts";
import type { Metadata } from "../cluster/metadata.ts";
import { SLOW_SYNC_MS } from "./replica_health.ts";
import type { Replicas } from "./replicas.ts";

interface Observed {
  readonly nodeId: number;
  readonly logs: LogStore;
  readonly metadata: Metadata;
  readonly replicas: Replicas;
}

/** What this node sees of slow disks, cut links, replicas that have stalled and clients that know more than it does. */
export function replicaConditions(observed: Observed): Problem[] {
  const { metadata, replicas } = observed;
  // Without a controller, it may be this node's metadata that is behind.
  const clientsAhead = metadata.controller ? replicas.clientsAhead.conditions(replicas.all()) : [];
  return [...slowDisks(observed), ...cutLinks(observed), ...stalledReplicas(observed), ...clientsAhead];
}

function slowDisks({ logs, nodeId, replicas }: Observed): Problem[] {
  return logs.volumes.filter(({ syncTimer }) => syncTimer.slowestMs >= SLOW_SYNC_MS).map(({ path, syncTimer }) => {
    const leftOut = replicas.all().filter(({ state }) => !state.isr.includes(nodeId)).length;
    return {
      kind: "slow-disk",
      severity: "warning",
      nodeId,
      summary: `Node ${nodeId} takes ${Math.floor(syncTimer.slowestMs / 1000)} s to sync its disk at ${path}`,
      effect: leftOut > 0
        ? `${leftOut} partition(s) go on without this node, with one copy fewer, until its disk is quick again`
        : "Writes that are stored there take that long",
      nextStep: "See whether another program keeps that disk busy; if none does, replace the disk",
    };
  });
}

/**
 * Only a controller's word shows that the other node is running, and one that has lost its majority keeps its office for some
 * seconds. So a node that reaches no majority says nothing; if the others do run, they report the same links.
 */
function cutLinks({ metadata, nodeId, replicas: { health } }: Observed): Problem[] {
  const { image, image: { voters } } = metadata;
  const reached = image.nodes.values().filter((node) =>
    voters.includes(node.directoryId) && health.isReachable(node.id)
  );
  if (!metadata.controller || 2 * [...reached].length <= voters.length) return [];
  const unreached = [...image.nodes.values()]
    .filter(({ id, status }) => status === "active" && health.isCutOff(id));
  return unreached.map(({ id }) => ({
    kind: "link-cut",
    severity: "warning",
    nodeId,
    summary: `Node ${nodeId} cannot reach node ${id}, although both are running`,
    effect: "A partition that one of them leads goes on without the other, with one copy fewer",
    nextStep: "Check the cables, switches and firewalls between the two, for the peer port in both directions",
  }));
}

function stalledReplicas({ nodeId, replicas }: Observed): Problem[] {
  // A node whose disk is to blame says so itself.
  const stalled = replicas.all().flatMap(({ stalledFollowers }) => stalledFollowers)
    .filter((id) => replicas.health.syncMs(id) < SLOW_SYNC_MS);
  return Array.from(Map.groupBy(stalled, (id) => id), ([id, { length }]) => ({
    kind: "slow-replica",
    severity: "warning",
    nodeId: id,
    summary: `Node ${id} has stalled in copying ${length} partition(s) from node ${nodeId}`,
    effect: "They go on without it, with one copy fewer, until it keeps up again",
    nextStep: `Check the load and the disk of node ${id}, and the network between the two`,
  }));
}
