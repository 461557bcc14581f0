import type { PartitionState } from "./records.ts";

/** The heap that an open replica takes, with its log and its part of the image. */
const REPLICA_BYTES = 8 * 1024;
/** What is added if it has other replicas to feed, or a leader to follow. */
const REPLICATION_BYTES = 3 * 1024;

export function replicaBytes({ replicas }: Pick<PartitionState, "replicas">): number {
  return REPLICA_BYTES + (replicas.length > 1 ? REPLICATION_BYTES : 0);
}

/** What some partitions put on each node. One that is being moved is placed where it goes, and takes memory in both places. */
export class NodeLoad {
  #counts = new Map<string, number>();

  copy(): NodeLoad {
    const copy = new NodeLoad();
    copy.#counts = new Map(this.#counts);
    return copy;
  }

  replicas(nodeId: number): number {
    return this.#of(`replicas ${nodeId}`);
  }

  /** The partitions that prefer it as their leader. */
  leaders(nodeId: number): number {
    return this.#of(`leaders ${nodeId}`);
  }

  /** Of those that prefer `leader`, the ones that `nodeId` is next in line for. */
  seconds(leader: number, nodeId: number): number {
    return this.#of(`seconds ${leader} ${nodeId}`);
  }

  memoryBytes(nodeId: number): number {
    return this.#of(`bytes ${nodeId}`);
  }

  count(state: Pick<PartitionState, "replicas" | "reassignment">, sign: 1 | -1): void {
    const placed = state.reassignment?.to ?? state.replicas;
    for (const id of placed) this.#add(`replicas ${id}`, sign);
    this.#add(`leaders ${placed[0]}`, sign);
    this.#add(`seconds ${placed[0]} ${placed[1]}`, sign);
    for (const id of state.replicas) this.#add(`bytes ${id}`, sign * replicaBytes(state));
  }

  #of(key: string): number {
    return this.#counts.get(key) ?? 0;
  }

  #add(key: string, amount: number): void {
    this.#counts.set(key, this.#of(key) + amount);
  }
}
