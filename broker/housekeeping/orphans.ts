import { WakeableSleep } from "../../host/async.ts";
import { ignoreRefusal } from "../../protocol/errors.ts";
import { callNode } from "../cluster/call_node.ts";
import { askIfOwed } from "../coordinators/transactions/messages.ts";
import type { Participant } from "../coordinators/transactions/participant.ts";
import { TRANSACTIONS_TOPIC } from "../metadata/topic_names.ts";
import type { ChoreContext } from "../partitions/chores.ts";
import type { Partition } from "../partitions/partition.ts";

export interface OrphansContext extends ChoreContext {
  readonly participant: Participant;
}

const REVIEW_INTERVAL_MS = 60_000;

/**
 * Aborts the transactions that no coordinator will end, as after damage or a recovery from one survivor. Each would hold
 * back `read_committed` consumers and retention for good.
 */
export async function abortOrphans(context: OrphansContext, signal: AbortSignal): Promise<void> {
  const { host: { clock }, config: { settings }, replicas } = context;
  const pause = new WakeableSleep(clock, signal);
  const maxTimeoutMs = settings["transaction.max.timeout.ms"];
  while (await pause.sleep(Math.min(REVIEW_INTERVAL_MS, maxTimeoutMs))) {
    for (const partition of replicas.all().filter(({ isLeader }) => isLeader)) {
      const { producers, transactions, storage } = partition.log;
      for (const [producerId, firstOffset] of [...transactions.open]) {
        const idleMs = storage.runningMs() - (producers.get(producerId)?.lastSeenMs ?? 0);
        if (idleMs < maxTimeoutMs || signal.aborted) continue;
        await abortIfOrphan(context, partition, producerId, firstOffset).catch(ignoreRefusal);
      }
    }
  }
}

async function abortIfOrphan(
  context: OrphansContext,
  partition: Partition,
  producerId: number,
  firstOffset: number,
): Promise<void> {
  const { id: { topicId, index }, log, leaderEpoch } = partition;
  const shards = context.metadata.image.topics.get(TRANSACTIONS_TOPIC)?.partitions ?? [];
  for (const [shard, { leader }] of shards.entries()) {
    if ((await callNode(context, leader, askIfOwed, { shard, producerId, topicId, index })).isOwed) return;
  }
  const isUnchanged = partition.leaderEpoch === leaderEpoch && log.transactions.open.get(producerId) === firstOffset;
  if (!isUnchanged || log.transactions.isPartial) return;
  await context.participant.abortOrphan(partition, producerId);
}
