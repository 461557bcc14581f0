/** Why a node does not serve, in words for its operator. Each `awaited` function completes "Waiting for ...". */
import { errnoOf, formatAddress, messageOf } from "../../host/mod.ts";
import type { DataDirectory } from "../../storage/data_directory.ts";
import type { BrokerConfig } from "../config/mod.ts";
import type { Image } from "../metadata/image.ts";
import type { NodeState } from "../metadata/records.ts";
import type { Peers } from "./peers/peers.ts";
import type { Quorum } from "./raft/quorum.ts";

export function awaitedController(
  { identity: { clusterName }, path }: DataDirectory,
  config: BrokerConfig,
  peers: Peers,
  quorum: Quorum,
): string {
  const givenName = config.cluster?.name;
  if (givenName !== undefined && givenName !== clusterName) {
    return `a controller of cluster ${givenName}, but ${path} belongs to cluster ${clusterName}; ` +
      `pass --cluster ${clusterName} or, to rename the cluster, give every node the new name`;
  }
  const count = quorum.raft.log.voters.length;
  const remedy = "gone for good or wiped, run rivulet cluster recover on the survivor with the most data";
  // A blank node learns who votes only from a controller.
  if (count === 0) return `a controller, which no node that answers has; if most voters are ${remedy}`;
  const absent = quorum.absentVoters.map(peers.nameOf).join(" or ");
  if (!absent) return "a controller";
  if (count === 1) return `a controller; nothing is heard from the only voter, ${absent}; if it is ${remedy}`;
  const need = `a controller, which needs ${(count >> 1) + 1} of ${count} voters; nothing is heard from ${absent}`;
  return quorum.hearsMajority ? need : `${need}; if they are ${remedy}`;
}

/** `obstacle` is why the last attempt to register failed. */
export function awaitedAdmission(
  { awaitedNodes, nodes }: Image,
  node: NodeState | undefined,
  obstacle: string | undefined,
): string | undefined {
  if (node?.status === "stopping") return undefined;
  if (node?.status !== "active") return `the controller to take this node in${obstacle ? `: ${obstacle}` : ""}`;
  if (awaitedNodes === 0) return undefined;
  return `${Math.max(awaitedNodes - nodes.size, 0)} more of the ${awaitedNodes} nodes of the new cluster`;
}

export function awaitedWrite({ path }: DataDirectory, error: unknown): string {
  return ["ENOSPC", "EDQUOT"].includes(errnoOf(error) ?? "")
    ? `room on the disk of ${path}, which is full; free some, and the node carries on by itself`
    : `a write to ${path} to succeed: ${messageOf(error)}`;
}

/** One sentence for each node that has this cluster's name and secret, but another cluster id. */
export function rivalClusters(
  { identity: { clusterId } }: DataDirectory,
  config: BrokerConfig,
  peers: Peers,
): string[] {
  const rivals = peers.all().filter(({ standing }) =>
    clusterId && standing.clusterId && standing.clusterId !== clusterId
  );
  return rivals.map(({ address }) =>
    `Two separate clusters are named ${config.cluster?.name}: ` +
    `the node at ${formatAddress(address)} is in the other, and they will not merge; ` +
    "rename one with --cluster, or run rivulet cluster reset-identity on the nodes whose data can go"
  );
}
