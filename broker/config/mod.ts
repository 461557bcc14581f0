/** Settings: read at start-up, overridden by admin clients, and described to them. `settings.ts` lists them all. */
export type { ListenerConfig } from "./addresses.ts";
export { alterResources, Operation } from "../admin/alter_configs.ts";
export type { ClusterConfig } from "./cluster.ts";
export { describeTopicConfigs } from "../admin/describe_configs.ts";
export { isLoopback, isWildcard } from "./hosts.ts";
export { ConfigSource, topicConfig } from "../metadata/config_layers.ts";
export { type BrokerConfig, loadConfig } from "./load.ts";
export { checkTopicOverrides } from "./overrides.ts";
export { parseProperties } from "./properties.ts";
export { findResource, requirePermit, ResourceType } from "../admin/config_resource.ts";
export type { Settings, TopicConfig } from "./settings.ts";
export type { Flags, Sources } from "./sources.ts";
