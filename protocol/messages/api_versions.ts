import type { Api } from "../api.ts";
import { array, bool, int16, int32, int64, nullable, since, string, struct, tagged } from "../schema.ts";

export const apiVersionsApi = {
  name: "ApiVersions",
  key: 18,
  minVersion: 0,
  maxVersion: 5,
  flexibleSince: 3,
  request: struct({
    clientSoftwareName: since(3, string),
    clientSoftwareVersion: since(3, string),
    clusterId: since(5, nullable(string), null),
    nodeId: since(5, int32, -1),
  }),
  response: struct({
    errorCode: int16,
    apiKeys: array(struct({
      apiKey: int16,
      minVersion: int16,
      maxVersion: int16,
    })),
    throttleTimeMs: since(1, int32),
    supportedFeatures: tagged(
      0,
      since(
        3,
        array(struct({
          name: string,
          minVersion: int16,
          maxVersion: int16,
        })),
      ),
    ),
    finalizedFeaturesEpoch: tagged(1, since(3, int64, -1)),
    finalizedFeatures: tagged(
      2,
      since(
        3,
        array(struct({
          name: string,
          maxVersionLevel: int16,
          minVersionLevel: int16,
        })),
      ),
    ),
    zkMigrationReady: tagged(3, since(3, bool)),
  }),
} satisfies Api;
