/**
 * Forwards topics to another cluster, the remote. One node of the site runs the `Sender`, which opens one `Session` after
 * another. A session asks the `Backlog` what is due, and sends it in an `UplinkTransaction`, which also stores the new
 * positions in the remote's progress topic. That topic, and nothing here, says what the remote has: after any failure a new
 * session reads it, and `resume.ts` compares it with the local log. A record that the remote will never take goes to the
 * `DeadLetterQueue` before a position passes it. docs/uplink.md says what users can count on.
 */
import type { Identity } from "../../storage/data_directory.ts";
import { siteIdOf } from "../cluster/site_id.ts";
import { isSuperseded, senderOf } from "../metadata/uplink_scope.ts";
import { conditionsOf } from "./conditions.ts";
import type { UplinkContext } from "./context.ts";
import { Sender } from "./sender.ts";
import { answerForSender } from "./status.ts";

/** Runs a sender whenever the metadata names this node. Ending one does not wait for a remote that may never answer. */
export function keepForwarding(context: UplinkContext, identity: Identity): Disposable {
  const { metadata, nodeId, peers, problems } = context;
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
    current = { sender: new Sender(context, siteIdOf(identity, metadata), node.uplink!, stop.signal), stop };
    current.sender.run();
  };
  answerForSender(context, () => current?.sender);
  const parts = new DisposableStack();
  parts.defer(resign);
  parts.use(metadata.onChange(follow));
  parts.use(problems.watch(() => current ? conditionsOf(current.sender, metadata.image) : []));
  follow();
  return parts;
}
