/** Only consumers are served here. Replicas fetch over the peer port. */
import type { RequestOf, ResponseInput } from "../../../protocol/api.ts";
import { ErrorCode, KafkaError } from "../../../protocol/errors.ts";
import { fetchApi } from "../../../protocol/messages/fetch.ts";
import { MalformedError } from "../../../protocol/reader.ts";
import { NO_BYTES } from "../../../protocol/schema.ts";
import type { TopicRef } from "../../metadata/image.ts";
import { type Answer, fetchCommitted, type Fetched, type FetchTargets } from "../../partitions/fetch.ts";
import { Isolation } from "../../partitions/partition_reader.ts";
import { type CachedPartition, type FetchSession, nameOrId, type Wanted } from "../fetch_session.ts";
import { CLOSE_CONNECTION, handler } from "../handler.ts";
import { LeaderHints } from "../leader_hints.ts";
import { MAX_PARTITIONS_IN_CLUSTER } from "../../config/limits.ts";

type Request = RequestOf<typeof fetchApi>;
type Response = ResponseInput<typeof fetchApi>;
type PartitionData = Response["responses"][number]["partitions"][number];
type Locate = FetchTargets<Wanted>["locate"];

const TOPIC_IDS_SINCE = 13;

/** With these, Kafka sends an empty list of aborted transactions. With other errors it sends null. */
const FAULTS_OF_NAMING = [
  ErrorCode.UnknownTopicOrPartition,
  ErrorCode.UnknownTopicId,
  ErrorCode.TopicAuthorizationFailed,
];

export const fetch = handler(fetchApi, { each: { topic: "Read" } }, async (request, services, call) => {
  const { version, session, permit } = call;
  const wanted = wantedBy(request, version);
  if (request.replicaId >= 0 || request.replicaState.replicaId >= 0) {
    const result = new KafkaError(ErrorCode.ClusterAuthorizationFailed, "Replicas fetch over the peer port");
    const answers = wanted.map((target) => ({ target, result }));
    return { errorCode: result.code, responses: respond(answers, request, version) };
  }
  const account = session.throttle.accountOf(session.login.access!.principal, call.clientId);
  // A client that has heeded its throttle time owes nothing by now.
  if (account.delayMs("consumer_byte_rate") > 0) {
    await account.wait("consumer_byte_rate", session.ended);
    if (session.ended.aborted) return CLOSE_CONNECTION;
  }
  const fetchSession = session.fetchSessions.enter(session.ended, {
    id: request.sessionId,
    epoch: request.sessionEpoch,
    usesTopicIds: version >= TOPIC_IDS_SINCE,
    wanted,
    forgotten: request.forgottenTopicsData.flatMap((named) => {
      const topic = topicOf(named, version);
      return named.partitions.map((index) => ({ topic, index }));
    }),
  });
  if (typeof fetchSession === "number") return { errorCode: fetchSession, responses: [] };

  const locate = ({ topic, index, currentLeaderEpoch, lastEpoch, offset }: Wanted) => {
    permit.requireTopic(services.metadata.image, topic);
    const partition = services.replicas.leader(topic, index, currentLeaderEpoch);
    services.replicas.clientsAhead.note(partition, lastEpoch, offset);
    return partition;
  };
  const { isolationLevel } = request;
  const minBytes = account.limitRead(request.minBytes);
  const maxBytes = account.limitRead(request.maxBytes);
  const isEmpty = fetchSession?.isEmpty ?? wanted.length === 0;
  const maxWaitMs = isEmpty ? 0 : request.maxWaitMs;
  // Versions up to 10 include kafka-go and kafka-python 2.0, which fail on a reply that holds only empty batches.
  const limits = { minBytes, maxBytes, maxWaitMs, isolationLevel, needsRecords: version <= 10, signal: session.ended };
  const answers = fetchSession
    ? (await fetchCommitted(services, targetsIn(fetchSession, locate), limits))
      .filter(({ target, result }) => fetchSession.settle(target, result))
    : await fetchCommitted(services, targetsAmong(wanted, locate), limits);
  // Nothing may be awaited from here on, since the session has noted the offsets that the response must have.
  const responses = respond(answers, request, version);
  // Before version 16, a response can name a leader but not say where it is.
  const nodeEndpoints = version >= 16 ? addHints(responses, new LeaderHints(services, session)) : undefined;
  const throttleTimeMs = account.charge("consumer_byte_rate", bytesIn(answers));
  return { throttleTimeMs, sessionId: fetchSession?.id ?? 0, responses, nodeEndpoints };
});

function bytesIn(answers: readonly Answer<Wanted>[]): number {
  return answers.reduce((sum, { result }) => sum + ("partition" in result ? result.batches?.slice.length ?? 0 : 0), 0);
}

function topicOf({ topic, topicId }: { topic: string; topicId: string }, version: number): TopicRef {
  return version >= TOPIC_IDS_SINCE ? { id: topicId } : { name: topic };
}

function wantedBy(request: Request, version: number): Wanted[] {
  const wanted: Wanted[] = [];
  for (const named of request.topics) {
    if (wanted.length + named.partitions.length > MAX_PARTITIONS_IN_CLUSTER) {
      throw new MalformedError("a Fetch names more partitions than a cluster can have");
    }
    const topic = topicOf(named, version);
    for (const asked of named.partitions) {
      wanted.push({
        topic,
        index: asked.partition,
        currentLeaderEpoch: asked.currentLeaderEpoch,
        offset: asked.fetchOffset,
        lastEpoch: asked.lastFetchedEpoch,
        maxBytes: asked.partitionMaxBytes,
      });
    }
  }
  return wanted;
}

function targetsIn(session: FetchSession, locate: Locate): FetchTargets<CachedPartition> {
  return {
    due: session.due,
    locate: (cached) => session.follow(cached, locate(cached)),
    watch: (wake) => [session.watch(wake)],
  };
}

function targetsAmong(wanted: readonly Wanted[], locate: Locate): FetchTargets<Wanted> {
  const watch = (wake: () => void) => {
    const subscriptions: Disposable[] = [];
    for (const target of wanted) {
      try {
        subscriptions.push(locate(target).watch(wake));
      } catch {
        // The first attempt reports it.
      }
    }
    return subscriptions;
  };
  return { due: wanted, locate, watch };
}

function addHints(responses: Response["responses"], hints: LeaderHints): LeaderHints["nodeEndpoints"] {
  for (const { topicId: id = "", partitions } of responses) {
    for (const data of partitions) if (data.errorCode) hints.addTo(data, { id }, data.partitionIndex);
  }
  return hints.nodeEndpoints;
}

/** Keeps the order of the answers, as Kafka does, so a topic may come more than once. */
function respond(answers: readonly Answer<Wanted>[], request: Request, version: number): Response["responses"] {
  const responses: { topic: string; topicId: string; partitions: PartitionData[] }[] = [];
  for (const { target, result } of answers) {
    // A version has only one of the two fields.
    const topic = nameOrId(target.topic);
    if (responses.at(-1)?.topic !== topic) responses.push({ topic, topicId: topic, partitions: [] });
    responses.at(-1)!.partitions.push(describe(target.index, result, request, version));
  }
  return responses;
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
