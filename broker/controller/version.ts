/**
 * A release stops on a metadata record that it does not know. So the cluster has a version, the least that its nodes
 * speak, and whatever came with a later one waits until the last node has been upgraded.
 */
import { ErrorCode, KafkaError } from "../../protocol/errors.ts";
import type { Draft } from "./draft.ts";
import type { Image } from "../metadata/image.ts";

/** Throws unless every node speaks `version`. `feature` is the subject of the message. */
export function requireVersion(image: Image, version: number, feature: string): void {
  if (image.version >= version) return;
  const older = [...image.nodes.values()].filter(({ protocolVersion }) => protocolVersion < version);
  const remedy = older.length > 0
    ? `upgrade ${older.map(({ id }) => `node ${id}`).join(" and ")} first`
    : "try again once the cluster has formed";
  throw new KafkaError(ErrorCode.UnsupportedVersion, `${feature} needs a newer release on every node; ${remedy}`);
}

/** The version never falls again: from here on, nodes of an older release are refused. */
export function raiseVersion(draft: Draft): void {
  const { nodes, awaitedNodes, version: current } = draft.image;
  // The nodes that a new cluster still waits for may be older.
  if (nodes.size === 0 || awaitedNodes > 0) return;
  const version = Math.min(...nodes.values().map(({ protocolVersion }) => protocolVersion));
  if (version > current) draft.add({ kind: "version", version });
}
