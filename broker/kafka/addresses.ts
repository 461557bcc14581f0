import type { Address } from "../../host/mod.ts";
import type { Services } from "../services.ts";
import type { Session } from "./handler.ts";

/** Where this client should dial a node, if the node is live and has the listener that the client came in by. */
export function reachableAddress(
  { metadata }: Pick<Services, "metadata">,
  session: Session,
  nodeId: number,
): Address | undefined {
  const endpoint = metadata.image.nodes.get(nodeId)?.endpoints.find(({ listener }) => listener === session.listener);
  return endpoint && { host: endpoint.host ?? session.localAddress.host, port: endpoint.port };
}

export function reachableBrokers(services: Services, session: Session): ({ nodeId: number } & Address)[] {
  return [...services.metadata.image.nodes.keys()].flatMap((nodeId) => {
    const address = reachableAddress(services, session, nodeId);
    return address ? [{ nodeId, ...address }] : [];
  });
}
