/** Rivulet has no configs for client metrics. */
import { ErrorCode, errorFields, KafkaError, NO_ERROR } from "../../../protocol/errors.ts";
import { describeConfigsApi } from "../../../protocol/messages/describe_configs.ts";
import { ConfigSource } from "../../metadata/config_layers.ts";
import { findResource, requirePermit } from "../../admin/config_resource.ts";
import { ResourceType } from "../../../protocol/messages/describe_configs.ts";
import { handler } from "../handler.ts";

/** Enough for every topic that a cluster can hold. Without it, a small request could repeat one name for gigabytes. */
export const MAX_ENTRIES_PER_REQUEST = 250_000;

export const describeConfigs = handler(describeConfigsApi, {
  each: { topic: "DescribeConfigs", group: "DescribeConfigs", cluster: "DescribeConfigs" },
}, (request, { config, metadata, nodeId, logLevel }, { permit }) => {
  let entryCount = 0;
  const results = request.resources.map(({ configurationKeys, ...id }) => {
    try {
      requirePermit(permit, id);
      if (entryCount >= MAX_ENTRIES_PER_REQUEST) {
        throw new KafkaError(ErrorCode.InvalidRequest, "The response would be too large; ask for fewer resources");
      }
      const entries = id.resourceType === ResourceType.BrokerLogger
        ? logLevel.describe(id.resourceName)
        : findResource(id, config, metadata.image, nodeId).describe();
      entryCount += entries.length;
      const wanted = new Set(configurationKeys);
      const configs = entries.filter(({ name }) => wanted.size === 0 || wanted.has(name)).map((entry) => ({
        ...entry,
        // Version 0 has no sources. To it, whatever a topic does not set for itself is a default.
        isDefault: id.resourceType === ResourceType.Topic
          ? entry.configSource !== ConfigSource.Topic
          : entry.configSource === ConfigSource.Default,
        synonyms: request.includeSynonyms ? entry.synonyms : [],
        documentation: request.includeDocumentation ? entry.documentation : null,
      }));
      return { ...id, ...NO_ERROR, configs };
    } catch (error) {
      return { ...id, ...errorFields(error), configs: [] };
    }
  });
  return { results };
});
