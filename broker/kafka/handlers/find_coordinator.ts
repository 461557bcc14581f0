/** Groups and transactions have coordinators. A share group's state has none of its own, which only brokers would ask for. */
import { ErrorCode, errorFields, KafkaError, NO_ERROR, quote } from "../../../protocol/errors.ts";
import { findCoordinatorApi } from "../../../protocol/messages/find_coordinator.ts";
import type { Services } from "../../services.ts";
import { reachableAddress } from "../addresses.ts";
import { handler, type Session } from "../handler.ts";

const GROUP_KEY = 0;
const TRANSACTION_KEY = 1;
const NOWHERE = { nodeId: -1, host: "", port: -1 };

export const findCoordinator = handler(
  findCoordinatorApi,
  { each: { group: "Describe", transactionalId: "Describe" } },
  async (request, services, { version, session, permit }) => {
    const { keyType } = request;
    const keys = version >= 4 ? request.coordinatorKeys : [request.key];
    const coordinator = keyType === TRANSACTION_KEY ? services.transactions : services.groups;
    const find = async (key: string) => {
      if (keyType !== GROUP_KEY && keyType !== TRANSACTION_KEY) {
        throw new KafkaError(ErrorCode.InvalidRequest, `Keys of type ${keyType} have no coordinator here`);
      }
      permit.require(keyType === GROUP_KEY ? "group" : "transactionalId", key);
      await coordinator.ensureTopic();
      return locate(key, coordinator.nodeOf(key), services, session);
    };
    const coordinators = await Promise.all(
      keys.map(async (key) => ({ key, ...await find(key).catch((error) => ({ ...NOWHERE, ...errorFields(error) })) })),
    );
    return version >= 4 ? { coordinators } : coordinators[0];
  },
);

function locate(key: string, nodeId: number, services: Services, session: Session) {
  const address = reachableAddress(services, session, nodeId);
  if (address) return { nodeId, ...address, ...NO_ERROR };
  const errorMessage = `No live broker coordinates ${quote(key)}`;
  return { ...NOWHERE, errorCode: ErrorCode.CoordinatorNotAvailable, errorMessage };
}
