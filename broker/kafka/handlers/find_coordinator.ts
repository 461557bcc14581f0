/** Only groups have coordinators. Other kinds of key get an error on which clients stop trying. */
import { ErrorCode, errorFields, KafkaError, quote } from "../../../protocol/errors.ts";
import { findCoordinatorApi } from "../../../protocol/messages/find_coordinator.ts";
import type { Services } from "../../services.ts";
import { reachableAddress } from "../addresses.ts";
import { handler, type Session } from "../handler.ts";

const GROUP_KEY = 0;
const TRANSACTION_KEY = 1;
const NOWHERE = { nodeId: -1, host: "", port: -1 };

export const findCoordinator = handler(findCoordinatorApi, async (request, services, { version, session }) => {
  const keys = version >= 4 ? request.coordinatorKeys : [request.key];
  const refusal = await prepare(request.keyType, services).catch(errorFields);
  const coordinators = keys.map((key) => ({
    key,
    ...refusal ? { ...NOWHERE, ...refusal } : locate(key, services, session),
  }));
  return version >= 4 ? { coordinators } : coordinators[0];
});

async function prepare(keyType: number, { groups }: Services): Promise<undefined> {
  if (keyType === TRANSACTION_KEY) {
    // librdkafka retries every other code for ever. Java shows its own text for this one, hence the log line.
    const message = "This broker does not support transactions; unset transactional.id";
    groups.logger.warn(`Refused a transactional producer. ${message}`);
    throw new KafkaError(ErrorCode.TransactionalIdAuthorizationFailed, message);
  }
  if (keyType !== GROUP_KEY) {
    throw new KafkaError(ErrorCode.InvalidRequest, `This broker coordinates only groups, not keys of type ${keyType}`);
  }
  await groups.ensureTopic();
}

function locate(groupId: string, services: Services, session: Session) {
  const nodeId = services.groups.nodeOf(groupId);
  const address = reachableAddress(services, session, nodeId);
  if (address) return { nodeId, ...address, errorCode: ErrorCode.None, errorMessage: null };
  const errorMessage = `No live broker coordinates group ${quote(groupId)}`;
  return { ...NOWHERE, errorCode: ErrorCode.CoordinatorNotAvailable, errorMessage };
}
