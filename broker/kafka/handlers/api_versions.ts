import type { Api } from "../../../protocol/api.ts";
import { ErrorCode } from "../../../protocol/errors.ts";
import { apiVersionsApi } from "../../../protocol/messages/api_versions.ts";
import { type Handler, handler } from "../handler.ts";

const FEATURES = [
  // This tells clients to use the transaction protocol that gives each transaction an epoch of its own.
  { name: "transaction.version", level: 2 },
  // Groups may use the consumer protocol.
  { name: "group.version", level: 1 },
  { name: "share.version", level: 1 },
];

/** Kafka's rule, so that a client which works here is not turned away there. */
const SOFTWARE = /^[a-z\d]([a-z\d.-]*[a-z\d])?$/i;

export function apiVersions(served: () => readonly Handler[]): Handler<typeof apiVersionsApi> {
  return handler(apiVersionsApi, "nothing", (request, services, { version }) => {
    const { clientSoftwareName, clientSoftwareVersion, clusterId, nodeId } = request;
    if (version >= 3 && !(SOFTWARE.test(clientSoftwareName) && SOFTWARE.test(clientSoftwareVersion))) {
      return { errorCode: ErrorCode.InvalidRequest, apiKeys: [] };
    }
    // From version 5 a client may say whom it meant to reach, in case the address has passed to another node.
    const isNamed = clusterId !== null;
    if (isNamed !== (nodeId !== -1)) return { errorCode: ErrorCode.InvalidRequest, apiKeys: [] };
    if (isNamed && (clusterId !== services.metadata.clusterId || nodeId !== services.nodeId)) {
      return { errorCode: ErrorCode.RebootstrapRequired, apiKeys: [] };
    }
    const apiKeys = served().map(({ api }) => versionRange(api)).sort((a, b) => a.apiKey - b.apiKey);
    return {
      errorCode: ErrorCode.None,
      apiKeys,
      supportedFeatures: FEATURES.map(({ name, level }) => ({ name, minVersion: level, maxVersion: level })),
      finalizedFeaturesEpoch: 0,
      finalizedFeatures: FEATURES.map(({ name, level }) => ({ name, minVersionLevel: level, maxVersionLevel: level })),
    };
  });
}

export function versionRange(
  { key, minVersion, maxVersion }: Api,
): { apiKey: number; minVersion: number; maxVersion: number } {
  return { apiKey: key, minVersion, maxVersion };
}
