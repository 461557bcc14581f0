/** The problems that follow from the state of the nodes and the partitions. */
import type { Problem } from "../base/problem.ts";
import type { Image } from "../metadata/image.ts";
import { senderOf } from "../metadata/uplink_scope.ts";
import { nameOf, type NodeStatus, type PartitionStatus } from "./cluster_view.ts";

const BRING_BACK = "Bring back the nodes that are down, and mend any disk that is full or offline";

export function nodeDown(node: NodeStatus): Problem {
  return {
    kind: "node-down",
    severity: "warning",
    nodeId: node.id,
    summary: `${nameOf(node)} is down`,
    effect: "The site has less to spare, and what only this node holds cannot be reached",
    nextStep:
      "Check its power, its network cable, its log and any other problem in this list; only if the box is dead, " +
      "start a blank one in its place",
  };
}

export function nodeWaiting(node: NodeStatus): Problem {
  return {
    kind: "node-waiting",
    severity: "warning",
    nodeId: node.id,
    summary: `${nameOf(node)} is running, but no controller has taken it in`,
    effect: "The site has less to spare, and what only this node holds cannot be reached",
    nextStep: "If this lasts, ask that node for its status, which says what it waits for",
  };
}

export function nodeSilent(node: NodeStatus): Problem {
  return {
    kind: "node-silent",
    severity: "warning",
    nodeId: node.id,
    summary: `${nameOf(node)} has not told its state in time`,
    effect: "Whether it has problems of its own is unknown",
    nextStep: "Ask again in a moment; if this lasts, check its load, its network and its log",
  };
}

/** Returns the most serious problems first. */
export function partitionProblems(partitions: readonly PartitionStatus[], hasController: boolean): Problem[] {
  const inState = (wanted: PartitionStatus["state"]) => partitions.filter(({ state }) => state === wanted);
  const offline = {
    kind: "partitions-offline",
    severity: "critical",
    effect: "Their records can be neither written nor read",
  } as const;
  const withReplicaAtHand = inState("offline").filter(({ inSync }) => inSync.length > 0);
  return [
    ...about(inState("offline").filter(({ inSync }) => inSync.length === 0), {
      ...offline,
      summary: "offline until a node that holds all their records returns",
      nextStep: BRING_BACK,
    }),
    ...about(withReplicaAtHand, {
      ...offline,
      summary: hasController
        ? "offline until a new leader is chosen"
        : "offline, as no new leader can be chosen without a majority of the voters",
      nextStep: hasController ? "Wait a moment, and bring back any node that is down" : BRING_BACK,
    }),
    ...about(inState("read-only"), {
      kind: "partitions-read-only",
      severity: "critical",
      summary: "refusing acks=all, with fewer replicas in sync than min.insync.replicas",
      effect: "Their records can be read, but new ones are refused",
      nextStep: BRING_BACK,
    }),
    ...about(inState("under-replicated"), {
      kind: "under-replicated",
      severity: "warning",
      summary: "under-replicated",
      effect: "They work, but their new records have fewer copies than they should",
      nextStep: "Mend any other problem; a node that has just returned catches up by itself",
    }),
  ];
}

/** The uplink's other conditions come from the node that forwards. */
export function uplinkWithoutSender(image: Image): Problem[] {
  if (senderOf(image) || !image.nodes.values().some(({ uplink }) => uplink)) return [];
  return [{
    kind: "uplink-down",
    severity: "warning",
    summary: "The uplink is down, as no node that has its settings is running",
    effect: "Records are kept here, and do not reach the remote cluster for now",
    nextStep: "Bring back such a node",
  }];
}

function about(partitions: readonly PartitionStatus[], problem: Problem): Problem[] {
  if (partitions.length === 0) return [];
  const { topic } = partitions[0];
  return [{
    ...problem,
    topic: partitions.every((partition) => partition.topic === topic) ? topic : undefined,
    summary: `${partitions.length} partition(s) ${problem.summary}`,
  }];
}
