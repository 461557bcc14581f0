/** Forwards topics to another cluster. docs/uplink.md says what holds, and `session.ts` why. */
import type { Services } from "../services.ts";
import { senderOf } from "./selection.ts";
import { Sender } from "./sender.ts";
import { serveStatusToPeers } from "./status.ts";

/** Runs a sender whenever the metadata names this node. Ending one does not wait for a remote that may never answer. */
export function keepForwarding(services: Services): Disposable {
  const { metadata, nodeId, peers } = services;
  let current: { sender: Sender; stop: AbortController } | undefined;
  const resign = () => {
    current?.stop.abort();
    current = undefined;
  };
  const follow = () => {
    const node = senderOf(metadata.image);
    if (node?.id !== nodeId || node.incarnation !== peers.incarnation) return resign();
    if (current) return;
    const stop = new AbortController();
    current = { sender: new Sender(services, node.uplink!, stop.signal), stop };
    current.sender.run();
  };
  serveStatusToPeers(services, () => current?.sender);
  const parts = new DisposableStack();
  parts.defer(resign);
  parts.use(metadata.onChange(follow));
  follow();
  return parts;
}
