/** Groups and transactions have coordinators. Share groups get an error on which clients stop trying. */
import { ErrorCode, errorFields, quote } from "../../../protocol/errors.ts";
import { findCoordinatorApi } from "../../../protocol/messages/find_coordinator.ts";
import type { Services } from "../../services.ts";
import { reachableAddress } from "../addresses.ts";
import { handler, type Session } from "../handler.ts";

const GROUP_KEY = 0;
const TRANSACTION_KEY = 1;
const NOWHERE = { nodeId: -1, host: "", port: -1 };

export const findCoordinator = handler(findCoordinatorApi, async (request, services, { version, session }) => {
  const { keyType } = request;
  const keys = version >= 4 ? request.coordinatorKeys : [request.key];
  const coordinator = keyType === TRANSACTION_KEY ? services.transactions : services.groups;
  const refusal = keyType === GROUP_KEY || keyType === TRANSACTION_KEY
    ? await coordinator.ensureTopic().then(() => undefined, errorFields)
    : { errorCode: ErrorCode.InvalidRequest, errorMessage: `Keys of type ${keyType} have no coordinator here` };
  const coordinators = keys.map((key) => ({
    key,
    ...refusal ? { ...NOWHERE, ...refusal } : locate(key, coordinator.nodeOf(key), services, session),
  }));
  return version >= 4 ? { coordinators } : coordinators[0];
});

function locate(key: string, nodeId: number, services: Services, session: Session) {
  const address = reachableAddress(services, session, nodeId);
  if (address) return { nodeId, ...address, errorCode: ErrorCode.None, errorMessage: null };
  const errorMessage = `No live broker coordinates ${quote(key)}`;
  return { ...NOWHERE, errorCode: ErrorCode.CoordinatorNotAvailable, errorMessage };
}
