import type { Method } from "../peers/link.ts";
import { callPeer, type Lane } from "../peers/relay.ts";
import type { Metadata } from "./metadata.ts";
import type { Peers } from "../peers/peers.ts";

/** What it takes to reach any node by its id. */
export interface Cluster {
  readonly metadata: Metadata;
  readonly peers: Peers;
  readonly nodeId: number;
}

/** Calls another node, or this one. Throws a `KafkaError`. */
export function callNode<Request, Response>(
  { metadata, peers, nodeId: ownId }: Cluster,
  nodeId: number,
  method: Method<Request, Response>,
  request: Request,
  lane: Lane = "control",
): Promise<Response> {
  if (nodeId === ownId) return peers.callSelf(method, request);
  return callPeer(peers, metadata.image.directoryOf(nodeId), lane, method, request);
}
