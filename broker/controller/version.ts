/**
 * A release stops on a metadata record that it does not know. So the cluster has a version, the least that its nodes
 * speak, and whatever came with a later one waits until the last node has been upgraded.
 */
import type { Draft } from "./draft.ts";

/** The version never falls again: from here on, nodes of an older release are refused. */
export function raiseVersion(draft: Draft): void {
  const { nodes, awaitedNodes, version: current } = draft.image;
  // The nodes that a new cluster still waits for may be older.
  if (nodes.size === 0 || awaitedNodes > 0) return;
  const version = Math.min(...nodes.values().map(({ protocolVersion }) => protocolVersion));
  if (version > current) draft.add({ kind: "version", version });
}
