/**
 * Decides when a replica that still runs is so much worse than the others that a partition should go on without it.
 * Slowness is always judged against the replicas that would remain, so a site whose disks are all slow keeps them all.
 */
import type { LogStore } from "../../storage/log_store.ts";
import type { Cluster } from "../cluster/call_node.ts";
import type { Peer } from "../peers/peers.ts";
import type { BrokerConfig } from "../config/mod.ts";

/** What an unset `replica.lag.time.max.ms` stands for. */
const DEFAULT_MAX_STALL_MS = 2500;
const DEFAULT_MAX_LAG_MS = 30_000;
/** The controller gets this long to fence a node that has died, since it can tell whether others died with it. */
const FENCING_GRACE_MS = 1000;
/** A replica leaves when it is this many times slower than the others, and returns at a lower ratio, so that none flaps. */
export const LEAVING_RATIO = 4;
const RETURNING_RATIO = 2;
/** A disk whose syncs take less is healthy, however fast the others are. */
export const SLOW_SYNC_MS = 1000;

/** What this node knows of the disks and links of all nodes, itself included. */
export class ReplicaHealth {
  /** How long one replica may hold up writes that the others have stored. */
  readonly maxStallMs: number;
  /** How far behind a replica may fall, whatever the others do. */
  readonly maxLagMs: number;

  constructor(private readonly cluster: Cluster, private readonly logs: LogStore, { settings }: BrokerConfig) {
    this.maxStallMs = settings["replica.lag.time.max.ms"] ?? DEFAULT_MAX_STALL_MS;
    this.maxLagMs = settings["replica.lag.time.max.ms"] ?? DEFAULT_MAX_LAG_MS;
  }

  /** A clock that stands still while this process does, so that its own pause makes no other node look slow. */
  get awakeMs(): number {
    return this.cluster.peers.awakeMs;
  }

  /** How long the node's slowest disk takes over a sync. A node of protocol 1 does not tell, and counts as fast. */
  syncMs(nodeId: number): number {
    if (nodeId !== this.cluster.nodeId) return this.#peer(nodeId)?.standing.syncMs ?? 0;
    return Math.max(0, ...this.logs.volumes.map(({ syncTimer }) => syncTimer.slowestMs));
  }

  isReachable(nodeId: number): boolean {
    return nodeId === this.cluster.nodeId || this.#peer(nodeId) !== undefined;
  }

  /** Whether the node has been out of reach for too long to wait for. */
  isCutOff(nodeId: number): boolean {
    if (this.isReachable(nodeId)) return false;
    const { peers, metadata } = this.cluster;
    const limitMs = Math.max(this.maxStallMs, peers.timeoutMs + FENCING_GRACE_MS);
    return peers.silenceMs(metadata.image.directoryOf(nodeId)) > limitMs;
  }

  /** Whether the node's disk is so slow that it should leave this ISR. */
  isTooSlowToStay(nodeId: number, isr: readonly number[], minIsr: number): boolean {
    return this.syncMs(nodeId) >= this.maxStallMs && this.#countFaster(nodeId, isr, LEAVING_RATIO) >= minIsr;
  }

  /** A slow replica may still join an ISR that could not take writes without it. */
  isTooSlowToJoin(nodeId: number, isr: readonly number[], minIsr: number): boolean {
    return this.syncMs(nodeId) >= SLOW_SYNC_MS && this.#countFaster(nodeId, isr, RETURNING_RATIO) >= minIsr;
  }

  #countFaster(nodeId: number, isr: readonly number[], ratio: number): number {
    const limitMs = this.syncMs(nodeId) / ratio;
    return isr.filter((id) => id !== nodeId && this.isReachable(id) && this.syncMs(id) <= limitMs).length;
  }

  #peer(nodeId: number): Peer | undefined {
    const { peers, metadata } = this.cluster;
    return peers.get(metadata.image.directoryOf(nodeId));
  }
}
