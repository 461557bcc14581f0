/** The controller's decisions about nodes: registration, fencing and removal. */
import { ErrorCode, KafkaError } from "../../protocol/errors.ts";
import { keyOf, type LogReports, type Register, type Sender, type TopicIdPartition } from "../metadata/commands.ts";
import { scopeOf } from "../metadata/change_log.ts";
import type { Draft } from "./draft.ts";
import type { Image } from "../metadata/image.ts";
import { afterRestart, without } from "./leadership.ts";
import { assumeWrittenBy } from "./offset_gaps.ts";
import { NO_LEADER, type NodeState, type PartitionState } from "../metadata/records.ts";
import { afterRestore, hasGoneBack } from "./restores.ts";
import { MAX_NODES } from "../config/limits.ts";

export function register(draft: Draft, command: Register): void {
  const { image } = draft;
  const { directoryId, incarnation, protocolVersion, isWitness, endpoints, uplink, replicaMemoryBytes } = command;
  const old = image.nodeOfDirectory(directoryId);
  if (old?.incarnation === incarnation) {
    // A controller of 0.1.0 has dropped them.
    const { downlinkPatterns } = command;
    if (downlinkPatterns && !old.downlinkPatterns) draft.add({ kind: "node", node: { ...old, downlinkPatterns } });
    return;
  }
  const id = admit(draft, command, old);
  const epoch = image.lastNodeEpoch + 1;
  const leaving = old?.leaving === "decommissioned" ? old.leaving : undefined;
  const away = image.nodes.values().filter((other) => !draft.liveness(other.id).isHeard);
  const standsInFor = old?.standsInFor ?? Array.from(away, (other) => other.epoch);
  const node: NodeState = {
    id,
    directoryId,
    incarnation,
    epoch,
    standsInFor,
    protocolVersion,
    isWitness,
    endpoints,
    uplink,
    downlinkPatterns: command.downlinkPatterns,
    replicaMemoryBytes,
    status: "active",
    leaving,
  };
  const hadId = image.nodes.has(id);
  draft.add({ kind: "node", node });
  if (image.nodes.size > 1) {
    draft.notes.push(
      `Node ${id} ${old ? "has restarted" : hadId ? "is back with a new data directory" : "has joined"}`,
    );
  }

  if (hadId && !old) assumeWrittenBy(draft, id);
  // A new directory inherits nothing, whatever it holds.
  applyLogReports(draft, id, old ? command : { logs: [], isComplete: true }, ({ replicas }) => replicas.includes(id));
  if (old && hasGoneBack(old, command.starts)) afterRestore(draft, id, command);
}

export function logsOffline(
  draft: Draft,
  { nodeId, incarnation, partitions }: Sender & { partitions: readonly TopicIdPartition[] },
): void {
  if (draft.image.nodes.get(nodeId)?.incarnation !== incarnation) return;
  const keys = new Set(partitions.map(keyOf));
  draft.changePartitions(
    (state, context) => keys.has(keyOf(context)) ? withOffline(state, nodeId) : state,
    scopeOf(partitions),
  );
}

/** For the partitions concerned this is a restart, so the node gets a new epoch, which voids what leaders knew of them. */
export function logsOnline(draft: Draft, command: Sender & LogReports): void {
  const node = draft.image.nodes.get(command.nodeId);
  if (node?.incarnation !== command.incarnation) return;
  draft.changeNode(node, { epoch: draft.image.lastNodeEpoch + 1 }, "has a data directory back");
  applyLogReports(draft, node.id, command, ({ offline }) => offline?.includes(node.id) ?? false);
}

function applyLogReports(
  draft: Draft,
  nodeId: number,
  { logs, isComplete }: LogReports,
  concerns: (state: PartitionState) => boolean,
): void {
  const reports = new Map(logs.map((log) => [`${log.topicId ?? log.topicName}-${log.index}`, log]));
  draft.changePartitions((state, context) => {
    if (!concerns(state)) return state;
    const { topic, index } = context;
    const report = reports.get(`${topic.id}-${index}`) ?? reports.get(`${topic.name}-${index}`);
    if (!report && !isComplete) return withOffline(state, nodeId);
    const wasOffline = state.offline?.includes(nodeId);
    return afterRestart(
      draft,
      wasOffline ? { ...state, offline: without(state.offline, nodeId) } : state,
      context,
      nodeId,
      report,
    );
  });
}

function withOffline(state: PartitionState, nodeId: number): PartitionState {
  const isNew = state.replicas.includes(nodeId) && !state.offline?.includes(nodeId);
  return isNew ? { ...state, offline: [...state.offline ?? [], nodeId] } : state;
}

/** Returns the node's id, or throws a refusal that the node will show to its operator before it stops. */
function admit(draft: Draft, command: Register, old: NodeState | undefined): number {
  const { image } = draft;
  const { nodeId, directoryId, isWitness, protocolVersion } = command;
  const refuse = (message: string) => new KafkaError(ErrorCode.InvalidRequest, message);
  if (protocolVersion < image.version) throw refuse("the cluster runs a newer release; upgrade this node first");
  if (image.retiredDirectories.has(directoryId)) {
    throw refuse("this node has been decommissioned; to use it again, run rivulet cluster reset-identity");
  }
  if (old && nodeId !== undefined && nodeId !== old.id) {
    throw refuse(
      `node.id is ${nodeId}, but the data directory belongs to node ${old.id}; remove node.id or correct it`,
    );
  }
  const id = old?.id ?? nodeId ?? image.lastNodeId + 1;
  const holder = old ? undefined : image.nodes.get(id);
  if (holder && draft.liveness(id).isHeard) {
    throw refuse(`node.id is ${id}, which another running node has; give each its own, or remove node.id`);
  }
  // Otherwise a box that was given the same id by mistake would take it over at the other's first pause.
  if (holder && !draft.liveness(id).isOverdue) {
    throw new KafkaError(
      ErrorCode.BrokerIdNotRegistered,
      `node.id ${id} passes to this box only once its last has been down for node.replacement.delay.ms`,
    );
  }
  if (isWitness && holdsReplicas(image, id)) {
    throw refuse(`node ${id} holds partitions, so it cannot be a witness; decommission it first, or remove --witness`);
  }
  if (!image.nodes.has(id) && image.nodes.size >= MAX_NODES) {
    throw refuse(`the cluster already has ${MAX_NODES} nodes; decommission those that are gone`);
  }
  return id;
}

export function stop(draft: Draft, nodeId: number, incarnation: string): void {
  const node = draft.image.nodes.get(nodeId);
  if (node?.incarnation === incarnation && node.status === "active") {
    draft.changeNode(node, { status: "stopping" }, "is stopping");
  }
}

export function decommission(draft: Draft, nodeId: number): void {
  const { image } = draft;
  const node = image.nodes.get(nodeId);
  if (!node) throw new KafkaError(ErrorCode.BrokerIdNotRegistered, `The cluster has no node ${nodeId}`);
  const refuse = (message: string) => new KafkaError(ErrorCode.InvalidRequest, `Node ${nodeId} ${message}`);
  const remaining = image.brokers.filter(({ id }) => id !== nodeId).length;
  if (remaining === 0) throw refuse("is the last broker; add another first");
  for (const { name, partitions } of image.topics.values()) {
    for (const [index, { replicas, replicationFactor, leader }] of partitions.entries()) {
      if (!replicas.includes(nodeId)) continue;
      if ((replicationFactor ?? 0) > remaining) {
        throw refuse(
          `is needed for the ${replicationFactor} replicas of ${name}; add a broker, or reassign that topic to fewer`,
        );
      }
      if (leader === NO_LEADER) {
        throw refuse(
          `holds ${name}-${index}, which is offline and cannot be copied; bring that back, or delete the topic`,
        );
      }
    }
  }
  if (node.leaving !== "decommissioned") {
    draft.changeNode(node, { leaving: "decommissioned" }, "is being decommissioned");
  }
}

export function fenceAndUnfence(draft: Draft): void {
  for (const node of [...draft.image.nodes.values()]) {
    const { isLost, isHeard } = draft.liveness(node.id);
    if (node.status !== "fenced" && isLost) {
      const note = node.status === "stopping" ? "has stopped" : "does not answer, and is fenced";
      draft.changeNode(node, { status: "fenced" }, note);
    } else if (node.status === "fenced" && isHeard) {
      const leaving = node.leaving === "decommissioned" ? node.leaving : undefined;
      draft.changeNode(node, { status: "active", leaving }, "answers again");
    }
  }
}

/** A node that is long gone gives way if a box has come in its place, or if there are enough without it. */
export function replaceOverdue(draft: Draft): void {
  for (const node of [...draft.image.nodes.values()]) {
    if (node.status !== "fenced" || node.leaving || !draft.liveness(node.id).isOverdue) continue;
    const successors = [...draft.image.nodes.values()]
      .filter((other) => draft.isAvailable(other.id) && !other.leaving && (node.isWitness || !other.isWitness));
    if (successors.length >= 3 || successors.some(({ standsInFor }) => standsInFor.includes(node.epoch))) {
      draft.changeNode(node, { leaving: "replaced" }, "has not come back, and gives way to the other nodes");
    }
  }
}

export function removeDeparted(draft: Draft): void {
  const { image } = draft;
  for (const { id, directoryId, leaving } of [...image.nodes.values()]) {
    if (!leaving || image.voters.includes(directoryId) || holdsReplicas(image, id)) continue;
    draft.add({ kind: "nodeRemoved", id });
    if (leaving === "decommissioned") draft.add({ kind: "directoryRetired", directoryId });
    draft.notes.push(`Node ${id} is no longer part of the cluster`);
  }
}

function holdsReplicas(image: Image, nodeId: number): boolean {
  return image.partitions().some(({ replicas }) => replicas.includes(nodeId));
}
