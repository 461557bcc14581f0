import type { Host } from "../host/mod.ts";
import type { DiskSpace } from "../storage/disk_space.ts";
import type { LogStore } from "../storage/log_store.ts";
import type { Peers } from "./peers/peers.ts";
import type { BrokerConfig } from "./config/mod.ts";
import type { GroupCoordinator } from "./coordinators/groups/coordinator.ts";
import type { Metadata } from "./cluster/metadata.ts";
import type { MemoryBudget } from "./base/memory_budget.ts";
import type { Meters } from "./base/meters.ts";
import type { Backups } from "./backup/backups.ts";
import type { Batcher } from "./access/batcher.ts";
import type { Quotas } from "./access/quotas.ts";
import type { Replicas } from "./partitions/replicas.ts";
import type { LogLevel } from "./admin/log_level.ts";
import type { LogMoves } from "./housekeeping/log_moves.ts";
import type { Router } from "./access/router.ts";
import type { SharePartitions } from "./access/share/share_partitions.ts";
import type { RequestMemory } from "./base/request_memory.ts";
import type { Guard } from "./security/guard.ts";
import type { Problems } from "./base/problems.ts";
import type { TransactionCoordinator } from "./coordinators/transactions/coordinator.ts";
import type { Participant } from "./coordinators/transactions/participant.ts";

/** The parts of a running broker that Kafka handlers and HTTP routes work with. Lower layers declare the few that they need. */
export interface Services {
  readonly host: Host;
  readonly config: BrokerConfig;
  readonly nodeId: number;
  readonly peers: Peers;
  readonly metadata: Metadata;
  readonly guard: Guard;
  readonly meters: Meters;
  readonly memory: MemoryBudget;
  readonly logs: LogStore;
  readonly space: DiskSpace;
  readonly problems: Problems;
  readonly replicas: Replicas;
  readonly logMoves: LogMoves;
  readonly logLevel: LogLevel;
  readonly router: Router;
  readonly batcher: Batcher;
  readonly quotas: Quotas;
  readonly requestMemory: RequestMemory;
  readonly groups: GroupCoordinator;
  readonly sharePartitions: SharePartitions;
  readonly transactions: TransactionCoordinator;
  readonly participant: Participant;
  readonly backups: Backups;
}
