/** Rebuilds a cluster from one stopped survivor, for when a majority of its voters is gone for good. */
import { StartupError } from "../../host/mod.ts";
import { type DataDirectory, randomId } from "../../storage/data_directory.ts";
import { lossOf, mergeLosses } from "../base/losses.ts";
import { lossesRecord, type MetadataRecord, NO_LEADER, type PartitionState } from "../metadata/records.ts";
import { readWholeLog } from "./identity.ts";
import { RaftStore } from "../raft/store.ts";
import { OFFSET_BLOCK, offsetLimitOf, resumingAfterGap } from "../metadata/offset_limits.ts";

/** The survivor may have missed changes. Skipping this far keeps new numbers above any that clients have seen. */
const EPOCH_GAP = 1000;

/** Partitions are named `topic-index`. */
export interface RecoveryPlan {
  readonly nodeId: number;
  readonly droppedNodeIds: readonly number[];
  /** This node was in sync, as far as it knows. */
  readonly whole: readonly string[];
  /** This node holds a replica that was behind. */
  readonly behind: readonly string[];
  /** This node holds no replica, so they start again empty. */
  readonly lost: readonly string[];
  carryOut(): Promise<void>;
}

/** A partition's state once this node is all that is left of its cluster. */
export function aloneOn(nodeId: number, state: PartitionState): PartitionState & { offsetLimit: number } {
  const { leaderEpoch, partitionEpoch, replicationFactor, gapEndOffset } = state;
  return {
    replicas: [nodeId],
    isr: [nodeId],
    leader: NO_LEADER,
    leaderEpoch: leaderEpoch + EPOCH_GAP,
    partitionEpoch: partitionEpoch + EPOCH_GAP,
    replicationFactor,
    gapEndOffset,
    // The node may not have heard that a new partition was opened.
    offsetLimit: Math.max(offsetLimitOf(state), OFFSET_BLOCK),
  };
}

/** Changes nothing until the plan is carried out. */
export async function planRecovery(directory: DataDirectory): Promise<RecoveryPlan> {
  const refuse = (cause: string) => new StartupError(`Cannot recover from ${directory.path}: ${cause}`);
  const { clusterName, directoryId } = directory.identity;
  if (clusterName === undefined) throw refuse("it has never been part of a cluster");
  const { image, offset, term } = await readWholeLog(directory);
  const node = image.nodeOfDirectory(directoryId);
  if (!node) throw refuse("the cluster had not taken this node in; run this on one that it had");
  if (node.isWitness) throw refuse("a witness holds no records; run this on a node that does");

  const partitions = [...image.topics.values()].flatMap(({ name, partitions }) =>
    partitions.map(({ isr, replicas }, index) => ({
      topic: name,
      index,
      name: `${name}-${index}`,
      outcome: isr.includes(node.id) ? "whole" : replicas.includes(node.id) ? "behind" : "lost",
    }))
  );
  const named = (wanted: string) => partitions.filter(({ outcome }) => outcome === wanted).map(({ name }) => name);
  const droppedNodeIds = [...image.nodes.keys()].filter((id) => id !== node.id);
  const alone = (state: PartitionState): PartitionState => {
    const { replicas } = state;
    const rebuilt = aloneOn(node.id, state);
    // The others may have gone on without the survivor, whatever it believes. One that it lacks gets its gap at the next
    // start, like any whose log is missing.
    const mayBeBehind = replicas.includes(node.id) && replicas.length > 1;
    return mayBeBehind ? { ...rebuilt, ...resumingAfterGap(rebuilt) } : rebuilt;
  };
  const { random, clock } = directory.host;
  const losses = partitions.filter(({ outcome }) => outcome !== "whole").map(({ topic, index, name, outcome }) =>
    lossOf(
      {
        kind: outcome === "lost" ? "partition-lost" : "unclean-election",
        topic,
        partition: index,
        records: null,
        summary: `The cluster was recovered from node ${node.id}, which held ${
          outcome === "lost" ? "none" : "only part"
        } of ${name}`,
      },
      random,
      clock.wallMs(),
    )
  );
  const changes: MetadataRecord[] = [
    { kind: "voters", voters: [directoryId] },
    { kind: "formation", awaitedNodes: 0 },
    { kind: "node", node: { ...node, status: "fenced", leaving: undefined } },
    ...droppedNodeIds.map((id) => ({ kind: "nodeRemoved" as const, id })),
    ...image.topics.values().map((topic) => ({
      kind: "topic" as const,
      topic: { ...topic, partitions: topic.partitions.map(alone) },
    })),
    lossesRecord(image, { ...image.losses, open: mergeLosses([...image.losses.open, ...losses]) }),
  ];

  return {
    nodeId: node.id,
    droppedNodeIds,
    whole: named("whole"),
    behind: named("behind"),
    lost: named("lost"),
    async carryOut() {
      // The new id comes first, so that the rewritten log can never reach an old node that returns after all.
      await directory.updateIdentity({ clusterId: randomId(directory.host) });
      for (const record of changes) image.apply(record);
      const { store } = await RaftStore.open<MetadataRecord>(directory);
      const snapshot = { offset: offset + 1, term: term + 1, records: image.snapshot() };
      await store.write({ kind: "ballot", ballot: { term: snapshot.term, votedFor: null } });
      await store.write({ kind: "snapshot", snapshot, replacesLog: true });
      await store.log.close();
    },
  };
}
