/** The controller's decisions about which nodes vote in the metadata quorum. */
import type { Draft } from "./draft.ts";

function voterCountFor(nodeCount: number): number {
  return nodeCount <= 2 ? 1 : nodeCount <= 4 ? 3 : 5;
}

/**
 * Takes one step towards the right voters, as Raft allows no more at a time. The controller never removes itself: a
 * quorum that lost it half way through could be unable to elect anyone. It hands over instead.
 */
export function adjustVoters(draft: Draft): void {
  const { image, circumstances: { self } } = draft;
  const staying = [...image.nodes.values()].filter((node) => !node.leaving);
  const rankOf = (id: number, directoryId: string): number => {
    const { isHeard, isOverdue, isCaughtUp } = draft.liveness(id);
    if (!image.voters.includes(directoryId)) return draft.isAvailable(id) && isCaughtUp ? 3 : Infinity;
    return directoryId === self ? 0 : isHeard ? 1 : isOverdue ? 4 : 2;
  };
  const ranked = staying.map(({ id, directoryId }) => ({ directoryId, rank: rankOf(id, directoryId) }))
    .filter(({ rank }) => rank < Infinity).sort((a, b) => a.rank - b.rank).map(({ directoryId }) => directoryId);
  const wanted = ranked.slice(0, voterCountFor(ranked.length));
  if (wanted.length === 0) return;
  // Each step leaves a slow node one entry behind. Undoing a step for lack of that node would never let it catch up.
  const catchingUp = staying.filter(({ id, directoryId }) => draft.isAvailable(id) && !ranked.includes(directoryId));
  const kept = ranked.slice(0, voterCountFor(ranked.length + catchingUp.length));

  const isHeard = (directoryId: string) => {
    const node = image.nodeOfDirectory(directoryId);
    return node !== undefined && draft.liveness(node.id).isHeard;
  };
  const steps = [
    ...wanted.filter((id) => !image.voters.includes(id)).map((id) => [...image.voters, id]),
    ...image.voters.filter((id) => !kept.includes(id) && id !== self).map((id) =>
      image.voters.filter((other) => other !== id)
    ),
  ];
  const voters = steps.find((step) => step.filter(isHeard).length > step.length / 2);
  if (!voters) return;
  draft.add({ kind: "voters", voters });
  draft.notes.push(`The voters are now nodes ${voters.map((id) => image.nodeOfDirectory(id)?.id ?? id).join(", ")}`);
}

export function finishFormation(draft: Draft): void {
  const { awaitedNodes, nodes, voters } = draft.image;
  if (awaitedNodes > 0 && nodes.size >= awaitedNodes && voters.length >= voterCountFor(awaitedNodes)) {
    draft.add({ kind: "formation", awaitedNodes: 0 });
  }
}
