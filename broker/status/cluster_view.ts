/** The state of every node and partition, as one node can tell it from the metadata and its own connections. */
import { formatAddress } from "../../host/mod.ts";
import type { DiskSpace } from "../../storage/disk_space.ts";
import { RELEASE } from "../base/release.ts";
import type { Membership } from "../cluster/membership.ts";
import type { BrokerConfig } from "../config/mod.ts";
import { topicSetting } from "../metadata/config_layers.ts";
import type { Image } from "../metadata/image.ts";
import { minIsrOf } from "../metadata/min_isr.ts";
import { type Endpoint, NO_LEADER, type NodeState } from "../metadata/records.ts";
import { releaseOf } from "../peers/peers.ts";

export interface NodeStatus {
  readonly id: number;
  readonly role: "broker" | "witness";
  readonly isVoter: boolean;
  readonly isController: boolean;
  /** One that is "waiting" runs, but serves nothing until a controller has taken it in. */
  readonly state: "up" | "stopping" | "waiting" | "down";
  readonly leaving: NodeState["leaving"] | null;
  /** The release of Rivulet that it runs. Null for a node that does not answer. */
  readonly version: string | null;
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
  /** The members of the ISR that are serving. */
  readonly inSync: readonly number[];
  readonly state: "offline" | "read-only" | "under-replicated" | "moving";
}

export interface ClusterView {
  /** Null for a broker that runs alone. */
  readonly name: string | null;
  readonly siteName: string | null;
  readonly clusterId: string | null;
  /** The node that answered. */
  readonly nodeId: number | null;
  readonly nodes: readonly NodeStatus[];
  readonly partitionCount: number;
  /** Only the partitions that are not fully replicated, or are being moved. */
  readonly partitions: readonly PartitionStatus[];
  /** Failures that have not happened, but would stop the site. */
  readonly risks: readonly string[];
  /** What `disk.full.policy=delete-oldest` has taken from the node that answered, since it started. */
  readonly dropped: { readonly records: number; readonly bytes: number };
}

export function viewOf(
  config: BrokerConfig,
  membership: Membership | undefined,
  space: DiskSpace | undefined,
): ClusterView {
  const image = membership?.metadata?.image;
  const nodeId = membership?.node?.id ?? null;
  const nodes = image ? nodesOf(membership, image) : [];
  return {
    name: config.cluster?.name ?? null,
    siteName: config.settings["site.name"],
    clusterId: membership?.metadata?.clusterId ?? null,
    nodeId,
    nodes,
    partitionCount: image?.partitions().reduce((count) => count + 1, 0) ?? 0,
    partitions: image ? [...partitionsNeedingAttention(image, nodes, config, nodeId ?? -1)] : [],
    risks: nodes.length > 1 ? risksOf(nodes) : [],
    dropped: space?.dropped ?? { records: 0, bytes: 0 },
  };
}

function nodesOf(
  { metadata, peers, hasController, node: self, lastRegistered }: Membership,
  image: Image,
): NodeStatus[] {
  const partitions = [...image.partitions()];
  return [...image.nodes.values()].sort((a, b) => a.id - b.id).map((node) => {
    const { host, port }: Endpoint = node.endpoints[0];
    // Without a controller nobody is fenced, so this node's own connections to its peers count too.
    const peer = peers.get(node.directoryId);
    const isRunning = node === lastRegistered || peer !== undefined;
    const isWaiting = node.status === "fenced" || (node === lastRegistered && !self);
    return {
      id: node.id,
      role: node.isWitness ? "witness" : "broker",
      isVoter: image.voters.includes(node.directoryId),
      isController: hasController && node === metadata!.controller,
      state: !isRunning ? "down" : isWaiting ? "waiting" : node.status === "stopping" ? "stopping" : "up",
      leaving: node.leaving ?? null,
      version: node === lastRegistered ? RELEASE : peer ? releaseOf(peer) : null,
      host: host ?? (node === self ? null : peers.book.addressOf(node.directoryId)?.host ?? null),
      port,
      leaders: partitions.filter(({ leader }) => leader === node.id).length,
      replicas: partitions.filter(({ replicas }) => replicas.includes(node.id)).length,
    };
  });
}

export function nameOf({ id, host, port }: NodeStatus): string {
  return host === null ? `Node ${id}` : `Node ${id} (${formatAddress({ host, port })})`;
}

export function isServing({ state }: NodeStatus): boolean {
  return state === "up" || state === "stopping";
}

function* partitionsNeedingAttention(
  image: Image,
  nodes: readonly NodeStatus[],
  config: BrokerConfig,
  nodeId: number,
): Generator<PartitionStatus> {
  const isUp = (id: number) => nodes.some((node) => node.id === id && isServing(node));
  for (const topic of image.topics.values()) {
    const configuredMinIsr = topicSetting("min.insync.replicas", config, image, nodeId, topic);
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
