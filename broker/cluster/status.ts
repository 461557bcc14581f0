/** The cluster as one node sees it, for an operator. */
import { formatAddress } from "../../host/mod.ts";
import { type BrokerConfig, topicConfig } from "../config/mod.ts";
import type { Image } from "../metadata/image.ts";
import { minIsrOf } from "../metadata/min_isr.ts";
import { type Endpoint, NO_LEADER, type NodeState } from "../metadata/records.ts";
import { askEveryNode, ifPrompt } from "../monitoring/vitals.ts";
import type { Services } from "../services.ts";
import { problemsOf, uplinkStatus } from "../uplink/status.ts";
import type { Membership } from "./membership.ts";

export interface NodeStatus {
  readonly id: number;
  readonly role: "broker" | "witness";
  readonly isVoter: boolean;
  readonly isController: boolean;
  readonly state: "up" | "stopping" | "down";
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
  /** Those of the ISR that are not down. */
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
  /** What is wrong now. */
  readonly problems: readonly string[];
  /** What would stop the site if it happened. */
  readonly risks: readonly string[];
  /** What `disk.full.policy=delete-oldest` has taken from the node that answered, since it started. */
  readonly dropped: { readonly records: number; readonly bytes: number };
}

export async function clusterStatus(
  membership: Membership,
  config: BrokerConfig,
  services: Services | undefined,
): Promise<ClusterStatus> {
  if (!services) return localStatus(membership, config, services);
  const [reports, uplink] = await Promise.all([
    askEveryNode(services),
    ifPrompt(services.host.clock, uplinkStatus(services)),
  ]);
  const diskProblems = reports.flatMap(({ vitals, diskProblems }) =>
    diskProblems.map((problem) => config.cluster ? `Node ${vitals.id}: ${problem}` : problem)
  );
  const status = localStatus(membership, config, services, diskProblems);
  return { ...status, problems: [...status.problems, ...uplink ? problemsOf(uplink) : []] };
}

/** What this node knows without asking another. */
export function localStatus(
  membership: Membership,
  config: BrokerConfig,
  services: Services | undefined,
  diskProblems: readonly string[] = [],
): ClusterStatus {
  const { metadata, peers, waitingFor, hasController, node: self } = membership;
  const image = metadata?.image;
  const nodes = [...image?.nodes.values() ?? []].sort((a, b) => a.id - b.id).map((node): NodeStatus => {
    const partitions = [...image!.partitions()];
    const { host, port }: Endpoint = node.endpoints[0];
    // Without a controller nobody is fenced, so this node's own ears count too.
    const isDown = node.status === "fenced" || (node !== self && !peers.get(node.directoryId));
    return {
      id: node.id,
      role: node.isWitness ? "witness" : "broker",
      isVoter: image!.voters.includes(node.directoryId),
      isController: hasController && node === metadata!.controller,
      state: isDown ? "down" : node.status === "stopping" ? "stopping" : "up",
      leaving: node.leaving ?? null,
      host: host ?? (node === self ? null : peers.book.addressOf(node.directoryId)?.host ?? null),
      port,
      leaders: partitions.filter(({ leader }) => leader === node.id).length,
      replicas: partitions.filter(({ replicas }) => replicas.includes(node.id)).length,
    };
  });
  const partitions = image ? [...troubledPartitions(image, nodes, config, self?.id ?? -1)] : [];
  return {
    name: config.cluster?.name ?? null,
    clusterId: metadata?.clusterId ?? null,
    nodeId: self?.id ?? null,
    nodes,
    partitionCount: image?.partitions().reduce((count) => count + 1, 0) ?? 0,
    partitions,
    problems: [
      ...waitingFor ? [`Waiting for ${waitingFor}`] : [],
      ...membership.faults,
      ...peers.refusals,
      ...diskProblems,
      ...nodes.filter(({ state }) => state === "down").map((node) => `${nameOf(node)} is down`),
      ...partitionProblems(partitions, hasController),
    ],
    risks: nodes.length > 1 ? risksOf(nodes) : [],
    dropped: services?.space.dropped ?? { records: 0, bytes: 0 },
  };
}

function* troubledPartitions(
  image: Image,
  nodes: readonly NodeStatus[],
  config: BrokerConfig,
  nodeId: number,
): Generator<PartitionStatus> {
  const isUp = (id: number) => nodes.some((node) => node.id === id && node.state !== "down");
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

function partitionProblems(partitions: readonly PartitionStatus[], hasController: boolean): string[] {
  const meaningOf = ({ state, inSync }: PartitionStatus) => {
    if (state === "read-only") return "refusing acks=all, with fewer replicas in sync than min.insync.replicas";
    if (state !== "offline") return state;
    if (inSync.length === 0) return "offline until a node that holds all their records returns";
    return hasController
      ? "offline until a new leader is chosen"
      : "offline, as no new leader can be chosen without a majority of the voters";
  };
  const worstFirst = ["offline", "read-only", "under-replicated"].flatMap((state) =>
    partitions.filter((partition) => partition.state === state)
  );
  return Array.from(Map.groupBy(worstFirst, meaningOf), ([meaning, { length }]) => `${length} partition(s) ${meaning}`);
}

function risksOf(nodes: readonly NodeStatus[]): string[] {
  const voters = nodes.filter(({ isVoter }) => isVoter);
  const running = voters.filter(({ state }) => state !== "down");
  if (running.length !== (voters.length >> 1) + 1) return [];
  const remedy = voters.length === 1
    ? "add a third node or a --witness"
    : "bring back or replace the voters that are down";
  return [`Losing ${running.map(nameOf).join(" or ").replaceAll("Node", "node")} would stop the site; ${remedy}`];
}

function nameOf({ id, host, port }: NodeStatus): string {
  return host === null ? `Node ${id}` : `Node ${id} (${formatAddress({ host, port })})`;
}
