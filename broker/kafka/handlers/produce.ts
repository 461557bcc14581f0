/** Versions 0 to 2 are refused. They are advertised only because librdkafka otherwise turns compression off. */
import type { RequestOf, ResponseInput } from "../../../protocol/api.ts";
import { readBatchHeader } from "../../../protocol/batch.ts";
import { ErrorCode, errorFields, KafkaError } from "../../../protocol/errors.ts";
import { produceApi } from "../../../protocol/messages/produce.ts";
import { MalformedError } from "../../../protocol/reader.ts";
import { NO_BYTES } from "../../../protocol/schema.ts";
import { validateProducedBatch } from "../../../protocol/validate_batch.ts";
import { refuseIfInternal } from "../../metadata/topic_names.ts";
import { MAX_PARTITIONS_IN_CLUSTER } from "../../metadata/topics.ts";
import { mayBeDeposed } from "../../replication/deposition.ts";
import { notLeader, type Partition } from "../../replication/partition.ts";
import type { Services } from "../../services.ts";
import { handler, HANG_UP, NO_REPLY } from "../handler.ts";
import { LeaderHints } from "../leader_hints.ts";

type Request = RequestOf<typeof produceApi>;
type TopicData = Request["topicData"][number];
type Response = ResponseInput<typeof produceApi>;
type PartitionResponse = Response["responses"][number]["partitionResponses"][number];

/** A client's timeout is meant for replication. Even one of 0 must leave the disk time to sync. */
const MIN_TIMEOUT_MS = 1000;

export const produce = handler(produceApi, (request, services, { version, session }) => {
  if (request.topicData.reduce((sum, topic) => sum + topic.partitionData.length, 0) > MAX_PARTITIONS_IN_CLUSTER) {
    throw new MalformedError("a Produce names more partitions than a cluster can have");
  }
  const waits: Promise<void>[] = [];
  const responses = request.topicData.map((topic) => ({
    name: topic.name,
    topicId: topic.topicId,
    partitionResponses: topic.partitionData.map((data) => append(request, version, topic, data, services, waits)),
  }));
  if (request.acks !== 0) {
    return Promise.all(waits).then(() => withHints(responses, version, new LeaderHints(services, session)));
  }
  // Such a client reads no replies, so closing is the only way to make it look up the leader again.
  if (responses.some((topic) => topic.partitionResponses.some(({ errorCode }) => errorCode))) return HANG_UP;
  return Promise.all(waits).then(() => NO_REPLY);
}, { pipelined: true });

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
  { acks, timeoutMs }: Request,
  version: number,
  topic: TopicData,
  { index, records }: TopicData["partitionData"][number],
  services: Services,
  waits: Promise<void>[],
): PartitionResponse {
  let partition: Partition | undefined;
  try {
    if (version < 3) {
      throw new KafkaError(ErrorCode.UnsupportedVersion, "Message formats before Kafka 0.11 are not stored");
    }
    if (acks !== -1 && acks !== 0 && acks !== 1) {
      throw new KafkaError(ErrorCode.InvalidRequiredAcks, `acks is ${acks}, not 0, 1 or -1`);
    }
    partition = services.replicas.leader(version >= 13 ? { id: topic.topicId } : topic, index);
    refuseIfInternal(partition.id.topicName);
    const batch = records ?? NO_BYTES;
    const maxBytes = partition.config["max.message.bytes"];
    validateProducedBatch(batch, {
      maxBytes,
      allowZstd: version >= 7,
      requireKeys: partition.config["cleanup.policy"].includes("compact"),
    });
    if (readBatchHeader(batch).transactional) {
      throw new KafkaError(ErrorCode.InvalidRecord, "Transactions are not supported");
    }

    const { baseOffset, logAppendTimeMs, acknowledged } = partition.append(batch, acks === -1 ? -1 : 1);
    const { startOffset: logStartOffset } = partition;
    const response = { index, errorCode: ErrorCode.None, baseOffset, logAppendTimeMs, logStartOffset };
    waits.push(
      acknowledged(Math.max(timeoutMs, MIN_TIMEOUT_MS)).then((errorCode) => {
        if (errorCode) Object.assign(response, { errorCode, baseOffset: -1, logAppendTimeMs: -1 });
      }),
    );
    return response;
  } catch (error) {
    const { errorCode, errorMessage } = errorFields(error);
    const isTooNew = errorCode === ErrorCode.KafkaStorageError && version < 4;
    const response = {
      index,
      baseOffset: -1,
      errorCode: isTooNew ? ErrorCode.NotLeaderOrFollower : errorCode,
      errorMessage,
    };
    if (partition && errorCode === ErrorCode.OutOfOrderSequenceNumber) {
      const moved = errorFields(notLeader(partition.name));
      waits.push(mayBeDeposed(services, partition).then((may) => void (may && Object.assign(response, moved))));
    }
    return response;
  }
}
