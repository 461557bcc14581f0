import { formatAddress } from "../../host/mod.ts";
import { readBatchHeader } from "../../protocol/batch.ts";
import { ErrorCode, ignoreRefusal, KafkaError } from "../../protocol/errors.ts";
import { callNode } from "../cluster/call_node.ts";
import { method } from "../cluster/peers/link.ts";
import type { UplinkCounts } from "../metadata/records.ts";
import type { Services } from "../services.ts";
import type { Position } from "./progress.ts";
import { senderOf } from "./selection.ts";
import type { Sender } from "./sender.ts";

interface Backlog {
  /** In offsets, so markers and aborted records count. A partition without a leader does not. */
  readonly backlog: number;
  /** By the timestamp of the first record that waits. */
  readonly oldestAgeMs: number | null;
}

export interface UplinkStatus extends UplinkCounts, Backlog {
  /** "held-up" means that some topics are, and "down" that all are. */
  readonly state: "connecting" | "forwarding" | "held-up" | "down";
  readonly nodeId: number;
  readonly siteId: string;
  readonly remote: string;
  readonly delivery: string;
  /** These times are by the sender's wall clock. */
  readonly lastSuccessMs: number | null;
  readonly lastError: { readonly message: string; readonly atMs: number } | null;
  readonly topics:
    readonly (Backlog & { readonly topic: string; readonly remoteTopic: string; readonly error: string | null })[];
}

const statusMethod = method<void, UplinkStatus>("uplinkStatus");

export function serveStatusToPeers({ peers }: Services, sender: () => Sender | undefined): void {
  /** By position, so that a backlog which does not move is read only once. */
  let known = new Map<string, number | undefined>();
  peers.handle(statusMethod, async () => {
    const current = sender();
    if (!current) throw noSender();
    const [before, after] = [known, known = new Map()];
    return await statusOf(current, async (position) => {
      const key = JSON.stringify(position);
      return after.set(key, before.get(key) ?? await timestampAt(current.services, position)).get(key);
    });
  });
}

/** Undefined if no node has an uplink. Throws a `KafkaError`. */
export async function uplinkStatus(services: Services): Promise<UplinkStatus | undefined> {
  const { image } = services.metadata;
  if (!image.nodes.values().some(({ uplink }) => uplink)) return undefined;
  const node = senderOf(image);
  if (!node) throw noSender();
  return await callNode(services, node.id, statusMethod, undefined);
}

/** What an operator should hear of, in words. */
export function problemsOf({ state, lastError, backlog, topics }: UplinkStatus): string[] {
  if (state === "down") return [`The uplink is down, with ${backlog} record(s) waiting: ${lastError!.message}`];
  const heldUp = topics.filter(({ error }) => error !== null);
  if (heldUp.length === 0) return [];
  const more = heldUp.length > 1 ? ` and ${heldUp.length - 1} more` : "";
  return [`The uplink cannot forward ${heldUp[0].topic}${more}: ${heldUp[0].error}`];
}

function noSender(): KafkaError {
  return new KafkaError(ErrorCode.BrokerNotAvailable, "No node that has the uplink's settings is running");
}

async function statusOf(
  sender: Sender,
  timestampAt: (position: Position) => Promise<number | undefined>,
): Promise<UplinkStatus> {
  const { services: { router, nodeId, host: { clock }, config: { settings } }, setbacks } = sender;
  const sources = sender.sources();
  const extents = await router.survey({ partitions: sources.map(({ position }) => position) });
  const partitions = [];
  for (const [at, { topic, position }] of sources.entries()) {
    const { startOffset = 0, stableOffset = 0 } = extents[at] ?? {};
    const offset = Math.max(position.offset, startOffset);
    const timestamp = offset < stableOffset
      ? await timestampAt({ topicId: topic.id, index: position.index, offset })
      : undefined;
    partitions.push({
      topic,
      backlog: Math.max(0, stableOffset - offset),
      oldestAgeMs: timestamp === undefined ? null : Math.max(0, clock.wallMs() - timestamp),
      gap: offset - position.offset,
    });
  }
  const topics = Array.from(Map.groupBy(partitions, ({ topic }) => topic), ([{ id, name }, partitions]) => (
    {
      topic: name,
      remoteTopic: settings["uplink.topic.prefix"] + name,
      ...totalOf(partitions),
      error: setbacks.troubleOf(id) ?? null,
    }
  )).sort((a, b) => a.topic.localeCompare(b.topic));
  const isHeldUp = topics.some(({ error }) => error !== null);
  return {
    state: sender.isStopped ? "down" : !sender.progress.isKnown ? "connecting" : isHeldUp ? "held-up" : "forwarding",
    nodeId,
    siteId: sender.siteId,
    remote: settings["uplink.bootstrap.servers"]!.map(formatAddress).join(),
    delivery: settings["uplink.delivery"],
    ...totalOf(topics),
    ...sender.counts,
    skipped: partitions.reduce((sum, { gap }) => sum + gap, sender.counts.skipped),
    lastSuccessMs: sender.lastSuccessMs,
    lastError: sender.lastError ?? null,
    topics,
  };
}

function totalOf(parts: readonly Backlog[]): Backlog {
  const ages = parts.flatMap(({ oldestAgeMs }) => oldestAgeMs ?? []);
  return {
    backlog: parts.reduce((sum, { backlog }) => sum + backlog, 0),
    oldestAgeMs: ages.length > 0 ? Math.max(...ages) : null,
  };
}

async function timestampAt({ router }: Services, position: Position): Promise<number | undefined> {
  const read = await router.read({ ...position, maxBytes: 1 }).catch(ignoreRefusal);
  if (!read?.bytes.length) return undefined;
  const { logAppendTime, baseTimestamp, maxTimestamp } = readBatchHeader(read.bytes);
  return logAppendTime ? maxTimestamp : baseTimestamp < 0 ? undefined : baseTimestamp;
}
