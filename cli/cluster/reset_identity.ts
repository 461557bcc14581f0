import { planReset, type ResetPlan } from "../../broker/cluster/identity.ts";
import type { DataDirectory } from "../../storage/data_directory.ts";
import { requireConsent } from "../consent.ts";
import { print } from "../print.ts";
import { byTopic, count } from "../wording.ts";
import { type DirectoryOptions, withDirectory } from "../stopped_node.ts";

export function resetIdentity(propertiesPath: string | undefined, options: DirectoryOptions): Promise<void> {
  return withDirectory(propertiesPath, options, "erase", async (directory) => {
    const plan = await planReset(directory);
    if (plan.losesData) {
      print(...describeLoss(directory, plan));
      requireConsent("Delete all this?", options);
    }
    await directory.erase();
    print(`${directory.path} now has no identity and no data. It starts as a new node, and so does every copy of it.`);
  });
}

function describeLoss({ path, identity }: DataDirectory, { partitions, hasSetAside, topics }: ResetPlan): string[] {
  const membership = identity.clusterName === undefined
    ? ""
    : `, and with it its place in cluster ${identity.clusterName}`;
  const metadata = topics ? `which describes ${count(topics.length, "topic")}` : "which is damaged";
  return [
    `This deletes from ${path}:`,
    `  - the node's identity${membership}`,
    `  - its copy of the metadata, ${metadata}`,
    ...partitions.length > 0 ? [`  - every record of ${count(partitions.length, "partition")}:`] : [],
    ...byTopic(partitions),
    ...hasSetAside ? ["  - the records that were kept in set-aside/"] : [],
    "Whatever no other node holds is lost for good.",
  ];
}
