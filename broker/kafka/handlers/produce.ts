/** Versions 0 to 2 are refused. They are advertised only because librdkafka otherwise turns compression off. */
import type { RequestOf, ResponseInput } from "../../../protocol/api.ts";
import { type BatchHeader, Codec, readBatchHeader } from "../../../protocol/batch.ts";
import { ErrorCode, errorFields, KafkaError } from "../../../protocol/errors.ts";
import { produceApi } from "../../../protocol/messages/produce.ts";
import { MalformedError } from "../../../protocol/reader.ts";
import { NO_BYTES } from "../../../protocol/schema.ts";
import { ContentError, validateProducedBatch } from "../../../protocol/validate_batch.ts";
import { refuseIfInternal } from "../../metadata/topic_names.ts";
import { isLeadershipUnconfirmed } from "../../partitions/leader_check.ts";
import { notLeader, type Partition } from "../../partitions/partition.ts";
import type { Services } from "../../services.ts";
import type { Admission } from "../../coordinators/transactions/messages.ts";
import { isInTransaction } from "../../coordinators/transactions/participant.ts";
import { type Call, handler, HANG_UP, NO_REPLY } from "../handler.ts";
import { LeaderHints } from "../leader_hints.ts";
import { isResent, noteRefusal, takeRefusalBefore } from "../refused_batches.ts";
import { MAX_PARTITIONS_IN_CLUSTER } from "../../config/limits.ts";

type Request = RequestOf<typeof produceApi>;
type TopicData = Request["topicData"][number];
type Response = ResponseInput<typeof produceApi>;
type PartitionResponse = Response["responses"][number]["partitionResponses"][number];

/** A client's timeout is meant for replication. Even one of 0 must leave the disk time to sync. */
const MIN_TIMEOUT_MS = 1000;
/** Each batch's expansion is bounded, but a request may hold thousands of batches, and nothing else runs meanwhile. */
const MAX_DECOMPRESSING_MS = 250;

export const produce = handler(
  produceApi,
  { each: { topic: "Write", transactionalId: "Write" } },
  (request, services, call) => {
    const { version, session } = call;
    if (request.topicData.reduce((sum, topic) => sum + topic.partitionData.length, 0) > MAX_PARTITIONS_IN_CLUSTER) {
      throw new MalformedError("a Produce names more partitions than a cluster can have");
    }
    const waits: Promise<unknown>[] = [];
    const deadlineMs = services.host.clock.monotonicMs() + MAX_DECOMPRESSING_MS;
    const responses = request.topicData.map((topic) => ({
      name: topic.name,
      topicId: topic.topicId,
      partitionResponses: topic.partitionData.map((data) =>
        append(request, call, topic, data, services, waits, deadlineMs)
      ),
    }));
    if (request.acks !== 0) {
      return Promise.all(waits).then(() => withHints(responses, version, new LeaderHints(services, session)));
    }
    // Such a client reads no replies, so closing is the only way to make it look up the leader again.
    const refused = responses.flatMap((topic) => topic.partitionResponses).find(({ errorCode }) => errorCode);
    if (!refused) return Promise.all(waits).then(() => NO_REPLY);
    services.meters.kafka.of(produceApi.name).countError(refused.errorCode!);
    return HANG_UP;
  },
  { isPipelined: (request, services) => !opensTransaction(request, services) },
);

/** Such a request waits for the coordinator before it takes effect, and none may overtake it. */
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

/** Comes last, since leadership may move while a batch waits for its replicas. */
function withHints(responses: Response["responses"], version: number, hints: LeaderHints): Response {
  for (const { name = "", topicId: id = "", partitionResponses } of responses) {
    for (const response of partitionResponses) {
      if (response.errorCode) hints.addTo(response, version >= 13 ? { id } : { name }, response.index);
    }
  }
  return { responses, nodeEndpoints: hints.nodeEndpoints };
}

/** The response is final once the promise that this adds to `waits` has resolved. */
function append(
  request: Request,
  { version, permit, session }: Call,
  topic: TopicData,
  { index, records }: TopicData["partitionData"][number],
  services: Services,
  waits: Promise<unknown>[],
  deadlineMs: number,
): PartitionResponse {
  const { acks, timeoutMs } = request;
  const response: PartitionResponse = { index, errorCode: ErrorCode.None, baseOffset: -1 };
  const batch = records ?? NO_BYTES;
  const header = readBatchHeader(batch);
  const sent = { topic: version >= 13 ? topic.topicId : topic.name, index, header };
  const refusalBefore = takeRefusalBefore(session, sent);
  let partition: Partition | undefined;
  const store = (batch: Uint8Array): Promise<void> => {
    response.logStartOffset = partition!.startOffset;
    const { baseOffset, nextOffset, logAppendTimeMs, acknowledged } = partition!.append(batch, acks === -1 ? -1 : 1);
    services.meters.traffic.countIn(partition!.id.topicId, batch.length, nextOffset - baseOffset);
    return acknowledged(Math.max(timeoutMs, MIN_TIMEOUT_MS)).then((errorCode) => {
      if (errorCode) noteRefusal(session, sent, errorCode);
      Object.assign(response, errorCode ? { errorCode } : { baseOffset, logAppendTimeMs });
    });
  };
  const report = async (error: unknown): Promise<ErrorCode> => {
    const { errorCode, errorMessage } = errorFields(error);
    Object.assign(response, { errorCode: codeFor(errorCode, version), errorMessage });
    if (error instanceof ContentError) {
      response.logStartOffset = partition!.startOffset;
      response.recordErrors = error.culprits.map((batchIndex) => ({
        batchIndex,
        batchIndexErrorMessage: errorMessage,
      }));
    }
    if (partition && errorCode === ErrorCode.OutOfOrderSequenceNumber) {
      const inherited = await refusalBefore;
      if (inherited && isResent(inherited)) {
        Object.assign(response, { errorCode: inherited, errorMessage: "The batch before this one must be sent again" });
      } else if (await isLeadershipUnconfirmed(services, partition)) {
        Object.assign(response, errorFields(notLeader(partition.name)));
      }
    }
    return response.errorCode!;
  };
  const refuse = (error: unknown): Promise<ErrorCode> => {
    const refusal = report(error);
    noteRefusal(session, sent, refusal);
    return refusal;
  };

  try {
    if (version < 3) {
      throw new KafkaError(ErrorCode.UnsupportedVersion, "Message formats before Kafka 0.11 are not stored");
    }
    if (acks !== -1 && acks !== 0 && acks !== 1) {
      throw new KafkaError(ErrorCode.InvalidRequiredAcks, `acks is ${acks}, not 0, 1 or -1`);
    }
    const ref = version >= 13 ? { id: topic.topicId } : topic;
    if (request.transactionalId !== null) permit.require("transactionalId", request.transactionalId);
    permit.requireTopic(services.metadata.image, ref);
    partition = services.replicas.leader(ref, index);
    refuseIfInternal(partition.id.topicName);
    if (services.host.clock.monotonicMs() > deadlineMs && header.codec !== Codec.None) {
      throw new KafkaError(ErrorCode.RequestTimedOut, "The batches before this one took too long; send it again");
    }
    const { producers } = partition.log;
    // A setting that has changed since a batch was stored must not turn its retry into a failure.
    const isRetry = producers.findOriginal(header) !== undefined;
    validateProducedBatch(batch, {
      maxBytes: isRetry ? batch.length : partition.config["max.message.bytes"],
      allowZstd: version >= 7,
      requireKeys: !isRetry && partition.config["cleanup.policy"].includes("compact"),
    });
    // The partition would take any sequence from a producer that it does not know, and then never the earlier one.
    if (refusalBefore && !producers.get(header.producerId)) {
      throw new KafkaError(ErrorCode.OutOfOrderSequenceNumber, "The batch before this one was refused");
    }
    const mayOvertake = producers.isUnheardOf(header) && services.metadata.image.nodes.size > 1;
    const admission = admissionFor(request, version, partition, header);
    if (mayOvertake) askForRetry(partition, header);
    if (admission) {
      const copy = batch.slice(); // The socket's buffer is reused meanwhile.
      waits.push(services.participant.admit(partition, admission, () => store(copy)).catch(refuse));
    } else waits.push(store(batch));
  } catch (error) {
    waits.push(refuse(error));
  }
  return response;
}

/**
 * The producer may have expired, or its first batches may be waiting at an earlier leader that has fallen silent. A client
 * retries its oldest batch first, so the one that comes after this refusal is the right one to start with.
 */
function askForRetry(partition: Partition, header: BatchHeader): never {
  partition.checkTurn(header); // From here on, no later batch is taken.
  throw new KafkaError(
    ErrorCode.NotEnoughReplicas,
    `${partition.name} does not know producer ${header.producerId}; send the oldest unconfirmed batch again`,
  );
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
  const isRetry = partition.checkTurn(header, { isFirstOfProducer: joins }) !== undefined;
  const { producerId, producerEpoch } = header;
  return isRetry ? undefined : { transactionalId, producerId, producerEpoch, joins };
}

function codeFor(errorCode: ErrorCode, version: number): ErrorCode {
  if (errorCode === ErrorCode.KafkaStorageError && version < 4) return ErrorCode.NotLeaderOrFollower;
  if (errorCode === ErrorCode.TransactionAbortable && version < 11) return ErrorCode.InvalidTxnState;
  // Producers retry on this code, and know nothing of coordinators here.
  return errorCode === ErrorCode.CoordinatorNotAvailable ? ErrorCode.NotEnoughReplicas : errorCode;
}
