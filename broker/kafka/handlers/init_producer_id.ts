/** For idempotent producers only: a transactional id is refused, with a code that makes clients give up. */
import { ErrorCode, KafkaError } from "../../../protocol/errors.ts";
import { initProducerIdApi } from "../../../protocol/messages/init_producer_id.ts";
import { handler } from "../handler.ts";

export const initProducerId = handler(initProducerIdApi, async ({ transactionalId }, { producerIds }) => {
  if (transactionalId !== null) return { errorCode: ErrorCode.InvalidRequest, producerEpoch: -1 };
  try {
    return { errorCode: ErrorCode.None, producerId: await producerIds.next(), producerEpoch: 0 };
  } catch (error) {
    if (!(error instanceof KafkaError)) throw error;
    // Whatever kept the controller from answering, this is the code that clients retry.
    return { errorCode: ErrorCode.CoordinatorLoadInProgress, producerEpoch: -1 };
  }
});
