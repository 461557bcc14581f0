/** Plans an even cluster with as few copies as will do. */
import type { TopicPartition } from "../../protocol/client/partitions.ts";

export interface Placed extends TopicPartition {
  /** The first is the preferred leader. */
  readonly replicas: readonly number[];
}

interface Node {
  readonly nodeId: number;
  readonly rack: string | null;
}

interface Draft extends TopicPartition {
  replicas: number[];
}

/** The same partitions in the same order. Every replica must be on one of `nodes`. */
export function balanced(partitions: readonly Placed[], nodes: readonly Node[]): Placed[] {
  const drafts = partitions.map(({ topic, partition, replicas }) => ({ topic, partition, replicas: [...replicas] }));
  while (moveOneReplica(drafts, nodes));
  while (moveOneLeader(drafts, nodes));
  return drafts;
}

function moveOneReplica(drafts: readonly Draft[], nodes: readonly Node[]): boolean {
  const held = new Map(nodes.map(({ nodeId }) => [nodeId, drafts.filter(({ replicas }) => replicas.includes(nodeId))]));
  const fullestFirst = [...held].sort(([, a], [, b]) => b.length - a.length);
  const racks = new Map(nodes.map(({ nodeId, rack }) => [nodeId, rack]));
  const spread = (replicas: readonly number[]) => new Set(replicas.map((id) => racks.get(id))).size;
  for (const [from, many] of fullestFirst) {
    for (const [to, few] of fullestFirst.toReversed().filter(([, few]) => many.length - few.length > 1)) {
      const moved = ({ replicas }: Draft) => replicas.with(replicas.indexOf(from), to);
      const movable = many.filter((draft) =>
        !draft.replicas.includes(to) && spread(moved(draft)) >= spread(draft.replicas)
      );
      if (movable.length === 0) continue;
      // From the topic that is most lopsided between the two, so that each topic evens out too.
      const [here, there] = [many, few].map((drafts) => Map.groupBy(drafts, ({ topic }) => topic));
      const excess = ({ topic }: Draft) => here.get(topic)!.length - (there.get(topic)?.length ?? 0);
      const chosen = movable.reduce((best, draft) => excess(draft) > excess(best) ? draft : best);
      chosen.replicas = moved(chosen);
      return true;
    }
  }
  return false;
}

/** A busy node may share no partition with an idle one, so leadership is passed along the shortest chain between them. */
function moveOneLeader(drafts: readonly Draft[], nodes: readonly Node[]): boolean {
  const leads = Map.groupBy(drafts, ({ replicas }) => replicas[0]);
  const ledBy = (id: number) => leads.get(id) ?? [];
  for (const { nodeId: busy } of nodes.toSorted((a, b) => ledBy(b.nodeId).length - ledBy(a.nodeId).length)) {
    const chains = new Map<number, [Draft, number][]>([[busy, []]]);
    for (const [id, chain] of chains) {
      if (ledBy(busy).length - ledBy(id).length > 1) {
        for (const [draft, next] of chain) draft.replicas = [next, ...draft.replicas.filter((id) => id !== next)];
        return true;
      }
      for (const draft of ledBy(id)) {
        for (const next of draft.replicas) if (!chains.has(next)) chains.set(next, [...chain, [draft, next]]);
      }
    }
  }
  return false;
}
