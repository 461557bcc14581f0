/**
 * The transaction coordinator. transitions.ts decides, shard.ts stores each state in `__transaction_state` and has the
 * markers written, and participant.ts is the partition leader's side. messages.ts has what passes between the two.
 *
 * No marker is sent before the decision to commit or abort is committed, and a decision is always carried out: a new
 * coordinator finishes those that it finds in the log.
 */
import type { TopicPartition } from "../../../protocol/client/partitions.ts";
import { ErrorCode, KafkaError } from "../../../protocol/errors.ts";
import { Coordinator, type CoordinatorDependencies } from "../runtime/coordinator.ts";
import type { Metadata } from "../../cluster/metadata.ts";
import type { TopicIdPartition } from "../../metadata/commands.ts";
import { TRANSACTIONS_TOPIC } from "../../metadata/topic_names.ts";
import { abortForRoom, askAdmission, askIfOwed } from "./messages.ts";
import { type Decision, refusal, type TransactionDependencies, TransactionShard, type Transition } from "./shard.ts";
import {
  addPartitions,
  end,
  endAndBumpEpoch,
  initialize,
  isEnding,
  type Producer,
  verifyPartition,
} from "./transitions.ts";

type TransactionalProducer = Producer & { readonly transactionalId: string };

/** Keeps a shard of transactional ids for each partition of `__transaction_state` that this broker leads. */
export class TransactionCoordinator extends Coordinator<TransactionShard> {
  readonly #metadata: Metadata;

  constructor(dependencies: CoordinatorDependencies & TransactionDependencies) {
    const { config: { settings }, peers, metadata } = dependencies;
    super(dependencies, {
      topic: TRANSACTIONS_TOPIC,
      partitionCount: settings["transaction.state.log.num.partitions"],
      segmentBytes: settings["transaction.state.log.segment.bytes"],
      openShard: (partition, host) => new TransactionShard(partition, { ...dependencies, host }),
    });
    this.#metadata = metadata;

    peers.handle(askAdmission, async (admission) => {
      const partition = this.#topicPartitionOf(admission);
      const transition: Transition = (state, context) =>
        admission.joins
          ? addPartitions(state, admission, [partition], context)
          : verifyPartition(state, admission, partition);
      const decision = await this.#decide(admission.transactionalId, transition, { checksStamp: true });
      return decision.state ? decision.stamp : refuse(decision.errorCode);
    });
    peers.handle(askIfOwed, async (question) => {
      const partition = this.#topicPartitionOf(question);
      const isOwed = await this.withShard(
        question.shard,
        (shard) => shard.owes(question.producerId, partition),
        refuse,
      );
      return typeof isOwed === "boolean" ? { isOwed } : refuse(isOwed);
    });
    peers.handle(abortForRoom, async (request) => {
      const partition = this.#topicPartitionOf(request);
      await this.withShard(request.shard, (shard) => shard.abortForRoom(request, partition), refuse);
    });
  }

  async initialize(transactionalId: string, holder: Producer | undefined, timeoutMs: number): Promise<Decision> {
    const attempt = () =>
      this.#decide(transactionalId, (state, context) => initialize(state, holder, timeoutMs, context));
    const hasOnlyAborted = ({ state }: Decision) => state && isEnding(state);
    // Trying again here spares the client its back-off.
    let decision = await attempt();
    if (hasOnlyAborted(decision)) decision = await attempt();
    return hasOnlyAborted(decision) ? refusal(ErrorCode.ConcurrentTransactions) : decision;
  }

  async add(producer: TransactionalProducer, partitions: readonly TopicPartition[]): Promise<Decision> {
    return await this.#decide(
      producer.transactionalId,
      (state, context) => addPartitions(state, producer, partitions, context),
    );
  }

  async end(
    producer: TransactionalProducer,
    { isCommit, bumpsEpoch }: { isCommit: boolean; bumpsEpoch: boolean },
  ): Promise<Decision> {
    const transition = bumpsEpoch ? endAndBumpEpoch : end;
    return await this.#decide(
      producer.transactionalId,
      (state, context) => transition(state, producer, isCommit, context),
    );
  }

  #decide(...[id, ...rest]: Parameters<TransactionShard["decide"]>): Decision | Promise<Decision> {
    if (id === "") return refusal(ErrorCode.InvalidRequest);
    return this.withShard(id, (shard) => shard.decide(id, ...rest), refusal);
  }

  /** Markers are routed by this node's metadata, so a partition that is not in it yet is refused with a retriable code. */
  #topicPartitionOf({ topicId, index }: TopicIdPartition): TopicPartition {
    const topic = this.#metadata.image.topicsById.get(topicId);
    return topic?.partitions[index]
      ? { topic: topic.name, partition: index }
      : refuse(ErrorCode.CoordinatorLoadInProgress);
  }
}

function refuse(errorCode: ErrorCode): never {
  throw new KafkaError(errorCode, `The transaction coordinator answered ${ErrorCode[errorCode]}`);
}
