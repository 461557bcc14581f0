import { formatAddress } from "../../host/mod.ts";
import { ErrorCode, KafkaError } from "../../protocol/errors.ts";
import { problemOfLoss } from "../base/loss_problems.ts";
import type { LossKind } from "../base/problem.ts";
import { problemShape } from "../base/problem_shapes.ts";
import * as is from "../base/shape.ts";
import { callNode, type Cluster } from "../cluster/call_node.ts";
import { copierOf, hasDownlink } from "../metadata/copies.ts";
import { requireVersion } from "../metadata/image.ts";
import { method } from "../peers/link.ts";
import { conditionsOf } from "./conditions.ts";
import type { DownlinkContext } from "./context.ts";
import type { Copier } from "./copier.ts";

/** In offsets, so markers and aborted records count. Null while the source does not say. */
const lag = is.nullable(is.number);

const statusShape = is.object({
  /** "held-up" means that some topics are, and "down" that all are. When "stalled", the source's answer is overdue. */
  state: is.oneOf("connecting", "copying", "held-up", "stalled", "down"),
  nodeId: is.integer,
  remote: is.string,
  lag,
  /** Records, since that node took the downlink over. */
  copied: is.number,
  /** These times are by that node's wall clock. An answer without records is a success too. */
  lastSuccessMs: is.nullable(is.number),
  lastError: is.nullable(is.object({ message: is.string, atMs: is.number })),
  /** A copy that no longer matches `downlink.topics` is not followed. */
  topics: is.array(is.object({ topic: is.string, isFollowed: is.boolean, lag, error: is.nullable(is.string) })),
  /** The downlink's own entries in the site's list. */
  problems: is.array(problemShape),
});
export type DownlinkStatus = is.Infer<typeof statusShape>;

const OWN_LOSSES: readonly LossKind[] = ["downlink-gap", "downlink-recopied"];

const statusMethod = method("downlinkStatus", is.nothing, statusShape);

export function answerForCopier(context: DownlinkContext, running: () => Copier | undefined): void {
  context.peers.handle(statusMethod, () => {
    const copier = running();
    if (!copier) throw noCopier();
    return statusOf(context, copier);
  });
}

/** Undefined if no node has a downlink. Throws a `KafkaError`. */
export async function downlinkStatus(cluster: Cluster): Promise<DownlinkStatus | undefined> {
  const { image } = cluster.metadata;
  if (!hasDownlink(image)) return undefined;
  requireVersion(image, 2, "The downlink");
  const node = copierOf(image);
  if (!node) throw noCopier();
  return await callNode(cluster, node.id, statusMethod, undefined);
}

function statusOf(
  { nodeId, metadata: { image }, config: { settings } }: DownlinkContext,
  copier: Copier,
): DownlinkStatus {
  const { outage, hasConnected, progress, lastSuccessMs, lastError } = copier;
  const known = new Set(progress.map(({ topic }) => topic));
  const unseen = image.topics.values().filter(({ name, copy }) => copy && !known.has(name))
    .map(({ name }) => ({ topic: name, lag: null, error: null }));
  const topics = [...progress, ...unseen].map((it) => ({ ...it, isFollowed: copier.follows(it.topic) }))
    .sort((a, b) => a.topic.localeCompare(b.topic));
  const isStalled = copier.silenceMs !== undefined;
  const isLagKnown = hasConnected && !outage && !isStalled && progress.every(({ lag }) => lag !== null);
  const isHeldUp = progress.some(({ error }) => error !== null);
  const losses = image.losses.open.filter(({ kind }) => OWN_LOSSES.includes(kind));
  return {
    state: outage ? "down" : !hasConnected ? "connecting" : isStalled ? "stalled" : isHeldUp ? "held-up" : "copying",
    nodeId,
    remote: settings["uplink.bootstrap.servers"]!.map(formatAddress).join(),
    lag: isLagKnown ? progress.reduce((sum, { lag }) => sum + lag!, 0) : null,
    copied: copier.copiedCount,
    lastSuccessMs,
    lastError,
    topics,
    problems: [...conditionsOf(copier), ...losses.map(problemOfLoss)],
  };
}

function noCopier(): KafkaError {
  return new KafkaError(ErrorCode.BrokerNotAvailable, "No node that has the downlink's settings is running");
}
