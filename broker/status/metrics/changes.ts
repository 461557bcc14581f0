import type { Partition } from "../../partitions/partition.ts";
import type { StatusContext } from "../context.ts";

/** Keeps the meters in step with the metadata. Only a partition's leader counts, so that the nodes' counts add up. */
export function meterChanges(
  { metadata, replicas, meters, nodeId }: Pick<StatusContext, "metadata" | "replicas" | "meters" | "nodeId">,
): void {
  const lastIsrs = new WeakMap<Partition, readonly number[]>();
  replicas.onChange((changed) => {
    for (const partition of changed) {
      if (!metadata.image.topicsById.has(partition.id.topicId)) meters.traffic.forget(partition.id.topicId);
      const { isr, leader } = partition.state;
      const lastIsr = lastIsrs.get(partition) ?? isr;
      lastIsrs.set(partition, isr);
      if (isr !== lastIsr && leader === nodeId) meters.countIsrChange(lastIsr, isr);
    }
  });
}
