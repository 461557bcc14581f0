import type { Partition } from "../../partitions/partition.ts";
import type { StatusContext } from "../context.ts";

/** Keeps the meters in step with the metadata. Only a partition's leader counts, so that the nodes' counts add up. */
export function meterChanges(
  { metadata, replicas, meters, nodeId }: Pick<StatusContext, "metadata" | "replicas" | "meters" | "nodeId">,
): void {
  const lastIsrs = new WeakMap<Partition, readonly number[]>();
  replicas.onChange((changed) => {
    // Only once half are of deleted topics, so that few changes visit them all. A scrape does this too.
    const { topicsById } = metadata.image;
    if (meters.traffic.byTopicId.size > 2 * topicsById.size) meters.traffic.forgetDeletedTopics(topicsById);
    for (const partition of changed) {
      const { isr, leader } = partition.state;
      const lastIsr = lastIsrs.get(partition) ?? isr;
      lastIsrs.set(partition, isr);
      if (isr !== lastIsr && leader === nodeId) meters.countIsrChange(lastIsr, isr);
    }
  });
}
