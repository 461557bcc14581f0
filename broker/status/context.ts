import type { Host } from "../../host/mod.ts";
import type { DiskSpace } from "../../storage/disk_space.ts";
import type { LogStore } from "../../storage/log_store.ts";
import type { Router } from "../access/router.ts";
import type { Meters } from "../base/meters.ts";
import type { Problems } from "../base/problems.ts";
import type { Cluster } from "../cluster/call_node.ts";
import type { BrokerConfig } from "../config/mod.ts";
import type { GroupCoordinator } from "../coordinators/groups/coordinator.ts";
import type { Replicas } from "../partitions/replicas.ts";
import type { Guard } from "../security/guard.ts";

/** What the status and the metrics observe of a node that serves. Each part picks the members that it needs. */
export interface StatusContext extends Cluster {
  readonly host: Host;
  readonly config: BrokerConfig;
  readonly guard: Guard;
  readonly meters: Meters;
  readonly problems: Problems;
  readonly logs: LogStore;
  readonly space: DiskSpace;
  readonly replicas: Replicas;
  readonly router: Router;
  readonly groups: GroupCoordinator;
}
