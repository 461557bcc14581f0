import { setTimeout as sleep } from "node:timers/promises";
import type { ClusterStatus } from "../../broker/status/cluster_status.ts";
import type { NodeStatus } from "../../broker/status/cluster_view.ts";
import { type Address, StartupError } from "../../host/mod.ts";
import { quote } from "../../protocol/errors.ts";
import { print } from "../print.ts";
import { count } from "../wording.ts";
import { type NodeOptions, Nodes } from "./running_node.ts";

const POLL_INTERVAL_MS = 250;
/** Longer than a node waits for the controller, so that its own explanation comes first. */
const REQUEST_TIMEOUT_MS = 35_000;

export async function decommission(idText: string, options: NodeOptions): Promise<void> {
  if (!/^\d{1,10}$/.test(idText)) {
    throw new StartupError(
      `Cannot decommission ${quote(idText)}: give a node's id, as rivulet cluster status shows it`,
    );
  }
  const id = Number(idText);
  const nodes = await Nodes.of(options);
  const { origin, status: before } = await nodes.firstStatus();
  await nodes.ask(origin, "DELETE", `/cluster/nodes/${id}`, `decommission node ${id}`, REQUEST_TIMEOUT_MS);
  print(`Decommissioning node ${id}. The cluster carries on with this if you press Ctrl-C.`);

  // The node that was asked may be the one that goes, and then only the others can tell that it has.
  const origins = new Set([
    origin,
    ...nodes.origins,
    ...addressesOfOthers(before, id).flatMap((address) => nodes.originsBeside(address)),
  ]);
  for (const shown = new Set<string>();; await sleep(POLL_INTERVAL_MS)) {
    const status = await statusOfCluster(nodes, before.clusterId, origins);
    if (!status) {
      const cause = before.nodeId === id ? "it has stopped answering, as it does when it is done" : "no node answers";
      throw new StartupError(
        `Cannot follow node ${id} any further: ${cause}; run rivulet cluster status on another node`,
      );
    }
    const node = status.nodes.find((node) => node.id === id);
    if (!node) break;
    // A problem may be what holds the move up.
    for (const line of [progressOf(node), ...status.problems.map((problem) => `  Problem: ${problem}`)]) {
      if (!shown.has(line)) print(line);
      shown.add(line);
    }
  }
  print(`Node ${id} has left the cluster. To use its box again, run rivulet cluster reset-identity there.`);
}

function addressesOfOthers({ nodes }: ClusterStatus, leavingId: number): Address[] {
  return nodes.flatMap(({ id, host, port }) => id === leavingId || host === null ? [] : [{ host, port }]);
}

/** From the first node that answers for this cluster and has caught up with it far enough to know its own id. */
async function statusOfCluster(
  nodes: Nodes,
  clusterId: string | null,
  origins: Iterable<string>,
): Promise<ClusterStatus | undefined> {
  for (const origin of origins) {
    const status = await nodes.statusAt(origin).catch(() => undefined);
    if (status?.clusterId === clusterId && status.nodeId !== null) return status;
  }
  return undefined;
}

function progressOf({ id, replicas, isVoter }: NodeStatus): string {
  const held = [replicas > 0 && count(replicas, "replica"), isVoter && "a vote"].filter(Boolean);
  return held.length > 0 ? `Node ${id} still has ${held.join(" and ")}` : `Node ${id} has handed everything over`;
}
