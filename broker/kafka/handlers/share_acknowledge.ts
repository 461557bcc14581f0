import { ErrorCode, errorFields } from "../../../protocol/errors.ts";
import { shareAcknowledgeApi } from "../../../protocol/messages/share_acknowledge.ts";
import { handler } from "../handler.ts";
import { acknowledgeAll, byTopic, locator, lockDurationMs, namedIn, SHARE_NEEDS } from "../share_requests.ts";
import { CLOSING_EPOCH } from "../share_sessions.ts";

export const shareAcknowledge = handler(shareAcknowledgeApi, SHARE_NEEDS, async (request, services, call) => {
  const { shareSessions } = call.session;
  const named = namedIn(request);
  try {
    const consumer = shareSessions.resume(request);
    const acknowledged = acknowledgeAll(consumer, named, locator(services, call), request);
    if (request.shareSessionEpoch === CLOSING_EPOCH) shareSessions.close(consumer);
    const answers = (await acknowledged).map((outcome, i) => ({
      topicId: named[i].topicId,
      data: { partitionIndex: named[i].index, ...outcome },
    }));
    const acquisitionLockTimeoutMs = lockDurationMs(services, consumer);
    return { errorCode: ErrorCode.None, acquisitionLockTimeoutMs, ...byTopic(answers, services, call) };
  } catch (error) {
    return errorFields(error);
  }
});
