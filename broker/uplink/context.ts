import type { Host } from "../../host/mod.ts";
import type { Batcher } from "../access/batcher.ts";
import type { Router } from "../access/router.ts";
import type { MemoryBudget } from "../base/memory_budget.ts";
import type { Problems } from "../base/problems.ts";
import type { Cluster } from "../cluster/call_node.ts";
import type { BrokerConfig } from "../config/mod.ts";

/** What the uplink uses of the broker that it runs in. Each part picks the members that it needs. */
export interface UplinkContext extends Cluster {
  readonly host: Host;
  readonly config: BrokerConfig;
  readonly memory: MemoryBudget;
  readonly problems: Problems;
  /** Reads the site's partitions, whichever node leads them. */
  readonly router: Router;
  /** Writes the dead letters. */
  readonly batcher: Batcher;
}
