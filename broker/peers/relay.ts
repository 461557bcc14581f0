/**
 * Carries a call round a cut link, by way of a node that reaches both ends. The callee takes it for a call of that node's,
 * so this suits only methods whose handlers do not look at the link.
 */
import { ErrorCode, KafkaError } from "../../protocol/errors.ts";
import * as is from "../base/shape.ts";
import { type Link, type Method, method } from "./link.ts";
import type { Peers } from "./peers.ts";

/** Records go on a link of their own, so that they hold up no ping. */
export type Lane = "control" | "bulk";

/** The two ends check the shapes of what they exchange. */
const unchecked = (_value: unknown): _value is unknown => true;
const Relayed = is.object({
  to: is.string,
  lane: is.oneOf("control", "bulk"),
  name: is.string,
  request: unchecked,
  /** The request's own, which can travel only at the top of a body. */
  bytes: is.optional(is.bytes),
});
const relayMethod = method("relay", Relayed, unchecked);

export function serveAsRelay(peers: Peers): void {
  peers.handle(relayMethod, async ({ to, lane, name, request, bytes }) => {
    const whole = bytes ? { ...request as object, bytes: bytes.slice() } : request;
    return await (await linkTo(peers, to, lane)).call(method(name, unchecked, unchecked), whole);
  });
}

/** As `Link.call`, directly if the node answers, and otherwise through one that it does answer. */
export async function callPeer<Request, Response>(
  peers: Peers,
  to: string,
  lane: Lane,
  called: Method<Request, Response>,
  request: Request,
): Promise<Response> {
  const relay = peers.get(to) ? undefined : peers.all().find(({ standing }) => standing.hears?.includes(to));
  if (!relay) return await (await linkTo(peers, to, lane)).call(called, request);
  const { bytes } = (request ?? {}) as { bytes?: Uint8Array };
  const relayed = { to, lane, name: called.name, request: bytes ? { ...request, bytes: undefined } : request, bytes };
  const link = await linkTo(peers, relay.link.peer.directoryId, lane);
  return await link.call({ ...relayMethod, response: called.response }, relayed);
}

function linkTo(peers: Peers, directoryId: string, lane: Lane): Link | Promise<Link> {
  const link = lane === "bulk" ? peers.bulkLink(directoryId) : peers.get(directoryId)?.link;
  if (!link) throw new KafkaError(ErrorCode.BrokerNotAvailable, `Cannot reach ${peers.nameOf(directoryId)}`);
  return link;
}
