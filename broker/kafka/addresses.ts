import type { Address } from "../../host/mod.ts";
import { isLoopback } from "../config/mod.ts";
import type { NodeState } from "../metadata/records.ts";
import type { Cluster } from "../cluster/call_node.ts";
import type { Session } from "./handler.ts";

/** Where this client should dial a broker, if that is live and has the listener that the client came in by. */
export function reachableAddress(cluster: Cluster, session: Session, nodeId: number): Address | undefined {
  const node = cluster.metadata.image.nodes.get(nodeId);
  return node && node.status !== "fenced" ? addressOf(cluster, session, node) : undefined;
}

export function reachableBrokers(
  cluster: Cluster,
  session: Session,
  { includeFencedBrokers } = { includeFencedBrokers: false },
): (Address & { nodeId: number; isFenced: boolean })[] {
  return [...cluster.metadata.image.nodes.values()].flatMap((node) => {
    const isFenced = node.status === "fenced";
    const address = (includeFencedBrokers || !isFenced) && addressOf(cluster, session, node);
    return address ? [{ nodeId: node.id, isFenced, ...address }] : [];
  });
}

/**
 * The broker that clients are told is the controller. Any broker takes admin requests, so this prefers the one that the
 * client has reached.
 */
export function adminBrokerId(cluster: Cluster, session: Session): number {
  const ids = reachableBrokers(cluster, session).map(({ nodeId }) => nodeId);
  return ids.includes(cluster.nodeId) ? cluster.nodeId : ids[0] ?? -1;
}

/**
 * A node that advertises no host is given the address at which it was last reached, so clients follow it when that
 * changes.
 */
function addressOf({ peers, nodeId }: Cluster, session: Session, node: NodeState): Address | undefined {
  const endpoint = node.endpoints.find(({ listener }) => listener === session.listener);
  if (!endpoint || node.isWitness) return undefined;
  if (endpoint.host !== null) return { host: endpoint.host, port: endpoint.port };
  const reached = node.id === nodeId ? session.localAddress : peers.book.addressOf(node.directoryId);
  // A node that this one reaches over loopback is on this machine.
  return reached && { host: isLoopback(reached.host) ? session.localAddress.host : reached.host, port: endpoint.port };
}
