/** Fetch sessions are declined, so every request names all its partitions. Replicas fetch over the peer port. */
import type { RequestOf, ResponseInput } from "../../../protocol/api.ts";
import { ErrorCode, KafkaError } from "../../../protocol/errors.ts";
import { fetchApi } from "../../../protocol/messages/fetch.ts";
import { MalformedError } from "../../../protocol/reader.ts";
import { NO_BYTES } from "../../../protocol/schema.ts";
import { fetchCommitted, type Fetched } from "../../partitions/fetch.ts";
import { Isolation } from "../../partitions/partition_reader.ts";
import { handler, type Session } from "../handler.ts";
import { LeaderHints } from "../leader_hints.ts";
import { MAX_PARTITIONS_IN_CLUSTER } from "../../config/limits.ts";

type Request = RequestOf<typeof fetchApi>;
type Response = ResponseInput<typeof fetchApi>;
type PartitionData = Response["responses"][number]["partitions"][number];

/** With these, Kafka sends an empty list of aborted transactions. With other errors it sends null. */
const FAULTS_OF_NAMING = [
  ErrorCode.UnknownTopicOrPartition,
  ErrorCode.UnknownTopicId,
  ErrorCode.TopicAuthorizationFailed,
];

export const fetch = handler(
  fetchApi,
  { each: { topic: "Read" } },
  async (request, services, { version, session, permit }) => {
    if (request.replicaId >= 0 || request.replicaState.replicaId >= 0) {
      const refusal = new KafkaError(ErrorCode.ClusterAuthorizationFailed, "Replicas fetch over the peer port");
      return { errorCode: refusal.code, responses: respond(request, version, () => refusal) };
    }
    // Epoch 0 asks for a new session and -1 for none; any other continues a session that we never opened.
    if (request.sessionEpoch !== 0 && request.sessionEpoch !== -1) {
      return { errorCode: ErrorCode.FetchSessionIdNotFound, responses: [] };
    }
    if (request.topics.reduce((sum, topic) => sum + topic.partitions.length, 0) > MAX_PARTITIONS_IN_CLUSTER) {
      throw new MalformedError("a Fetch names more partitions than a cluster can have");
    }
    const targets = request.topics.flatMap(({ topic: name, topicId: id, partitions }) =>
      partitions.map(({ partition, currentLeaderEpoch, fetchOffset, lastFetchedEpoch, partitionMaxBytes }) => ({
        locate() {
          const topic = version >= 13 ? { id } : { name };
          permit.requireTopic(services.metadata.image, topic);
          return services.replicas.leader(topic, partition, currentLeaderEpoch);
        },
        offset: fetchOffset,
        lastEpoch: lastFetchedEpoch,
        maxBytes: partitionMaxBytes,
      }))
    );
    // Versions up to 10 include kafka-go and kafka-python 2.0, which fail on a reply that holds only empty batches.
    const needsRecords = version <= 10;
    const fetched = await fetchCommitted(services, targets, { ...request, needsRecords, signal: session.ended });
    checkAhead(fetched, session);
    const results = fetched.values();
    const responses = respond(request, version, () => results.next().value!);
    // Before version 16, a response can name a leader but not say where it is.
    return version >= 16 ? withHints(responses, new LeaderHints(services, session)) : { responses };
  },
);

/** One partition at a time, or a single request could put thousands of checks in the way of other clients' reads. */
function checkAhead(fetched: readonly Fetched[], session: Session): void {
  const checks = fetched.flatMap((result) => "batches" in result && result.batches?.checkNext || []);
  if (checks.length === 0) return;
  session.afterReply(async () => {
    for (const check of checks) if (!session.ended.aborted) await check();
  });
}

function withHints(responses: Response["responses"], hints: LeaderHints): Response {
  for (const { topicId: id = "", partitions } of responses) {
    for (const data of partitions) if (data.errorCode) hints.addTo(data, { id }, data.partitionIndex);
  }
  return { responses, nodeEndpoints: hints.nodeEndpoints };
}

function respond(request: Request, version: number, nextResult: () => Fetched): Response["responses"] {
  return request.topics.map(({ topic, topicId, partitions }) => ({
    topic,
    topicId,
    partitions: partitions.map(({ partition }) => describe(partition, nextResult(), request, version)),
  }));
}

function describe(partitionIndex: number, result: Fetched, request: Request, version: number): PartitionData {
  if (result instanceof KafkaError) {
    const isTooNew = result.code === ErrorCode.KafkaStorageError && version <= 5;
    const errorCode = isTooNew ? ErrorCode.NotLeaderOrFollower : result.code;
    const abortedTransactions = FAULTS_OF_NAMING.includes(errorCode) ? [] : null;
    return { partitionIndex, errorCode, highWatermark: -1, abortedTransactions, records: NO_BYTES };
  }
  const { highWatermark, stableOffset, startOffset } = result.partition;
  const listsAborted = request.isolationLevel === Isolation.ReadCommitted && !result.divergence;
  return {
    partitionIndex,
    errorCode: ErrorCode.None,
    highWatermark,
    lastStableOffset: stableOffset,
    logStartOffset: startOffset,
    divergingEpoch: result.divergence,
    abortedTransactions: listsAborted ? result.batches?.aborted ?? [] : null,
    records: result.batches?.slice ?? NO_BYTES,
  };
}
