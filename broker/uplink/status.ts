import { formatAddress } from "../../host/mod.ts";
import { readBatchHeader } from "../../protocol/batch.ts";
import { ErrorCode, ignoreRefusal, KafkaError } from "../../protocol/errors.ts";
import { problemOfLoss } from "../base/loss_problems.ts";
import { mergeLosses } from "../base/losses.ts";
import type { LossKind } from "../base/problem.ts";
import { problemShape } from "../base/problem_shapes.ts";
import * as is from "../base/shape.ts";
import { callNode, type Cluster } from "../cluster/call_node.ts";
import { requireVersion, unrecordedLosses } from "../metadata/image.ts";
import type { TopicState } from "../metadata/records.ts";
import { hasUplink, isForwarded, senderOf } from "../metadata/uplink_scope.ts";
import { method } from "../peers/link.ts";
import { conditionsOf } from "./conditions.ts";
import type { UplinkContext } from "./context.ts";
import type { Health } from "./health.ts";
import { countRemoved, countWaiting } from "./removals.ts";
import type { Sender } from "./sender.ts";
import type { Position } from "./span.ts";

const backlog = {
  /** In offsets, so markers and aborted records count. A partition without a leader does not. */
  backlog: is.number,
  /** By the timestamp of the first record that waits. */
  oldestAgeMs: is.nullable(is.number),
};
const backlogShape = is.object(backlog);
type BacklogFigures = is.Infer<typeof backlogShape>;

const statusShape = is.object({
  /** "held-up" means that some topics are, and "down" that all are. When "stalled", none moves and no error says why. */
  state: is.oneOf("connecting", "forwarding", "held-up", "stalled", "down"),
  nodeId: is.integer,
  siteId: is.string,
  remote: is.string,
  delivery: is.string,
  ...backlog,
  forwarded: is.number,
  deadLetters: is.number,
  skipped: is.number,
  /** These times are by the sender's wall clock. */
  lastSuccessMs: is.nullable(is.number),
  lastError: is.nullable(is.object({ message: is.string, atMs: is.number })),
  topics: is.array(is.object({ ...backlog, topic: is.string, remoteTopic: is.string, error: is.nullable(is.string) })),
  /** False while a partition has no leader that answers, and so is missing from the backlog. */
  isBacklogKnown: is.optional(is.boolean),
  /** The dead letters that have been neither resent nor deleted, or null if that is not known. */
  unsentDeadLetters: is.optional(is.nullable(is.number)),
  deadLetterTopic: is.optional(is.nullable(is.string)),
  isResending: is.optional(is.boolean),
  /** What holds the resend up. */
  resendError: is.optional(is.nullable(is.string)),
  /** The uplink's own entries in the site's list. */
  problems: is.optional(is.array(problemShape)),
});
export type UplinkStatus = Required<is.Infer<typeof statusShape>>;

/** For the fields that a sender of release 0.1.0 leaves out. */
const STATUS_DEFAULTS = {
  isBacklogKnown: true,
  unsentDeadLetters: null,
  deadLetterTopic: null,
  isResending: false,
  resendError: null,
  problems: [],
};
const OWN_LOSSES: readonly LossKind[] = ["dead-letters", "diverged-history", "unforwarded-records"];

const statusMethod = method("uplinkStatus", is.nothing, statusShape);
const resendMethod = method("uplinkResend", is.nothing, is.object({ records: is.natural }));
const confirmMethod = method("uplinkConfirm", is.object({ topicId: is.string }), is.nullable(is.array(is.integer)));

export function answerForSender(context: UplinkContext, running: () => Sender | undefined): void {
  const { peers } = context;
  const sender = () => {
    const current = running();
    if (!current) throw noSender();
    return current;
  };
  peers.handle(resendMethod, async () => ({ records: await sender().resend() }));
  peers.handle(confirmMethod, ({ topicId }) => sender().confirmForwarded(topicId));
  /** By position, so that a backlog which does not move is read only once. */
  let known = new Map<string, number | undefined>();
  peers.handle(statusMethod, async () => {
    const current = sender();
    const [before, after] = [known, known = new Map()];
    return await statusOf(context, current, async (position) => {
      const key = JSON.stringify(position);
      return after.set(key, before.get(key) ?? await timestampAt(context, position)).get(key);
    });
  });
}

/** Undefined if no node has an uplink. Throws a `KafkaError`. */
export async function uplinkStatus(
  context: Cluster & Pick<UplinkContext, "problems">,
): Promise<UplinkStatus | undefined> {
  const { image } = context.metadata;
  if (!hasUplink(image)) return undefined;
  const node = senderOf(image);
  if (!node) throw noSender();
  const status = { ...STATUS_DEFAULTS, ...await callNode(context, node.id, statusMethod, undefined) };
  const { metadata: { image: latest }, problems: { undelivered }, nodeId } = context;
  const losses = mergeLosses([
    ...latest.losses.open,
    ...undelivered.flatMap((it) => unrecordedLosses(latest, nodeId, it)),
  ])
    .filter(({ kind }) => OWN_LOSSES.includes(kind));
  return { ...status, problems: [...status.problems, ...losses.map(problemOfLoss)] };
}

/** Starts to send the dead letters again, and returns their number. Throws a `KafkaError`. */
export async function resendDeadLetters(cluster: Cluster): Promise<{ records: number }> {
  const { image } = cluster.metadata;
  if (!hasUplink(image)) throw new KafkaError(ErrorCode.InvalidRequest, "There is no uplink");
  requireVersion(image, 2, "Resending dead letters");
  const node = senderOf(image);
  if (!node) throw noSender();
  return await callNode(cluster, node.id, resendMethod, undefined);
}

/** Where each partition ends, if the sender confirms that the remote has all of a topic's records. */
export async function confirmForwarded(
  cluster: Cluster,
  { id, name }: TopicState,
): Promise<readonly number[] | undefined> {
  const { image } = cluster.metadata;
  const node = isForwarded(image, name) ? senderOf(image) : undefined;
  return node &&
    (await callNode(cluster, node.id, confirmMethod, { topicId: id }).catch(ignoreRefusal) ?? undefined);
}

function noSender(): KafkaError {
  return new KafkaError(ErrorCode.BrokerNotAvailable, "No node that has the uplink's settings is running");
}

async function statusOf(
  context: UplinkContext,
  sender: Sender,
  timestampAt: (position: Position) => Promise<number | undefined>,
): Promise<UplinkStatus> {
  const { router, metadata, nodeId, host: { clock }, config: { settings } } = context;
  const { health, refusalTracker, deadLetterQueue } = sender;
  const sources = sender.backlog.sources();
  const [deadLetters] = sender.backlog.deadLetterSources();
  const allBounds = await router.listOffsets({
    partitions: [...sources, ...sender.backlog.deadLetterSources()].map(({ position: { topicId, index } }) => ({
      topicId,
      index,
    })),
  });
  const partitions = [];
  for (const [at, { topic, position }] of sources.entries()) {
    const { startOffset = 0, stableOffset = 0 } = allBounds[at] ?? {};
    const offset = Math.max(position.offset, startOffset);
    const timestamp = offset < stableOffset
      ? await timestampAt({ topicId: topic.id, index: position.index, offset })
      : undefined;
    const bounds = allBounds[at];
    const isLost = bounds && !sender.removals.isInDoubt({ topic, position }, bounds);
    partitions.push({
      topic,
      isLeaderless: allBounds[at] === null,
      backlog: allBounds[at] ? countWaiting(position, allBounds[at]) : 0,
      oldestAgeMs: timestamp === undefined ? null : Math.max(0, clock.wallMs() - timestamp),
      removed: isLost ? countRemoved(topic.partitions[position.index], position.offset, bounds) : 0,
    });
  }
  const topics = Array.from(
    Map.groupBy(partitions, ({ topic }) => topic),
    ([{ id, name }, partitions]) => (
      {
        topic: name,
        remoteTopic: settings["uplink.topic.prefix"] + name,
        ...totalOf(partitions),
        error: refusalTracker.reportedErrorOf(id) ??
          (partitions.some(({ isLeaderless }) => isLeaderless) ? "A partition has no leader that answers" : null),
      }
    ),
  ).sort((a, b) => a.topic.localeCompare(b.topic));
  const resendError = deadLetterQueue.resend && refusalTracker.reportedErrorOf(deadLetters?.topic.id) || null;
  const isHeldUp = resendError !== null || topics.some(({ error }) => error !== null);
  const ofDeadLetters = allBounds[sources.length];
  return {
    state: stateOf(health, isHeldUp),
    nodeId,
    siteId: sender.siteId,
    remote: settings["uplink.bootstrap.servers"]!.map(formatAddress).join(),
    delivery: settings["uplink.delivery"],
    ...totalOf(topics),
    ...sender.counts,
    skipped: partitions.reduce((sum, { removed }) => sum + removed, sender.counts.skipped),
    lastSuccessMs: health.lastSuccessMs,
    lastError: health.lastError ?? null,
    topics,
    isBacklogKnown: !partitions.some(({ isLeaderless }) => isLeaderless),
    unsentDeadLetters: !deadLetters ? 0 : ofDeadLetters && countWaiting(deadLetters.position, ofDeadLetters),
    deadLetterTopic: deadLetters?.topic.name ?? null,
    isResending: deadLetterQueue.resend !== undefined,
    resendError,
    problems: conditionsOf(sender, metadata.image),
  };
}

function stateOf({ isDown, isStalled, isBacklogChecked }: Health, isHeldUp: boolean): UplinkStatus["state"] {
  if (isDown) return "down";
  if (isStalled) return "stalled";
  return !isBacklogChecked ? "connecting" : isHeldUp ? "held-up" : "forwarding";
}

function totalOf(parts: readonly BacklogFigures[]): BacklogFigures {
  const ages = parts.flatMap(({ oldestAgeMs }) => oldestAgeMs ?? []);
  return {
    backlog: parts.reduce((sum, { backlog }) => sum + backlog, 0),
    oldestAgeMs: ages.length > 0 ? Math.max(...ages) : null,
  };
}

async function timestampAt({ router }: UplinkContext, position: Position): Promise<number | undefined> {
  const read = await router.read({ ...position, maxBytes: 1 }).catch(ignoreRefusal);
  if (!read?.bytes.length) return undefined;
  const { logAppendTime, baseTimestamp, maxTimestamp } = readBatchHeader(read.bytes);
  return logAppendTime ? maxTimestamp : baseTimestamp < 0 ? undefined : baseTimestamp;
}
