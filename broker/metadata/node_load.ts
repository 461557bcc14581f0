import type { PartitionState } from "./records.ts";

/** What some partitions put on each node. One that is being moved counts where it goes. */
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

  count(state: Pick<PartitionState, "replicas" | "reassignment">, sign: 1 | -1): void {
    const placed = state.reassignment?.to ?? state.replicas;
    for (const id of placed) this.#add(`replicas ${id}`, sign);
    this.#add(`leaders ${placed[0]}`, sign);
    this.#add(`seconds ${placed[0]} ${placed[1]}`, sign);
  }

  #of(key: string): number {
    return this.#counts.get(key) ?? 0;
  }

  #add(key: string, amount: number): void {
    this.#counts.set(key, this.#of(key) + amount);
  }
}
