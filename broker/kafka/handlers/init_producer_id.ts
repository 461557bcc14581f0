import { limitLog } from "../../../host/log_limiter.ts";
import { ErrorCode, quote } from "../../../protocol/errors.ts";
import { initProducerIdApi } from "../../../protocol/messages/init_producer_id.ts";
import { fencingCode } from "../fencing.ts";
import { newProducerId } from "../../metadata/producer_ids.ts";
import type { Services } from "../../services.ts";
import { type Call, handler } from "../handler.ts";
import { ProducerIdRation } from "../producer_id_ration.ts";

const rations = new WeakMap<Services, ProducerIdRation>();
const warnings = new WeakMap<Services, (message: string) => void>();

export const initProducerId = handler(initProducerIdApi, {
  each: { transactionalId: "Write", cluster: "IdempotentWrite" },
}, async (request, services, call) => {
  const { version, permit } = call;
  const { transactionalId, transactionTimeoutMs: timeoutMs, producerId, producerEpoch } = request;
  const refuse = (errorCode: ErrorCode) => ({ errorCode: fencingCode(errorCode, version, 4), producerEpoch: -1 });
  if (transactionalId === "" || (producerId === -1) !== (producerEpoch === -1)) return refuse(ErrorCode.InvalidRequest);
  const denial = transactionalId !== null
    ? permit.errorCode("transactionalId", transactionalId)
    : !permit.access.mayOnSome("Write", "topic") && permit.errorCode("cluster");
  if (denial) return refuse(denial);
  if (transactionalId === null) {
    // One that names its last id is running already.
    if (producerId === -1 && !admitsProducer(services, call)) return refuse(ErrorCode.PolicyViolation);
    return { errorCode: ErrorCode.None, producerId: newProducerId(services.host.random), producerEpoch: 0 };
  }
  if (timeoutMs <= 0 || timeoutMs > services.config.settings["transaction.max.timeout.ms"]) {
    return refuse(ErrorCode.InvalidTransactionTimeout);
  }
  const holder = producerId === -1 ? undefined : { producerId, producerEpoch };
  const { errorCode, state } = await services.transactions.initialize(transactionalId, holder, timeoutMs);
  return state ? { errorCode, producerId: state.producerId, producerEpoch: state.producerEpoch } : refuse(errorCode);
});

function admitsProducer(services: Services, { session, clientId }: Call): boolean {
  const { producers } = services.memory;
  if (!producers.isScarce) return true;
  const { clock, logger } = services.host;
  const ration = rations.getOrInsertComputed(services, () => new ProducerIdRation(clock));
  if (ration.take(session.remoteAddress.host, clientId)) return true;
  // The reply has no room for the reason, so only the log and the problem tell it.
  const warn = warnings.getOrInsertComputed(services, () => limitLog(clock, 5, (message) => logger.warn(message)));
  warn(
    `Cannot give client ${quote(clientId ?? "")} at ${session.remoteAddress.host} another producer id. ` +
      `${producers.share.refuse()}, or have it keep one producer or turn enable.idempotence off`,
  );
  return false;
}
