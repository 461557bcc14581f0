import { KafkaError } from "../../protocol/errors.ts";
import { TRANSACTIONS_TOPIC } from "../metadata/topic_names.ts";
import type { Partition } from "../replication/partition.ts";
import type { Services } from "../services.ts";
import { askIfOwed, callNode } from "../transactions/messages.ts";
import { Nap } from "./chores.ts";

/**
 * Aborts the transactions that no coordinator will end, as after damage or a recovery from one survivor. Each would hold
 * back `read_committed` consumers and retention for good.
 */
export async function abortOrphans(services: Services, signal: AbortSignal): Promise<void> {
  const { host: { clock }, config: { settings }, replicas } = services;
  const nap = new Nap(clock, signal);
  let before = new Map<Partition, ReadonlyMap<number, number>>();
  // Whatever is open at two looks in a row has outlasted every timeout.
  while (await nap.take(settings["transaction.max.timeout.ms"])) {
    const led = replicas.all().filter(({ isLeader, log }) => isLeader && log.transactions.open.size > 0);
    const now = new Map(led.map((partition) => [partition, new Map(partition.log.transactions.open)]));
    for (const [partition, open] of now) {
      for (const [producerId, firstOffset] of open) {
        if (before.get(partition)?.get(producerId) !== firstOffset || signal.aborted) continue;
        await abortIfOrphan(services, partition, producerId, firstOffset).catch((error) => {
          if (!(error instanceof KafkaError)) throw error;
        });
      }
    }
    before = now;
  }
}

async function abortIfOrphan(
  services: Services,
  partition: Partition,
  producerId: number,
  firstOffset: number,
): Promise<void> {
  const { id: { topicId, index }, log, leaderEpoch } = partition;
  const shards = services.metadata.image.topics.get(TRANSACTIONS_TOPIC)?.partitions ?? [];
  for (const [shard, { leader }] of shards.entries()) {
    if ((await callNode(services, leader, askIfOwed, { shard, producerId, topicId, index })).isOwed) return;
  }
  const isUnchanged = partition.leaderEpoch === leaderEpoch && log.transactions.open.get(producerId) === firstOffset;
  if (!isUnchanged || log.transactions.isPartial) return;
  const { epoch: producerEpoch = 0, lastMarker } = log.producers.get(producerId) ?? {};
  const coordinatorEpoch = lastMarker?.coordinatorEpoch ?? 0;
  await services.participant.mark(partition, { producerId, producerEpoch, isCommit: false, coordinatorEpoch });
  services.host.logger.warn(
    `Aborted the transaction at offset ${firstOffset} of ${partition.name}: no coordinator knows of it`,
  );
}
