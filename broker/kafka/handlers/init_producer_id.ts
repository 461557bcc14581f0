import { ErrorCode } from "../../../protocol/errors.ts";
import { initProducerIdApi } from "../../../protocol/messages/init_producer_id.ts";
import { fencingCode } from "../fencing.ts";
import { newProducerId } from "../../metadata/producer_ids.ts";
import { handler } from "../handler.ts";

export const initProducerId = handler(initProducerIdApi, {
  each: { transactionalId: "Write", cluster: "IdempotentWrite" },
}, async (request, services, { version, permit }) => {
  const { transactionalId, transactionTimeoutMs: timeoutMs, producerId, producerEpoch } = request;
  const refuse = (errorCode: ErrorCode) => ({ errorCode: fencingCode(errorCode, version, 4), producerEpoch: -1 });
  if (transactionalId === "" || (producerId === -1) !== (producerEpoch === -1)) return refuse(ErrorCode.InvalidRequest);
  const denial = transactionalId !== null
    ? permit.errorCode("transactionalId", transactionalId)
    : !permit.access.mayOnSome("Write", "topic") && permit.errorCode("cluster");
  if (denial) return refuse(denial);
  if (transactionalId === null) {
    return { errorCode: ErrorCode.None, producerId: newProducerId(services.host.random), producerEpoch: 0 };
  }
  if (timeoutMs <= 0 || timeoutMs > services.config.settings["transaction.max.timeout.ms"]) {
    return refuse(ErrorCode.InvalidTransactionTimeout);
  }
  const holder = producerId === -1 ? undefined : { producerId, producerEpoch };
  const { errorCode, state } = await services.transactions.initialize(transactionalId, holder, timeoutMs);
  return state ? { errorCode, producerId: state.producerId, producerEpoch: state.producerEpoch } : refuse(errorCode);
});
