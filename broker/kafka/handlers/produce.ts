/** Versions 0 to 2 are refused. They are advertised only because librdkafka otherwise turns compression off. */
import type { RequestOf, ResponseInput } from "../../../protocol/api.ts";
import { Codec, readBatchHeader } from "../../../protocol/batch.ts";
import { ErrorCode, errorFields, KafkaError } from "../../../protocol/errors.ts";
import { produceApi } from "../../../protocol/messages/produce.ts";
import { MalformedError } from "../../../protocol/reader.ts";
import { NO_BYTES } from "../../../protocol/schema.ts";
import { ContentError, validateProducedBatch } from "../../../protocol/validate_batch.ts";
import { refuseIfInternal } from "../../metadata/topic_names.ts";
import { MAX_PARTITIONS_IN_CLUSTER } from "../../metadata/topics.ts";
import { mayBeDeposed } from "../../replication/deposition.ts";
import { notLeader, type Partition } from "../../replication/partition.ts";
import type { Services } from "../../services.ts";
import type { Admission } from "../../transactions/messages.ts";
import { isInTransaction } from "../../transactions/participant.ts";
import { type Call, handler, HANG_UP, NO_REPLY } from "../handler.ts";
import { LeaderHints } from "../leader_hints.ts";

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
    const waits: Promise<void>[] = [];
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
  { version, permit }: Call,
  topic: TopicData,
  { index, records }: TopicData["partitionData"][number],
  services: Services,
  waits: Promise<void>[],
  deadlineMs: number,
): PartitionResponse {
  const { acks, timeoutMs } = request;
  const response: PartitionResponse = { index, errorCode: ErrorCode.None, baseOffset: -1 };
  let partition: Partition | undefined;
  const store = (batch: Uint8Array): Promise<void> => {
    response.logStartOffset = partition!.startOffset;
    const { baseOffset, nextOffset, logAppendTimeMs, acknowledged } = partition!.append(batch, acks === -1 ? -1 : 1);
    services.meters.traffic.countIn(partition!.id.topicId, batch.length, nextOffset - baseOffset);
    return acknowledged(Math.max(timeoutMs, MIN_TIMEOUT_MS)).then((errorCode) => {
      Object.assign(response, errorCode ? { errorCode } : { baseOffset, logAppendTimeMs });
    });
  };
  const refuse = async (error: unknown): Promise<void> => {
    const { errorCode, errorMessage } = errorFields(error);
    Object.assign(response, { errorCode: codeFor(errorCode, version), errorMessage });
    if (error instanceof ContentError) {
      response.logStartOffset = partition!.startOffset;
      response.recordErrors = error.culprits.map((batchIndex) => ({
        batchIndex,
        batchIndexErrorMessage: errorMessage,
      }));
    }
    if (partition && errorCode === ErrorCode.OutOfOrderSequenceNumber && await mayBeDeposed(services, partition)) {
      Object.assign(response, errorFields(notLeader(partition.name)));
    }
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
    const batch = records ?? NO_BYTES;
    if (services.host.clock.monotonicMs() > deadlineMs && readBatchHeader(batch).codec !== Codec.None) {
      throw new KafkaError(ErrorCode.RequestTimedOut, "The batches before this one took too long; send it again");
    }
    validateProducedBatch(batch, {
      maxBytes: partition.config["max.message.bytes"],
      allowZstd: version >= 7,
      requireKeys: partition.config["cleanup.policy"].includes("compact"),
    });
    const admission = admissionFor(request, version, partition, batch);
    if (admission) {
      const copy = batch.slice(); // The socket's buffer is reused meanwhile.
      waits.push(services.participant.admit(partition, admission, () => store(copy)).catch(refuse));
    } else waits.push(store(batch));
  } catch (error) {
    waits.push(refuse(error));
  }
  return response;
}

/** What to ask the coordinator, if this batch would open a transaction in the partition. */
function admissionFor(
  { transactionalId }: Request,
  version: number,
  partition: Partition,
  batch: Uint8Array,
): Admission | undefined {
  const header = readBatchHeader(batch);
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
