import { ignoreRefusal } from "../../protocol/errors.ts";
import { callNode } from "../cluster/call_node.ts";
import { abortForRoom } from "../coordinators/transactions/messages.ts";
import { TRANSACTIONS_TOPIC } from "../metadata/topic_names.ts";
import { attempt, type ChoreContext } from "../partitions/chores.ts";
import type { Partition } from "../partitions/partition.ts";

const ASK_INTERVAL_MS = 250;

/**
 * Aborts the open transactions that keep a ring buffer from dropping its oldest records. Dropping them regardless would let
 * a transaction commit without its first records. The coordinator decides, so a commit that came first holds.
 */
export class PinningTransactions {
  readonly #askedMs = new WeakMap<Partition, number>();

  constructor(private readonly context: ChoreContext, private readonly signal: AbortSignal) {}

  /** Spares those that wrote only after the running time `beforeMs`, and all if they hold back less than `minBytes`. */
  async abort(partitions: readonly Partition[], beforeMs: number, minBytes: number): Promise<void> {
    const { host: { clock }, metadata, nodeId } = this.context;
    // A replica that is behind may see a transaction as open that ended long ago.
    const pinned = partitions.filter((it) => it.state.isr.includes(nodeId) && pinsOf(it).length > 0);
    if (metadata.image.version < 2 || pinned.reduce((sum, { log }) => sum + log.size, 0) < minBytes) return;
    for (const partition of pinned) {
      if (clock.monotonicMs() - (this.#askedMs.get(partition) ?? -Infinity) < ASK_INTERVAL_MS) continue;
      for (const [producerId, firstOffset] of pinsOf(partition)) {
        const begun = await attempt(partition, this.signal, () => partition.log.writtenBy(firstOffset));
        if (!begun || begun.writtenMs > beforeMs) break;
        if (partition.log.transactions.open.get(producerId) === firstOffset) this.#ask(partition, producerId);
      }
    }
  }

  /** Does not wait, since the ring must go on dropping what it can while a coordinator is out of reach. */
  #ask(partition: Partition, producerId: number): void {
    const { context } = this;
    const { id: { topicId, index }, log } = partition;
    const request = { topicId, index, producerId, producerEpoch: log.producers.get(producerId)?.epoch ?? 0 };
    this.#askedMs.set(partition, context.host.clock.monotonicMs());
    const shards = context.metadata.image.topics.get(TRANSACTIONS_TOPIC)?.partitions ?? [];
    for (const [shard, { leader }] of shards.entries()) {
      callNode(context, leader, abortForRoom, { ...request, shard }).catch(ignoreRefusal);
    }
  }
}

/** The open transactions that begin in the first segment, oldest first. */
function pinsOf({ log }: Partition): [producerId: number, firstOffset: number][] {
  return [...log.transactions.open].filter(([, firstOffset]) => firstOffset < log.segments[0].end.offset);
}
