import { ErrorCode } from "../../../protocol/errors.ts";
import { describeClusterApi } from "../../../protocol/messages/describe_cluster.ts";
import { adminBrokerId, reachableBrokers } from "../addresses.ts";
import { handler } from "../handler.ts";

const BROKERS = 1;
const CONTROLLERS = 2;

export const describeCluster = handler(describeClusterApi, "a login", (request, services, { session, permit }) => {
  if (request.endpointType !== BROKERS) {
    return {
      errorCode: request.endpointType === CONTROLLERS
        ? ErrorCode.MismatchedEndpointType
        : ErrorCode.UnsupportedEndpointType,
      errorMessage: "Rivulet has only broker endpoints, and each takes every admin request",
      clusterId: "",
      brokers: [],
    };
  }
  return {
    errorCode: ErrorCode.None,
    clusterId: services.metadata.clusterId,
    controllerId: adminBrokerId(services, session),
    brokers: reachableBrokers(services, session, request).map(({ nodeId, ...rest }) => ({ brokerId: nodeId, ...rest })),
    clusterAuthorizedOperations: request.includeClusterAuthorizedOperations
      ? permit.access.operationsOn("cluster")
      : undefined,
  };
});
