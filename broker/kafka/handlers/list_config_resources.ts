/** Version 0 lists only the subscriptions to client metrics, of which Rivulet has none. */
import { ErrorCode } from "../../../protocol/errors.ts";
import { ResourceType } from "../../../protocol/messages/describe_configs.ts";
import { listConfigResourcesApi } from "../../../protocol/messages/list_config_resources.ts";
import type { Image } from "../../metadata/image.ts";
import { onCluster } from "../../security/needs.ts";
import { handler } from "../handler.ts";

const brokerIds = ({ nodes }: Image) =>
  nodes.values().filter(({ status, isWitness }) => status !== "fenced" && !isWitness).map(({ id }) => String(id));

const NAMES_BY_TYPE = new Map<ResourceType, (image: Image) => Iterable<string>>([
  [ResourceType.Group, (image) => image.groupOverrides.keys()],
  [ResourceType.ClientMetrics, () => []],
  [ResourceType.BrokerLogger, brokerIds],
  [ResourceType.Broker, brokerIds],
  [ResourceType.Topic, (image) => image.topics.keys()],
]);

export const listConfigResources = handler(
  listConfigResourcesApi,
  onCluster("DescribeConfigs"),
  ({ resourceTypes }, { metadata }, { version }) => {
    const types = version === 0 ? [ResourceType.ClientMetrics] : resourceTypes;
    if (types.some((type) => !NAMES_BY_TYPE.has(type))) {
      return { errorCode: ErrorCode.UnsupportedVersion, configResources: [] };
    }
    const configResources = [...NAMES_BY_TYPE]
      .filter(([type]) => types.length === 0 || types.includes(type))
      .flatMap(([resourceType, namesIn]) =>
        Array.from(namesIn(metadata.image), (resourceName) => ({ resourceName, resourceType }))
      );
    return { errorCode: ErrorCode.None, configResources };
  },
);
