/** Versions 0 to 2 are refused. They are advertised only because librdkafka otherwise turns compression off. */
import { Countdown } from "../../../host/async.ts";
import { logBug } from "../../../host/log_bug.ts";
import type { RequestOf, ResponseInput } from "../../../protocol/api.ts";
import { type BatchHeader, Codec, readBatchHeader } from "../../../protocol/batch.ts";
import { ErrorCode, errorFields, KafkaError } from "../../../protocol/errors.ts";
import { produceApi } from "../../../protocol/messages/produce.ts";
import { MalformedError } from "../../../protocol/reader.ts";
import { NO_BYTES } from "../../../protocol/schema.ts";
import { type BatchMemory, ContentError } from "../../../protocol/validate_batch.ts";
import { refuseIfInternal } from "../../metadata/topic_names.ts";
import { isLogEndUnconfirmed } from "../../partitions/leader_check.ts";
import type { AppendGate, ClientWrite, Partition } from "../../partitions/partition.ts";
import { checkSequence } from "../../partitions/sequence_check.ts";
import type { Services } from "../../services.ts";
import type { Admission } from "../../coordinators/transactions/messages.ts";
import { isInTransaction } from "../../coordinators/transactions/participant.ts";
import { type Call, CLOSE_CONNECTION, handler, NO_REPLY } from "../handler.ts";
import { LeaderHints } from "../leader_hints.ts";
import { isResent, noteRefusal, type SentBatch, takeRefusalBefore } from "../refused_batches.ts";
import { MAX_PARTITIONS_IN_CLUSTER } from "../../config/limits.ts";

type Request = RequestOf<typeof produceApi>;
type TopicData = Request["topicData"][number];
type Response = ResponseInput<typeof produceApi>;
type PartitionResponse = Response["responses"][number]["partitionResponses"][number];

/** A client's timeout is meant for replication. Even one of 0 must leave the disk time to sync. */
const MIN_TIMEOUT_MS = 1000;
/** Each batch's expansion is bounded, but a request may hold thousands of batches, and nothing else runs meanwhile. */
const MAX_DECOMPRESSING_MS = 250;
/** After this long, the batches of a request that are left to recompress take turns with other clients. */
const MAX_RECOMPRESSING_MS = 20;
/** A reply that a quota held back for too long would make the client send its batches again. */
const MAX_HOLD_MS = 5000;

export const produce = handler(
  produceApi,
  { each: { topic: "Write", transactionalId: "Write" } },
  (request, services, call) => {
    const { version, session } = call;
    if (request.topicData.reduce((sum, topic) => sum + topic.partitionData.length, 0) > MAX_PARTITIONS_IN_CLUSTER) {
      throw new MalformedError("a Produce names more partitions than a cluster can have");
    }
    const unanswered = new Countdown();
    const deadlineMs = call.startMs + MAX_DECOMPRESSING_MS;
    let bytes = 0;
    const responses = request.topicData.map((topic) => ({
      name: topic.name,
      topicId: topic.topicId,
      partitionResponses: topic.partitionData.map(({ index, records }) => {
        const batch = records ?? NO_BYTES;
        bytes += batch.length;
        const write = new PartitionWrite(services, request, call, topic, index, batch, unanswered);
        write.run(batch, deadlineMs);
        return write.response;
      }),
    }));
    const account = session.throttle.accountOf(session.login.access!.principal, call.clientId);
    const { throttleTimeMs, holdMs } = session.throttle.chargeWrite(account, bytes, call.startMs);
    const answered = unanswered.ended();
    if (request.acks !== 0) {
      const held = holdMs > 0 &&
        account.wait("producer_byte_rate", session.ended, Math.min(holdMs, request.timeoutMs / 2, MAX_HOLD_MS));
      return (held ? Promise.all([answered, held]) : answered).then(() => ({
        responses,
        nodeEndpoints: addHints(responses, version, new LeaderHints(services, session)),
        throttleTimeMs,
      }));
    }
    // A client with acks=0 reads no replies, so closing is the only way to make it look up the leader again.
    const refused = responses.flatMap((topic) => topic.partitionResponses).find(({ errorCode }) => errorCode);
    if (!refused) return answered.then(() => NO_REPLY);
    services.meters.kafka.of(produceApi.name).countError(refused.errorCode!);
    // The closing does not wait for the other batches, and a rejection that nothing handles would stop the process.
    answered.catch((bug) => logBug(services.host.logger, "A request", bug));
    return CLOSE_CONNECTION;
  },
  { isPipelined: (request, services) => !opensTransaction(request, services) },
);

/**
 * A request that opens a transaction waits for the coordinator before it takes effect, so no later request may overtake
 * it.
 */
function opensTransaction(
  { transactionalId, topicData }: Request,
  { metadata: { image }, replicas }: Services,
): boolean {
  return transactionalId !== null &&
    topicData.some(({ name, topicId, partitionData }) =>
      partitionData.some(({ index, records }) => {
        const partition = replicas.find({ topicId: image.topics.get(name)?.id ?? topicId, index });
        return partition && records && !isInTransaction(partition, readBatchHeader(records));
      })
    );
}

/**
 * Adds the current leaders to the errors. Call it last, since leadership may move while a batch waits for its replicas.
 */
function addHints(responses: Response["responses"], version: number, hints: LeaderHints): LeaderHints["nodeEndpoints"] {
  for (const { name = "", topicId: id = "", partitionResponses } of responses) {
    for (const response of partitionResponses) {
      if (response.errorCode) hints.addTo(response, version >= 13 ? { id } : { name }, response.index);
    }
  }
  return hints.nodeEndpoints;
}

/** One batch of a request: what Kafka's protocol adds to `Partition.produce`, and the response for it. */
class PartitionWrite implements ClientWrite {
  readonly response: PartitionResponse;
  readonly acks: -1 | 1;
  readonly timeoutMs: number;
  readonly allowZstd: boolean;
  readonly isBuiltByBroker = false;
  readonly #sent: SentBatch;
  /** Set if this producer's previous batch for the partition, on this connection, was refused. */
  readonly #refusalBefore: ReturnType<typeof takeRefusalBefore>;
  #partition?: Partition;
  /** Where the producer's last marker was when the batch arrived. */
  #markerOffset?: number;

  constructor(
    private readonly services: Services,
    private readonly request: Request,
    private readonly call: Call,
    private readonly topic: TopicData,
    index: number,
    batch: Uint8Array,
    private readonly unanswered: Countdown,
  ) {
    this.response = { index, errorCode: ErrorCode.None, baseOffset: -1, logAppendTimeMs: -1, logStartOffset: -1 };
    this.acks = request.acks === -1 ? -1 : 1;
    this.timeoutMs = Math.max(request.timeoutMs, MIN_TIMEOUT_MS);
    this.allowZstd = call.version >= 7;
    this.#sent = { topic: call.version >= 13 ? topic.topicId : topic.name, index, header: readBatchHeader(batch) };
    this.#refusalBefore = takeRefusalBefore(call.session, this.#sent);
  }

  get memory(): BatchMemory {
    return this.services.requestMemory;
  }

  get mustYield(): boolean {
    return this.services.host.clock.monotonicMs() > this.call.startMs + MAX_RECOMPRESSING_MS;
  }

  get abandoned(): AbortSignal {
    return this.call.session.ended;
  }

  /** The response is final once this has counted down. An immediate refusal is in it already on return. */
  run(batch: Uint8Array, deadlineMs: number): void {
    this.unanswered.add();
    const { header } = this.#sent;
    try {
      const partition = this.#partition = this.#findLeader();
      refuseIfInternal(partition.id.topicName);
      const { maxBatchBytes } = this.services.requestMemory;
      // Only the start of such a batch has been kept.
      if (batch.length > maxBatchBytes) {
        // A leader with more memory may have stored it, and a client that is refused splits it and stores it again.
        if (partition.answerIfRetry(header, this)) return void (this.response.logStartOffset = partition.startOffset);
        const limit = batch.length > partition.config["max.message.bytes"]
          ? `max.message.bytes is ${partition.config["max.message.bytes"]}`
          : `memory.max.bytes leaves room for ${maxBatchBytes}`;
        throw new KafkaError(ErrorCode.MessageTooLarge, `The batch has ${batch.length} bytes, but ${limit}`);
      }
      if (header.codec !== Codec.None && this.services.host.clock.monotonicMs() > deadlineMs) {
        throw new KafkaError(ErrorCode.RequestTimedOut, "The batches before this one took too long; send it again");
      }
      this.#markerOffset = markerOffsetToWatch(this.call.version, partition, header);
      const recompressing = partition.produce(batch, header, this);
      if (recompressing) this.call.session.holdFor(recompressing.catch((error) => this.#refuse(error)));
    } catch (error) {
      this.#refuse(error);
    }
  }

  /** Keeps the producer's batches in order, and has the coordinator confirm one that opens a transaction. */
  admit(partition: Partition): AppendGate | undefined {
    const { header } = this.#sent;
    const { producers } = partition.log;
    // The partition would take any sequence from a producer that it does not know, and then never the earlier one.
    if (this.#refusalBefore && !producers.get(header.producerId)) {
      throw new KafkaError(ErrorCode.OutOfOrderSequenceNumber, "The batch before this one was refused");
    }
    if (markerOffsetToWatch(this.call.version, partition, header) !== this.#markerOffset) {
      throw new KafkaError(
        ErrorCode.CoordinatorNotAvailable,
        "The transaction ended while this batch was recompressed",
      );
    }
    const mayOvertake = producers.isUnheardOf(header) && this.services.metadata.image.nodes.size > 1;
    const admission = admissionFor(this.request, this.call.version, partition, header);
    if (mayOvertake) askForRetry(partition, header);
    if (!producers.hasMemoryFor(header)) {
      // The check also notes the batch, so that none behind it is taken first once there is room.
      checkSequence(partition, header);
      throw new KafkaError(ErrorCode.NotEnoughReplicas, this.services.memory.shares.producers.refuse());
    }
    if (admission) return this.#gateFor(partition, admission);
    this.response.logStartOffset = partition.startOffset;
  }

  onAppended(baseOffset: number, logAppendTimeMs: number): void {
    this.response.baseOffset = baseOffset;
    this.response.logAppendTimeMs = logAppendTimeMs;
  }

  onOutcome(errorCode: ErrorCode): void {
    if (errorCode) {
      noteRefusal(this.call.session, this.#sent, errorCode);
      Object.assign(this.response, { errorCode, baseOffset: -1, logAppendTimeMs: -1 });
    }
    this.unanswered.done();
  }

  #gateFor(partition: Partition, admission: Admission): AppendGate {
    return (append) =>
      this.services.participant.admit(partition, admission, () => {
        this.response.logStartOffset = partition.startOffset;
        append();
      }).catch((error) => this.#refuse(error));
  }

  #findLeader(): Partition {
    const { services, topic, request: { acks, transactionalId }, call: { version, permit } } = this;
    if (version < 3) {
      throw new KafkaError(ErrorCode.UnsupportedVersion, "Message formats before Kafka 0.11 are not stored");
    }
    if (acks !== -1 && acks !== 0 && acks !== 1) {
      throw new KafkaError(ErrorCode.InvalidRequiredAcks, `acks is ${acks}, not 0, 1 or -1`);
    }
    const ref = version >= 13 ? { id: topic.topicId } : topic;
    if (transactionalId !== null) permit.require("transactionalId", transactionalId);
    permit.requireTopic(services.metadata.image, ref);
    return services.replicas.leader(ref, this.#sent.index);
  }

  #refuse(error: unknown): void {
    const refusal = this.#report(error);
    noteRefusal(this.call.session, this.#sent, refusal);
    refusal.then(() => this.unanswered.done(), (bug) => this.unanswered.fail(bug));
  }

  async #report(error: unknown): Promise<ErrorCode> {
    const { response } = this;
    const partition = this.#partition;
    const { errorCode, errorMessage } = errorFields(error);
    Object.assign(response, { errorCode: codeFor(errorCode, this.call.version), errorMessage });
    if (error instanceof ContentError) {
      response.logStartOffset = partition!.startOffset;
      response.recordErrors = error.culprits.map((batchIndex) => ({
        batchIndex,
        batchIndexErrorMessage: errorMessage,
      }));
    }
    if (partition && errorCode === ErrorCode.OutOfOrderSequenceNumber) {
      const inherited = await this.#refusalBefore;
      if (inherited && isResent(inherited)) {
        Object.assign(response, { errorCode: inherited, errorMessage: "The batch before this one must be sent again" });
      } else if (await isLogEndUnconfirmed(this.services, partition)) {
        Object.assign(response, errorFields(partition.notLeader()));
      }
    }
    return response.errorCode!;
  }
}

/**
 * The producer may have expired, or its first batches may be waiting at an earlier leader that has fallen silent. A client
 * retries its oldest batch first, so the one that comes after this refusal is the right one to start with.
 */
function askForRetry(partition: Partition, header: BatchHeader): never {
  checkSequence(partition, header); // From here on, no later batch is taken.
  throw new KafkaError(
    ErrorCode.NotEnoughReplicas,
    `${partition.name} does not know producer ${header.producerId}; send the oldest unconfirmed batch again`,
  );
}

/** Before version 12 all of a producer's transactions have one epoch, so only a new marker shows that a batch has missed its own. */
function markerOffsetToWatch(version: number, { log }: Partition, header: BatchHeader): number | undefined {
  return header.transactional && version < 12 ? log.producers.get(header.producerId)?.lastMarker?.offset : undefined;
}

/** What to ask the coordinator, if this batch would open a transaction in the partition. */
function admissionFor(
  { transactionalId }: Request,
  version: number,
  partition: Partition,
  header: BatchHeader,
): Admission | undefined {
  if (!header.transactional) return undefined;
  if (transactionalId === null) {
    throw new KafkaError(
      ErrorCode.TransactionalIdAuthorizationFailed,
      "The batch is transactional, but the request has no transactional id",
    );
  }
  if (isInTransaction(partition, header)) return undefined;
  // From version 12 a producer does not announce its partitions, and starts each transaction's sequences at 0.
  const joins = version >= 12;
  const isRetry = checkSequence(partition, header, { isFirstOfProducer: joins }) !== undefined;
  const { producerId, producerEpoch } = header;
  return isRetry ? undefined : { transactionalId, producerId, producerEpoch, joins };
}

function codeFor(errorCode: ErrorCode, version: number): ErrorCode {
  if (errorCode === ErrorCode.KafkaStorageError && version < 4) return ErrorCode.NotLeaderOrFollower;
  if (errorCode === ErrorCode.TransactionAbortable && version < 11) return ErrorCode.InvalidTxnState;
  // Producers retry on this code, and know nothing of coordinators here.
  return errorCode === ErrorCode.CoordinatorNotAvailable ? ErrorCode.NotEnoughReplicas : errorCode;
}
