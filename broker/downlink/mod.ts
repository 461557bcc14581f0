/**
 * Keeps read-only copies of the remote's topics. One node of the site runs the `Copier`. It looks the source's topics up
 * (`source_topics.ts`), has the controller make a local topic like each (`local_topic.ts`), and has a `Follower` fetch their
 * records, which a `PartitionCopy` appends at their own offsets. docs/downlink.md says what users can count on.
 *
 * What must hold:
 * - Progress is the local log's end, and nothing else. So any node can take over, and a stretch may be stored twice.
 * - What is needed to doubt a stretch later, its source's epoch and whether it had holes, is committed before the stretch.
 * - A topic that has had a local record never becomes a copy.
 */
import { copierOf } from "../metadata/copies.ts";
import { conditionsOf, versionConditions } from "./conditions.ts";
import type { DownlinkContext } from "./context.ts";
import { Copier } from "./copier.ts";
import { answerForCopier } from "./status.ts";

/** Runs a copier whenever the metadata names this node. */
export function keepCopying(context: DownlinkContext): Disposable {
  const { metadata, peers, problems } = context;
  let current: Copier | undefined;
  const resign = () => current = void current?.stop();
  const follow = () => {
    if (metadata.image.version < 2 || copierOf(metadata.image)?.incarnation !== peers.incarnation) return resign();
    // A faulty peer could have registered this node with a downlink that it lacks.
    if (current || !context.config.settings["downlink.topics"]) return;
    current = new Copier(context);
    current.run();
  };
  answerForCopier(context, () => current);
  const parts = new DisposableStack();
  parts.defer(resign);
  parts.use(metadata.onChange(follow));
  parts.use(problems.watch(() => current ? conditionsOf(current) : versionConditions(context)));
  follow();
  return parts;
}
