import { sleep } from "../../host/async.ts";
import type { Clock } from "../../host/mod.ts";
import { type ErrorCode, isRefusal } from "../../protocol/errors.ts";
import type { Method } from "../peers/link.ts";
import { callPeer, type Lane } from "../peers/relay.ts";
import type { Metadata } from "./metadata.ts";
import type { Peers } from "../peers/peers.ts";

/** Long enough for a leader to be replaced. */
const PATIENCE_MS = 10_000;
const RETRY_MS = 50;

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

/** Repeats an attempt for a while, for as long as it meets one of the `passing` refusals. */
export async function patiently<Result>(
  { host: { clock } }: { readonly host: { readonly clock: Clock } },
  passing: readonly ErrorCode[],
  signal: AbortSignal,
  attempt: () => Promise<Result>,
): Promise<Result> {
  for (const deadlineMs = clock.monotonicMs() + PATIENCE_MS;; await sleep(clock, RETRY_MS, signal)) {
    try {
      return await attempt();
    } catch (error) {
      const isPassing = isRefusal(error, ...passing);
      if (!isPassing || signal.aborted || clock.monotonicMs() >= deadlineMs) throw error;
    }
  }
}
