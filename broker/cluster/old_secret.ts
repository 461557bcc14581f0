import type { Problem } from "../base/problem.ts";
import type { BrokerConfig } from "../config/mod.ts";
import type { Membership } from "./membership.ts";

/** A node that accepts two secrets is part-way through a change of secret, and says which step is next. */
export function oldSecretConditions({ cluster }: BrokerConfig, membership: Membership): Problem[] {
  if (!cluster?.oldSecret) return [];
  return [{
    kind: "old-secret",
    severity: "warning",
    summary: "The old cluster secret is still accepted",
    effect: "Whoever has it can join the cluster, and read or change everything",
    nextStep: nextStepOf(membership),
  }];
}

function nextStepOf({ peers, metadata, lastRegistered }: Membership): string {
  const names = (nodes: readonly { directoryId: string }[]) =>
    nodes.map(({ directoryId }) => {
      const member = metadata?.image.nodeOfDirectory(directoryId);
      return member ? `node ${member.id}` : peers.nameOf(directoryId);
    }).sort().join(" and ");
  const lacking = peers.all().map(({ link }) => link.peer).filter((it) => peers.lacksNewSecret(it.directoryId));
  const outdated = lacking.filter(({ protocol }) => protocol.version < 2);
  if (outdated.length > 0) {
    return `Upgrade ${names(outdated)} first, since its release takes only one secret`;
  }
  if (lacking.length > 0) {
    return `Give ${names(lacking)} this node's RIVULET_CLUSTER_SECRET and ` +
      "RIVULET_CLUSTER_OLD_SECRET, and restart one at a time";
  }
  if (!lastRegistered) return "Keep RIVULET_CLUSTER_OLD_SECRET until this node has joined its cluster";
  const unheard = [...metadata!.image.nodes.values()]
    .filter((node) => node !== lastRegistered && !peers.get(node.directoryId));
  if (unheard.length > 0) {
    return `Bring back ${names(unheard)}, which may still lack the new secret`;
  }
  return "Every node has the new secret, so remove RIVULET_CLUSTER_OLD_SECRET, and restart one node at a time";
}
