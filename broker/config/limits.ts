/** The bounds and defaults of a cluster that both the settings and the controller go by. */

export const MAX_NODES = 16;

export const MAX_PARTITIONS_IN_CLUSTER = 20_000;

export const MAX_HEARTBEAT_INTERVAL_MS = 3_600_000;

export const MAX_DEFAULT_REPLICAS = 3;

/** What a null `min.insync.replicas` stands for. */
export function defaultMinIsr(replicaCount: number): number {
  return replicaCount >= 3 ? 2 : 1;
}
