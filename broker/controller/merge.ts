/**
 * A node that has gone back in time can elect a controller that lacks committed metadata, as long as the nodes that have
 * it are away. When one of those returns, there are two histories. Neither is cut: the controller takes into its own
 * what the other adds, and the returning node then follows it. Their records are reconciled by replication.
 */
import type { MergeHistory } from "../metadata/commands.ts";
import type { Draft } from "./draft.ts";
import { Image } from "../metadata/image.ts";
import { mergeLosses } from "../base/losses.ts";
import {
  lossesRecord,
  type MetadataRecord,
  NO_LEADER,
  type PartitionState,
  type TopicState,
} from "../metadata/records.ts";
import { afterShortfall } from "./restores.ts";
import { offsetLimitOf } from "../metadata/offset_limits.ts";

/** Merging the same history again changes nothing that matters, so a node may ask until it has heard the answer. */
export function mergeHistory(draft: Draft, { records, restored }: MergeHistory): void {
  const other = Image.of(records);
  const { image } = draft;
  const { editCount } = image;
  draft.warnings.push("A node has returned with committed metadata that the controller lacked; the two are merged");
  if (other.version > image.version) draft.add({ kind: "version", version: other.version });
  mergeNodes(draft, other);
  for (const topic of other.topics.values()) mergeTopic(draft, other, topic, restored);
  mergeSettings(draft, other, other.editCount > editCount);
  if (other.uplink && !image.uplink) draft.add({ kind: "uplink", state: other.uplink });
  const losses = other.losses.open.filter(({ kind, topic }) =>
    !image.losses.open.some((known) => known.kind === kind && known.topic === topic)
  );
  if (losses.length > 0) {
    draft.add(lossesRecord(image, { ...image.losses, open: mergeLosses([...losses, ...image.losses.open]) }));
  }
  draft.add({ kind: "editCount", count: Math.max(editCount, other.editCount) });
}

function mergeNodes(draft: Draft, other: Image): void {
  const { image } = draft;
  draft.add({ kind: "nodeCounters", lastId: other.lastNodeId, lastEpoch: other.lastNodeEpoch });
  for (const node of other.nodes.values()) {
    const isUnknown = !image.nodes.has(node.id) && !image.nodeOfDirectory(node.directoryId);
    if (isUnknown && !image.retiredDirectories.has(node.directoryId)) {
      draft.add({ kind: "node", node: { ...node, status: "fenced" } });
    }
  }
  for (const node of [...image.nodes.values()]) {
    if (!other.retiredDirectories.has(node.directoryId) || node.leaving) continue;
    draft.changeNode(node, { leaving: "decommissioned" }, "had been decommissioned");
    // It has deleted its replicas, so nothing may wait for them.
    draft.changePartitions((state) =>
      state.isr.includes(node.id) && state.isr.length > 1
        ? { ...state, isr: state.isr.filter((id) => id !== node.id) }
        : state
    );
  }
}

function mergeTopic(draft: Draft, other: Image, theirs: TopicState, restored: readonly string[]): void {
  const { image } = draft;
  if (image.deletedTopicIds.has(theirs.id)) return;
  const ours = image.topicsById.get(theirs.id);
  if (!ours && image.topics.has(theirs.name)) {
    return draft.reportLoss({
      kind: "diverged-history",
      topic: theirs.name,
      records: null,
      summary: `${theirs.name} was created twice, before and after a node was restored from an earlier copy; ` +
        "the records of the first are added to the end of the second",
    });
  }
  const partitions = theirs.partitions.map((state, index) => {
    // Each history may have given the same id to a new node of its own.
    const replicas = state.replicas.filter((id) => image.directoryOf(id) === other.directoryOf(id));
    const known = ours?.partitions[index];
    if (!known) return adoptPartition(draft, { ...state, replicas });
    const merged = mergePartition(known, { ...state, replicas });
    // The controller has had no reason to doubt such a node, since it has forgotten the same starts.
    const hasLostLastReplica = state.isr.length === 1 && restored.includes(other.directoryOf(state.isr[0]));
    return hasLostLastReplica ? afterShortfall(draft, merged, theirs.name, index, state.isr[0]) : merged;
  });
  if (!ours) return draft.add({ kind: "topic", topic: { ...theirs, partitions } });
  draft.add({ kind: "partitions", topicId: ours.id, changes: [...partitions.entries()] });
}

/** This history's leader stays. If a replica of the other has committed more, it says so once it is told to cut that. */
function mergePartition(ours: PartitionState, theirs: PartitionState): PartitionState {
  return {
    ...ours,
    replicas: [...new Set([...ours.replicas, ...theirs.replicas])],
    leaderEpoch: Math.max(ours.leaderEpoch, theirs.leaderEpoch) + 1,
    partitionEpoch: Math.max(ours.partitionEpoch, theirs.partitionEpoch) + 1,
    offsetLimit: Math.max(offsetLimitOf(ours), offsetLimitOf(theirs)),
  };
}

/** The nodes that have followed this history never had the partition, or have set it aside. */
function adoptPartition(draft: Draft, theirs: PartitionState): PartitionState {
  const replicas = theirs.replicas.length > 0 ? theirs.replicas : [draft.image.brokers[0].id];
  const blank = replicas.filter((id) => draft.liveness(id).isCaughtUp || !theirs.replicas.includes(id));
  return {
    ...theirs,
    replicas,
    blank,
    isr: theirs.isr.filter((id) => replicas.includes(id) && !blank.includes(id)),
    leader: NO_LEADER,
    partitionEpoch: theirs.partitionEpoch + 1,
    reassignment: undefined,
  };
}

/**
 * A union would bring back a user or a right that one history has removed. So the settings of the history with more
 * edits stand, which is exactly right where only one has had any since the two parted.
 */
function mergeSettings(draft: Draft, other: Image, takesTheirs: boolean): void {
  const changes = settingsChanges(draft.image, other);
  if (changes.length === 0) return;
  if (takesTheirs) changes.forEach((record) => draft.add(record));
  draft.reportLoss({
    kind: "diverged-history",
    records: null,
    summary: "The users, ACLs or configs differed between two histories of this cluster, as after a node is restored " +
      `from an earlier copy; those of the ${takesTheirs ? "returning node" : "running cluster"} now stand`,
  });
}

/** The records that would give `image` the users, ACLs, quotas and configs of `target`. */
function settingsChanges(image: Image, target: Image): MetadataRecord[] {
  const differs = (a: unknown, b: unknown) => JSON.stringify(a) !== JSON.stringify(b);
  const changes: MetadataRecord[] = [];
  for (const name of new Set([...image.users.keys(), ...target.users.keys()])) {
    const user = target.users.get(name);
    if (differs(image.users.get(name), user)) {
      changes.push(user ? { kind: "user", user } : { kind: "userRemoved", name });
    }
  }
  if (target.hasAdmin && !image.hasAdmin) changes.push({ kind: "admin" });
  if (differs(image.acls, target.acls)) changes.push({ kind: "acls", added: target.acls, removed: image.acls });
  for (const [key, { entity }] of new Map([...image.quotas, ...target.quotas])) {
    const rates = target.quotas.get(key)?.rates ?? {};
    if (differs(image.quotas.get(key)?.rates, rates)) changes.push({ kind: "quota", quota: { entity, rates } });
  }
  for (const nodeId of new Set([...image.brokerOverrides.keys(), ...target.brokerOverrides.keys()])) {
    const [current, overrides] = [image, target].map(({ brokerOverrides }) => brokerOverrides.get(nodeId) ?? {});
    if (differs(current, overrides)) changes.push({ kind: "brokerOverrides", nodeId, overrides });
  }
  for (const groupId of new Set([...image.groupOverrides.keys(), ...target.groupOverrides.keys()])) {
    const [current, overrides] = [image, target].map(({ groupOverrides }) => groupOverrides.get(groupId) ?? {});
    if (differs(current, overrides)) changes.push({ kind: "groupOverrides", groupId, overrides });
  }
  for (const { id: topicId, overrides } of target.topics.values()) {
    const current = image.topicsById.get(topicId)?.overrides;
    if (current && differs(current, overrides)) changes.push({ kind: "topicOverrides", topicId, overrides });
  }
  return changes;
}
