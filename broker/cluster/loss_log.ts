import type { LossLog } from "../base/problems.ts";
import { requireVersion } from "../metadata/image.ts";
import type { Metadata } from "./metadata.ts";

/** Keeps a node's losses in the metadata log. */
export function lossLogOf(metadata: Metadata, nodeId: number): LossLog {
  return {
    get open() {
      return metadata.image.losses.open;
    },
    requireSupport: () => requireVersion(metadata.image, 2, "Acknowledging a loss"),
    append: (batch) => metadata.submit({ kind: "reportLosses", nodeId, batch }),
    acknowledge: (ids) => metadata.submit({ kind: "acknowledgeLosses", ids }),
  };
}
