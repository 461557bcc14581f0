/** A group's configs as DescribeConfigs reports them. */
import { GROUP_CONFIGS } from "../config/group_configs.ts";
import type { BrokerConfig } from "../config/load.ts";
import { groupLayers } from "../metadata/group_config.ts";
import type { Image } from "../metadata/image.ts";
import type { ConfigEntry } from "./describe_configs.ts";

export function describeGroupConfigs(config: BrokerConfig, image: Image, groupId: string): ConfigEntry[] {
  return Array.from(GROUP_CONFIGS, ([name, { type, description }]) => {
    const synonyms = groupLayers(name, config, image.groupOverrides.get(groupId))
      .map((layer) => ({ ...layer, value: String(layer.value) }));
    return {
      name,
      value: synonyms[0].value,
      readOnly: false,
      configSource: synonyms[0].source,
      isSensitive: false,
      synonyms,
      configType: type.code,
      documentation: description,
    };
  });
}
