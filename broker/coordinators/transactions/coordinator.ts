import { ErrorCode, KafkaError } from "../../../protocol/errors.ts";
import { Coordinator, type Dependencies } from "../runtime/coordinator.ts";
import type { TopicIdPartition } from "../../metadata/commands.ts";
import { TRANSACTIONS_TOPIC } from "../../metadata/topic_names.ts";
import { askAdmission, askIfOwed } from "./messages.ts";
import { type Decided, refusal, TransactionShard, type Transition } from "./shard.ts";
import {
  addPartitions,
  end,
  endAndMoveOn,
  initialize,
  isEnding,
  type Producer,
  type TopicPartition,
  verifyPartition,
} from "./transitions.ts";

type Claim = Producer & { readonly transactionalId: string };

/** Keeps a shard of transactional ids for each partition of `__transaction_state` that this broker leads. */
export class TransactionCoordinator extends Coordinator<TransactionShard> {
  readonly #metadata: Dependencies["metadata"];

  constructor(services: Dependencies) {
    const { config: { settings }, peers, metadata } = services;
    super(services, {
      topic: TRANSACTIONS_TOPIC,
      partitionCount: settings["transaction.state.log.num.partitions"],
      segmentBytes: settings["transaction.state.log.segment.bytes"],
      openShard: (partition, services) => new TransactionShard(partition, services),
    });
    this.#metadata = metadata;

    peers.handle(askAdmission, async (admission) => {
      const partition = this.#named(admission);
      const transition: Transition = (state, given) =>
        admission.joins
          ? addPartitions(state, admission, [partition], given)
          : verifyPartition(state, admission, partition);
      const decided = await this.#decide(admission.transactionalId, transition, { checksStamp: true });
      return decided.state ? decided.stamp : refuse(decided.errorCode);
    });
    peers.handle(askIfOwed, async (question) => {
      const partition = this.#named(question);
      const isOwed = await this.withShard(
        question.shard,
        (shard) => shard.owes(question.producerId, partition),
        refuse,
      );
      return typeof isOwed === "boolean" ? { isOwed } : refuse(isOwed);
    });
  }

  async initialize(transactionalId: string, holder: Producer | undefined, timeoutMs: number): Promise<Decided> {
    const attempt = () => this.#decide(transactionalId, (state, given) => initialize(state, holder, timeoutMs, given));
    const hasOnlyAborted = ({ state }: Decided) => state && isEnding(state);
    // Trying again here spares the client its back-off.
    let decided = await attempt();
    if (hasOnlyAborted(decided)) decided = await attempt();
    return hasOnlyAborted(decided) ? refusal(ErrorCode.ConcurrentTransactions) : decided;
  }

  async add(claim: Claim, partitions: readonly TopicPartition[]): Promise<Decided> {
    return await this.#decide(claim.transactionalId, (state, given) => addPartitions(state, claim, partitions, given));
  }

  async end(claim: Claim, { isCommit, movesOn }: { isCommit: boolean; movesOn: boolean }): Promise<Decided> {
    const transition = movesOn ? endAndMoveOn : end;
    return await this.#decide(claim.transactionalId, (state, given) => transition(state, claim, isCommit, given));
  }

  #decide(...[id, ...rest]: Parameters<TransactionShard["decide"]>): Decided | Promise<Decided> {
    if (id === "") return refusal(ErrorCode.InvalidRequest);
    return this.withShard(id, (shard) => shard.decide(id, ...rest), refusal);
  }

  /** Markers go by this node's image, so a partition that it does not show yet must wait. */
  #named({ topicId, index }: TopicIdPartition): TopicPartition {
    const topic = this.#metadata.image.topicsById.get(topicId);
    return topic?.partitions[index] ? { topic: topic.name, index } : refuse(ErrorCode.CoordinatorLoadInProgress);
  }
}

function refuse(errorCode: ErrorCode): never {
  throw new KafkaError(errorCode, `The transaction coordinator answered ${ErrorCode[errorCode]}`);
}
