/** Why a node does not serve, in words for its operator. */
import { errnoOf, formatAddress, messageOf } from "../../host/mod.ts";
import type { DataDirectory } from "../../storage/data_directory.ts";
import type { Problem } from "../base/problem.ts";
import type { BrokerConfig } from "../config/mod.ts";
import type { Image } from "../metadata/image.ts";
import type { NodeState } from "../metadata/records.ts";
import type { Peers } from "../peers/peers.ts";
import type { Quorum } from "./quorum.ts";

export interface Wait {
  /** Completes "Waiting for ...". */
  readonly awaited: string;
  readonly nextStep: string;
  readonly isForOtherNodes?: boolean;
}

export const AWAITED_MERGE: Wait = {
  awaited: "the controller to merge metadata that it lacks, as it does after a node is restored from an earlier copy",
  nextStep: "Wait a moment; if this lasts, start the nodes that are down, since most voters must take part",
};

/** `lastResort` is for nodes that never return, and can cost data. */
export function awaitedNodes(awaited: string, lastResort?: string): Wait {
  const check = "Start the other nodes or, if they run, check that the network reaches them by name and address";
  return { awaited, nextStep: lastResort ? `${check}; ${lastResort}` : check, isForOtherNodes: true };
}

/**
 * While a node is being turned away, or is in another cluster, those that seem to be gone may well be running. That
 * `obstacle` is then what to mend, and no last resort is offered.
 */
export function notReady({ awaited, nextStep, isForOtherNodes }: Wait, obstacle?: Problem): Problem {
  const cause = isForOtherNodes ? obstacle : undefined;
  return {
    kind: "not-ready",
    severity: "critical",
    summary: `Waiting for ${awaited}${cause ? `. ${cause.summary}` : ""}`,
    effect: "This node takes no records until then",
    nextStep: cause?.nextStep ?? nextStep,
  };
}

export function awaitedController(
  { identity: { clusterName }, path }: DataDirectory,
  config: BrokerConfig,
  peers: Peers,
  quorum: Quorum,
): Wait {
  const givenName = config.cluster?.name;
  if (givenName !== undefined && givenName !== clusterName) {
    return {
      awaited: `a controller of cluster ${givenName}, but ${path} belongs to cluster ${clusterName}`,
      nextStep: `Pass --cluster ${clusterName} or, to rename the cluster, give every node the new name`,
    };
  }
  const count = quorum.raft.log.voters.length;
  const recover =
    "only if most voters are gone for good or wiped, run rivulet cluster recover on the survivor with the most data";
  // A blank node learns who votes only from a controller.
  if (count === 0) return awaitedNodes("a controller, which no node that answers has", recover);
  const absent = quorum.absentVoters.map(peers.nameOf).join(" or ");
  if (!absent) return { awaited: "a controller", nextStep: "Wait a moment for the election" };
  const restored = quorum.restoredVoters.map(peers.nameOf).join(" and ");
  if (restored && !quorum.hearsMajority) {
    const cause = `${restored} has been restored from an earlier copy, and has no vote until it is brought up to date`;
    return awaitedNodes(`a controller; ${cause}, and nothing is heard from ${absent}`, recover);
  }
  const distrusting = distrustingVoters(peers, quorum);
  if (distrusting.length > 0 && distrusting.length + quorum.absentVoters.length >= count / 2) {
    return awaitedNodes(
      `a controller; since a restore from an earlier copy, this node and ${
        distrusting.map(peers.nameOf).join(" and ")
      } ` +
        `hold different metadata, which they cannot reconcile while nothing is heard from ${absent}`,
      "only if those are gone for good, run rivulet cluster recover on the survivor with the most data, " +
        "which gives up the records that only the others hold",
    );
  }
  if (count === 1) return awaitedNodes(`a controller; nothing is heard from the only voter, ${absent}`, recover);
  const awaited = `a controller, which needs ${(count >> 1) + 1} of ${count} voters; nothing is heard from ${absent}`;
  return quorum.hearsMajority
    ? { awaited, nextStep: "Wait a moment for the election; if this lasts, start the nodes that are down" }
    : awaitedNodes(awaited, recover);
}

/** The voters that answer, but that this node distrusts or that distrust it. */
function distrustingVoters(peers: Peers, { raft: { self, log }, distrustedVoters }: Quorum): string[] {
  return log.voters.filter((id) => distrustedVoters.includes(id) || peers.get(id)?.standing.distrusts?.includes(self));
}

/** `obstacle` is why the last attempt to register failed. */
export function awaitedAdmission(
  { awaitedNodes: expected, nodes }: Image,
  node: NodeState | undefined,
  obstacle: string | undefined,
): Wait | undefined {
  if (node?.status === "stopping") return undefined;
  if (node?.status !== "active") {
    return {
      awaited: `the controller to take this node in${obstacle ? `: ${obstacle}` : ""}`,
      nextStep: "Wait a moment; if this lasts, check that the other nodes can reach this one's peer port",
    };
  }
  if (expected === 0) return undefined;
  return awaitedNodes(`${Math.max(expected - nodes.size, 0)} more of the ${expected} nodes of the new cluster`);
}

export function awaitedWrite({ path }: DataDirectory, error: unknown): Wait {
  return ["ENOSPC", "EDQUOT"].includes(errnoOf(error) ?? "")
    ? {
      awaited: `room on the disk of ${path}, which is full`,
      nextStep: "Free some, and the node carries on by itself",
    }
    : { awaited: `a write to ${path} to succeed: ${messageOf(error)}`, nextStep: "Mend that cause" };
}

/** One for each node that has this cluster's name and secret, but another cluster id. */
export function rivalClusters(
  { identity: { clusterId } }: DataDirectory,
  config: BrokerConfig,
  peers: Peers,
): Problem[] {
  const rivals = peers.all().filter(({ standing }) =>
    clusterId && standing.clusterId && standing.clusterId !== clusterId
  );
  return rivals.map(({ address }) => ({
    kind: "rival-cluster",
    severity: "critical",
    summary: `Two separate clusters are named ${config.cluster?.name}: ` +
      `the node at ${formatAddress(address)} is in the other, and they will not merge`,
    effect: "Records that are written to one cannot be read from the other",
    nextStep: "Rename one with --cluster, or run rivulet cluster reset-identity on the nodes whose data can go",
  }));
}
