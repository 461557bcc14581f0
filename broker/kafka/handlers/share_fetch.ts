/** The request's batch size is only advice on how to group acquired records, and is not followed. */
import type { RequestOf, ResponseInput } from "../../../protocol/api.ts";
import { ErrorCode, errorFields, KafkaError } from "../../../protocol/errors.ts";
import { shareFetchApi } from "../../../protocol/messages/share_fetch.ts";
import type { Account } from "../../access/quotas.ts";
import { keyOf, type ShareConsumer, type Shares } from "../../access/share/share_consumer.ts";
import type { Acquired } from "../../access/share/share_partition.ts";
import type { TopicIdPartition } from "../../metadata/commands.ts";
import type { Services } from "../../services.ts";
import { type Call, CLOSE_CONNECTION, handler } from "../handler.ts";
import {
  acknowledgeAll,
  byTopic,
  locator,
  lockDurationMs,
  type Named,
  namedIn,
  SHARE_NEEDS,
} from "../share_requests.ts";
import { CLOSING_EPOCH, OPENING_EPOCH } from "../share_sessions.ts";

type Request = RequestOf<typeof shareFetchApi>;
type Response = ResponseInput<typeof shareFetchApi>;
type PartitionData = NonNullable<Response["responses"]>[number]["partitions"][number];

enum AcquireMode {
  BatchOptimized = 0,
  RecordLimit = 1,
}

export const shareFetch = handler(shareFetchApi, SHARE_NEEDS, async (request, services, call) => {
  const { session } = call;
  const named = namedIn(request);
  let consumer: ShareConsumer;
  let added: Named[];
  try {
    consumer = enterSession(request, named, call);
    added = request.shareSessionEpoch === CLOSING_EPOCH ? [] : updateWanted(consumer, request, named, services, call);
  } catch (error) {
    return errorFields(error);
  }
  const account = session.throttle.accountOf(session.login.access!.principal, call.clientId);
  const withAcknowledgements = named.filter(({ batches }) => batches.length > 0);
  // The fetch goes ahead while these are being stored.
  const acknowledged = acknowledgeAll(consumer, withAcknowledgements, locator(services, call), request);
  if (request.shareSessionEpoch === CLOSING_EPOCH) session.shareSessions.close(consumer);
  const [outcomes, shares] = await Promise.all([acknowledged, fetchFor(consumer, request, account, services, call)]);
  if (!shares) return CLOSE_CONNECTION;

  const answers = new Map<string, { topicId: string; data: PartitionData }>();
  const answer = (id: TopicIdPartition, fields?: Partial<PartitionData>) => {
    const blank = { topicId: id.topicId, data: { partitionIndex: id.index, errorCode: ErrorCode.None } };
    Object.assign(answers.getOrInsert(keyOf(id), blank).data, fields);
  };
  for (const id of added) answer(id);
  let bytes = 0;
  for (const [id, share] of shares) {
    answer(id, share instanceof KafkaError ? errorFields(share) : describe(share));
    if ("slice" in share) bytes += share.slice.length;
  }
  outcomes.forEach(({ errorCode, errorMessage }, i) =>
    answer(withAcknowledgements[i], { acknowledgeErrorCode: errorCode, acknowledgeErrorMessage: errorMessage })
  );
  return {
    throttleTimeMs: account.charge("consumer_byte_rate", bytes),
    errorCode: ErrorCode.None,
    acquisitionLockTimeoutMs: lockDurationMs(services, consumer),
    ...byTopic(answers.values(), services, call),
  };
});

function enterSession(request: Request, named: readonly Named[], { session }: Call): ShareConsumer {
  const { shareSessionEpoch: epoch, maxBytes, minBytes, maxRecords, maxWaitMs } = request;
  if (!(request.shareAcquireMode in AcquireMode)) throw invalid(`There is no acquire mode ${request.shareAcquireMode}`);
  if (request.isRenewAck && (maxBytes || minBytes || maxRecords || maxWaitMs)) {
    throw invalid("A request that renews locks fetches nothing, so its limits must all be 0");
  }
  if (epoch === OPENING_EPOCH && named.some(({ batches }) => batches.length > 0)) {
    throw invalid("The request that opens a share session cannot acknowledge");
  }
  const { shareSessions } = session;
  return epoch === OPENING_EPOCH ? shareSessions.open(request, session.ended) : shareSessions.resume(request);
}

/** Returns the partitions that are new to the session, which the response lists even if they have nothing. */
function updateWanted(
  consumer: ShareConsumer,
  request: Request,
  named: readonly Named[],
  services: Services,
  { session }: Call,
): Named[] {
  const added = named.filter((id) => !consumer.wants(id));
  if (!added.every(({ topicId, index }) => consumer.want({ topicId, index }))) {
    session.shareSessions.close(consumer);
    throw new KafkaError(ErrorCode.ShareSessionLimitReached, services.memory.shares.groups.refuse());
  }
  for (const { topicId, partitions } of request.forgottenTopicsData) {
    for (const index of partitions) consumer.forget({ topicId, index });
  }
  return added;
}

/** Undefined if the client has left while it waited for its quota. */
async function fetchFor(
  consumer: ShareConsumer,
  request: Request,
  account: Account,
  services: Services,
  call: Call,
): Promise<Shares | undefined> {
  const { maxRecords, maxWaitMs } = request;
  const { ended } = call.session;
  if (maxRecords <= 0 || consumer.wanted.length === 0) return new Map();
  // A client that has heeded its throttle time owes nothing by now.
  if (account.delayMs("consumer_byte_rate") > 0) {
    await account.wait("consumer_byte_rate", ended);
    if (ended.aborted) return undefined;
  }
  return await consumer.fetch(locator(services, call), {
    minBytes: account.limitRead(request.minBytes),
    maxBytes: account.limitRead(request.maxBytes),
    maxRecords,
    isExact: request.shareAcquireMode === AcquireMode.RecordLimit,
    maxWaitMs,
    signal: ended,
  });
}

function describe({ slice, deliveries }: Acquired): Partial<PartitionData> {
  const acquiredRecords = deliveries.map(({ offset, endOffset, deliveryCount }) => ({
    firstOffset: offset,
    lastOffset: endOffset - 1,
    deliveryCount,
  }));
  return { records: slice, acquiredRecords };
}

function invalid(message: string): KafkaError {
  return new KafkaError(ErrorCode.InvalidRequest, message);
}
