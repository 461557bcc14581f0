/** Forwards topics to another cluster. docs/uplink.md says what holds, and `session.ts` and `resume.ts` why. */
import type { Identity } from "../../storage/data_directory.ts";
import type { Services } from "../services.ts";
import { conditionsOf } from "./conditions.ts";
import { isSuperseded, senderOf } from "../metadata/uplink_scope.ts";
import { Sender } from "./sender.ts";
import { siteIdOf } from "../cluster/site_id.ts";
import { answerForSender } from "./status.ts";

/** Runs a sender whenever the metadata names this node. Ending one does not wait for a remote that may never answer. */
export function keepForwarding(services: Services, identity: Identity): Disposable {
  const { metadata, nodeId, peers, problems } = services;
  let current: { sender: Sender; stop: AbortController } | undefined;
  const resign = () => {
    current?.stop.abort();
    current = undefined;
  };
  const follow = () => {
    const node = senderOf(metadata.image);
    if (node?.id !== nodeId || node.incarnation !== peers.incarnation) return resign();
    // This node may have been cut off for all the time that another was the sender.
    if (current && !isSuperseded({ sender: current.sender.identity }, metadata.image)) return;
    resign();
    const stop = new AbortController();
    current = { sender: new Sender(services, siteIdOf(identity, metadata), node.uplink!, stop.signal), stop };
    current.sender.run();
  };
  answerForSender(services, () => current?.sender);
  const parts = new DisposableStack();
  parts.defer(resign);
  parts.use(metadata.onChange(follow));
  parts.use(problems.watch(() => current ? conditionsOf(current.sender) : []));
  follow();
  return parts;
}
