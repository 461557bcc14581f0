import { planRecovery, type RecoveryPlan } from "../../broker/cluster/recovery.ts";
import { requireConsent } from "../consent.ts";
import { print } from "../print.ts";
import { byTopic, count } from "../wording.ts";
import { type DirectoryOptions, refuseOtherUser, withDirectory } from "../stopped_node.ts";

export function recover(propertiesPath: string | undefined, options: DirectoryOptions): Promise<void> {
  return withDirectory(propertiesPath, options, "recover", async (directory) => {
    await refuseOtherUser(directory);
    const plan = await planRecovery(directory);
    print(...describePlan(directory.identity.clusterName!, plan));
    requireConsent("Rebuild the cluster from this node?", options);
    await plan.carryOut();
    print(`Node ${plan.nodeId} is now a cluster of one. Start it as before, and then add blank nodes.`);
  });
}

function describePlan(clusterName: string, { nodeId, droppedNodeIds, whole, behind, lost }: RecoveryPlan): string[] {
  const group = (partitions: readonly string[], fate: string) =>
    partitions.length > 0 ? [`  - ${count(partitions.length, "partition")} ${fate}:`, ...byTopic(partitions)] : [];
  const ids = droppedNodeIds.toSorted((a, b) => a - b);
  const dropped = `node${ids.length === 1 ? "" : "s"} ${ids.join(", ")}`;
  return [
    `This makes node ${nodeId} the only node of cluster ${clusterName}, under a new cluster id.`,
    ...droppedNodeIds.length > 0 ? [`It drops ${dropped}, which can come back only blank, after reset-identity.`] : [],
    ...group(lost, "will lose every record, having no replica here"),
    ...group(behind, "may lose acknowledged records, since the replica here was behind"),
    ...group(whole, "had a replica in sync here, as far as this node knows"),
    "If the cluster ran on without this node, the records, topics and group offsets of that time are lost as well.",
  ];
}
