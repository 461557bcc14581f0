import type { PartitionState } from "./records.ts";
import { defaultMinIsr } from "../config/limits.ts";

/** A replica that is being added counts only once it is in sync, or adding one would stop the writes. */
export function minIsrOf(
  { replicas, isr, reassignment }: Pick<PartitionState, "replicas" | "isr" | "reassignment">,
  configured: number | null,
): number {
  const count = reassignment
    ? replicas.filter((id) => reassignment.from.includes(id) || isr.includes(id)).length
    : replicas.length;
  return Math.min(count, configured ?? defaultMinIsr(count));
}
