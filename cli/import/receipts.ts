/**
 * What earlier runs have copied, kept as the commits of a group that has no members: a topic's are deleted with it.
 * A receipt may be behind, or have expired. The records themselves are then compared (agreement.ts).
 */
import type { Client } from "../../protocol/client/client.ts";
import { commitPositions, commitsOf } from "../../protocol/client/offsets.ts";
import { byName, type Position } from "../../protocol/client/partitions.ts";

export const RECEIPT_GROUP = "__rivulet_import";

/** Everything below `offset` came from that topic of that cluster. */
export interface Receipt extends Position {
  readonly clusterId: string;
  /** Zero before Kafka 2.8. */
  readonly topicId: string;
  /** When the run began that read up to `offset`. */
  readonly timeMs: number;
}

export async function readReceipts(site: Client): Promise<Map<string, Receipt>> {
  return byName((await commitsOf(site, RECEIPT_GROUP)).flatMap(({ metadata = "", ...position }) => {
    const [, timeMs, topicId, clusterId] = /^(\d+),([^,]*),(.*)$/s.exec(metadata) ?? [];
    return timeMs ? [{ ...position, clusterId, topicId, timeMs: Number(timeMs) }] : [];
  }));
}

export async function writeReceipts(site: Client, receipts: readonly Receipt[]): Promise<void> {
  if (receipts.length === 0) return;
  const commits = receipts.map((receipt) => ({
    ...receipt,
    metadata: [receipt.timeMs, receipt.topicId, receipt.clusterId].join(),
  }));
  await commitPositions(site, RECEIPT_GROUP, commits);
}
