/** The cluster as one node sees it, with the one list of problems that every surface shows. */
import { mergeLosses } from "../base/losses.ts";
import { lineOf, type Problem } from "../base/problem.ts";
import type { Membership } from "../cluster/membership.ts";
import type { BrokerConfig } from "../config/mod.ts";
import { topicConfig } from "../metadata/config_layers.ts";
import { Image, unrecordedLosses } from "../metadata/image.ts";
import { minIsrOf } from "../metadata/min_isr.ts";
import { type Endpoint, NO_LEADER, type NodeState } from "../metadata/records.ts";
import { askEveryNode, type NodeReport } from "./vitals.ts";
import type { Services } from "../services.ts";
import {
  nameOf,
  nodeDown,
  nodeSilent,
  nodeWaiting,
  partitionProblems,
  uplinkWithoutSender,
} from "./cluster_conditions.ts";
import { differences } from "./differences.ts";
import { problemOfLoss } from "../base/loss_problems.ts";
import type { Problems } from "../base/problems.ts";

/** What there is of a node at one moment. It has a status from the moment that its ports are open. */
export interface NodeParts {
  readonly config: BrokerConfig;
  readonly problems: Problems;
  readonly membership: Membership | undefined;
  readonly services: Services | undefined;
}

export interface NodeStatus {
  readonly id: number;
  readonly role: "broker" | "witness";
  readonly isVoter: boolean;
  readonly isController: boolean;
  /** One that is "waiting" runs, but serves nothing until a controller has taken it in. */
  readonly state: "up" | "stopping" | "waiting" | "down";
  readonly leaving: NodeState["leaving"] | null;
  /** Its first Kafka listener. Null where that is not known here, as for a node's own if it listens on every address. */
  readonly host: string | null;
  readonly port: number;
  readonly leaders: number;
  readonly replicas: number;
}

export interface PartitionStatus {
  readonly topic: string;
  readonly partition: number;
  readonly leader: number | null;
  readonly replicas: readonly number[];
  /** Those of the ISR that serve. */
  readonly inSync: readonly number[];
  readonly state: "offline" | "read-only" | "under-replicated" | "moving";
}

export interface ClusterStatus {
  /** Null for a broker that runs alone. */
  readonly name: string | null;
  readonly clusterId: string | null;
  /** The node that answered. */
  readonly nodeId: number | null;
  readonly nodes: readonly NodeStatus[];
  readonly partitionCount: number;
  /** Only those that are not fully replicated and at rest. */
  readonly partitions: readonly PartitionStatus[];
  /** What is wrong now, and what has been lost, with the critical ones first. */
  readonly problemDetails: readonly Problem[];
  /** The same, in one line each. */
  readonly problems: readonly string[];
  /** What would stop the site if it happened. */
  readonly risks: readonly string[];
  /** What `disk.full.policy=delete-oldest` has taken from the node that answered, since it started. */
  readonly dropped: { readonly records: number; readonly bytes: number };
}

/** Takes a second at most: whatever has not answered by then is a problem itself. */
export async function clusterStatus(parts: NodeParts): Promise<ClusterStatus> {
  const { services } = parts;
  if (!services) return localStatus(parts);
  const reports = await askEveryNode(services);
  const view = viewOf(parts);
  const silent = view.nodes.filter(({ id, state }) =>
    state === "up" && !reports.some(({ vitals }) => vitals.id === id)
  );
  const setups = new Map(reports.flatMap(({ vitals, setup }) => setup ? [[vitals.id, setup]] : []));
  const members = view.nodes.map(({ id }) => services.metadata.image.nodes.get(id)!);
  return statusOf(parts, view, reports.map(findingsIn), [
    ...silent.map(nodeSilent),
    ...differences(members, setups),
  ]);
}

/** What this node knows without asking another. */
export function localStatus(parts: NodeParts): ClusterStatus {
  const view = viewOf(parts);
  const { conditions, undelivered } = parts.problems;
  return statusOf(parts, view, [{ nodeId: view.nodeId ?? undefined, conditions, undelivered }], []);
}

type View = Omit<ClusterStatus, "problems" | "problemDetails">;
/** What one node has found out about itself. */
type Findings = Pick<Problems, "conditions" | "undelivered"> & { readonly nodeId?: number };

function findingsIn({ vitals, conditions, undelivered = [], diskProblems }: NodeReport): Findings {
  const ofOlderRelease = (summary: string): Problem => ({
    kind: "other",
    severity: "warning",
    summary,
    effect: "Unknown, since that node's release tells no more",
    nextStep: "See that node's log",
  });
  return {
    nodeId: vitals.id,
    conditions: [...conditions ?? diskProblems.map(ofOlderRelease)],
    undelivered: [...undelivered],
  };
}

function statusOf(
  parts: NodeParts,
  view: View,
  findings: readonly Findings[],
  further: readonly Problem[],
): ClusterStatus {
  const { config, membership } = parts;
  const image = membership?.metadata?.image ?? new Image();
  const foundBy = (nodeId: number | undefined, problem: Problem): Problem =>
    config.cluster && nodeId !== undefined
      ? { ...problem, nodeId, summary: `Node ${nodeId}: ${problem.summary}` }
      : { ...problem, nodeId };
  const losses = mergeLosses([
    ...image.losses.open,
    ...findings.flatMap(({ nodeId, undelivered }) => undelivered.flatMap((it) => unrecordedLosses(image, nodeId, it))),
  ]);
  const unready = readinessOf(parts);
  // The node that answers has already said what it waits for.
  const unreadyId = unready.length > 0 ? membership?.lastRegistered?.id : undefined;
  const absent = view.nodes.filter((node) => !isServing(node) && node.id !== unreadyId);
  const problems = [
    ...[...unready, ...membership?.faults ?? []].map((it) => ({ ...it, nodeId: view.nodeId ?? undefined })),
    ...findings.flatMap(({ nodeId, conditions }) =>
      conditions.map((it) => it.nodeId === undefined ? foundBy(nodeId, it) : it)
    ),
    ...absent.map((node) => node.state === "down" ? nodeDown(node) : nodeWaiting(node)),
    ...partitionProblems(view.partitions, membership?.hasController ?? false),
    ...uplinkWithoutSender(image),
    ...losses.map((loss) => foundBy(loss.nodeId, problemOfLoss(loss))),
    ...further,
  ].sort((a, b) => Number(b.severity === "critical") - Number(a.severity === "critical"));
  return { ...view, problems: problems.map(lineOf), problemDetails: problems };
}

/** Empty if the node takes writes. */
export function readinessOf({ membership, services, problems }: NodeParts): Problem[] {
  const unready = membership?.unready;
  if (unready) return [unready];
  if (services) return [];
  const obstacle = problems.conditions.find(({ kind }) => kind === "disk-not-mounted");
  return [{
    kind: "not-ready",
    severity: "critical",
    summary: obstacle ? `Waiting for its disk. ${obstacle.summary}` : "Starting or stopping",
    effect: "This node takes no records for now",
    nextStep: obstacle?.nextStep ?? "Try again shortly",
  }];
}

function viewOf({ config, membership, services }: NodeParts): View {
  const image = membership?.metadata?.image;
  const nodeId = membership?.node?.id ?? null;
  const nodes = image ? nodesOf(membership, image) : [];
  return {
    name: config.cluster?.name ?? null,
    clusterId: membership?.metadata?.clusterId ?? null,
    nodeId,
    nodes,
    partitionCount: image?.partitions().reduce((count) => count + 1, 0) ?? 0,
    partitions: image ? [...troubledPartitions(image, nodes, config, nodeId ?? -1)] : [],
    risks: nodes.length > 1 ? risksOf(nodes) : [],
    dropped: services?.space.dropped ?? { records: 0, bytes: 0 },
  };
}

function nodesOf(
  { metadata, peers, hasController, node: self, lastRegistered }: Membership,
  image: Image,
): NodeStatus[] {
  const partitions = [...image.partitions()];
  return [...image.nodes.values()].sort((a, b) => a.id - b.id).map((node) => {
    const { host, port }: Endpoint = node.endpoints[0];
    // Without a controller nobody is fenced, so this node's own ears count too.
    const isRunning = node === lastRegistered || peers.get(node.directoryId) !== undefined;
    const isWaiting = node.status === "fenced" || (node === lastRegistered && !self);
    return {
      id: node.id,
      role: node.isWitness ? "witness" : "broker",
      isVoter: image.voters.includes(node.directoryId),
      isController: hasController && node === metadata!.controller,
      state: !isRunning ? "down" : isWaiting ? "waiting" : node.status === "stopping" ? "stopping" : "up",
      leaving: node.leaving ?? null,
      host: host ?? (node === self ? null : peers.book.addressOf(node.directoryId)?.host ?? null),
      port,
      leaders: partitions.filter(({ leader }) => leader === node.id).length,
      replicas: partitions.filter(({ replicas }) => replicas.includes(node.id)).length,
    };
  });
}

export function isServing({ state }: NodeStatus): boolean {
  return state === "up" || state === "stopping";
}

function* troubledPartitions(
  image: Image,
  nodes: readonly NodeStatus[],
  config: BrokerConfig,
  nodeId: number,
): Generator<PartitionStatus> {
  const isUp = (id: number) => nodes.some((node) => node.id === id && isServing(node));
  for (const topic of image.topics.values()) {
    const configuredMinIsr = topicConfig(config, image, nodeId, topic)["min.insync.replicas"];
    for (const [partition, state] of topic.partitions.entries()) {
      const { leader, replicas, reassignment } = state;
      const inSync = state.isr.filter((id) => isUp(id) && !state.offline?.includes(id));
      const report = { topic: topic.name, partition, leader: leader === NO_LEADER ? null : leader, replicas, inSync };
      if (!isUp(leader)) yield { ...report, state: "offline" };
      else if (inSync.length < minIsrOf(state, configuredMinIsr)) yield { ...report, state: "read-only" };
      else if (reassignment) yield { ...report, state: "moving" };
      else if (inSync.length < replicas.length) yield { ...report, state: "under-replicated" };
    }
  }
}

function risksOf(nodes: readonly NodeStatus[]): string[] {
  const voters = nodes.filter(({ isVoter }) => isVoter);
  const running = voters.filter(isServing);
  if (running.length !== (voters.length >> 1) + 1) return [];
  const remedy = voters.length === 1
    ? "add a third node or a --witness"
    : "bring back or replace the voters that are down";
  return [`Losing ${running.map(nameOf).join(" or ").replaceAll("Node", "node")} would stop the site; ${remedy}`];
}
