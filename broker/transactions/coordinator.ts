import { ErrorCode, KafkaError } from "../../protocol/errors.ts";
import { Coordinator, type Dependencies } from "../coordination/coordinator.ts";
import type { PartitionRef } from "../metadata/commands.ts";
import type { ProducerIds } from "../metadata/producer_ids.ts";
import { TRANSACTIONS_TOPIC } from "../metadata/topic_names.ts";
import { askAdmission, askIfOwed } from "./messages.ts";
import { type Decided, TransactionShard } from "./shard.ts";
import {
  addPartitions,
  end,
  initialize,
  isEnding,
  partitionsOf,
  type Producer,
  type TopicPartition,
  verifyPartition,
} from "./transitions.ts";

type Claim = Producer & { readonly transactionalId: string };

/** Keeps a shard of transactional ids for each partition of `__transaction_state` that this broker leads. */
export class TransactionCoordinator extends Coordinator<TransactionShard> {
  readonly #metadata: Dependencies["metadata"];

  constructor(services: Dependencies, producerIds: ProducerIds) {
    const { config: { settings }, peers, metadata } = services;
    super(services, {
      topic: TRANSACTIONS_TOPIC,
      partitionCount: settings["transaction.state.log.num.partitions"],
      segmentBytes: settings["transaction.state.log.segment.bytes"],
      openShard: (partition, services) => new TransactionShard(partition, services, producerIds),
    });
    this.#metadata = metadata;

    peers.handle(askAdmission, async (admission) => {
      const partition = this.#named(admission);
      const decided = await (admission.joins
        ? this.add(admission, [partition])
        : this.#decide(admission.transactionalId, (state) =>
          verifyPartition(state, admission, partition)));
      return decided.state ? decided.stamp : refuse(decided.errorCode);
    });
    peers.handle(askIfOwed, (question) =>
      this.withShard(question.shard, async (shard) => {
        const { topic, index } = this.#named(question);
        const isOwed = shard.all().some(({ state }) =>
          state.producerId === question.producerId &&
          partitionsOf(state).some((partition) => partition.topic === topic && partition.index === index)
        );
        const errorCode = await shard.log.committed() || await shard.log.confirmLeadership();
        return errorCode ? refuse(errorCode) : { isOwed };
      }, refuse));
  }

  async initialize(transactionalId: string, holder: Producer | undefined, timeoutMs: number): Promise<Decided> {
    const attempt = () =>
      this.#decide(transactionalId, (state, given) => initialize(state, holder, timeoutMs, given), { mayCreate: true });
    const first = await attempt();
    const last = first.state && isEnding(first.state) ? await attempt() : first;
    return last.state && isEnding(last.state) ? { errorCode: ErrorCode.ConcurrentTransactions } : last;
  }

  async add(claim: Claim, partitions: readonly TopicPartition[]): Promise<Decided> {
    return await this.#decide(claim.transactionalId, (state, given) => addPartitions(state, claim, partitions, given));
  }

  async end(claim: Claim, how: { isCommit: boolean; movesOn: boolean }): Promise<Decided> {
    return await this.#decide(claim.transactionalId, (state, given) => end(state, claim, how, given));
  }

  #decide(...[id, ...rest]: Parameters<TransactionShard["decide"]>): Decided | Promise<Decided> {
    return this.withShard(id, (shard) => shard.decide(id, ...rest), (errorCode) => ({ errorCode }) as Decided);
  }

  /** Markers go by this node's image, so a partition that it does not show yet must wait. */
  #named({ topicId, index }: PartitionRef): TopicPartition {
    const topic = this.#metadata.image.topicsById.get(topicId);
    return topic?.partitions[index] ? { topic: topic.name, index } : refuse(ErrorCode.CoordinatorLoadInProgress);
  }
}

function refuse(errorCode: ErrorCode): never {
  throw new KafkaError(errorCode, `The transaction coordinator answered ${ErrorCode[errorCode]}`);
}
